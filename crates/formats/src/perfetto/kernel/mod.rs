//! The kernel's ftrace events, which arrive in bundles of one CPU each and are decoded side by side.

mod bundle;
mod compact;
mod layouts;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use proftrace_model::{Gap, Recording, map_in_order};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::bundle::{Decoder, Summary};
use self::layouts::Layouts;
pub use self::layouts::holds_symbol;
use super::clocks::GlobalClocks;
use super::packets::{Packet, offset_in};
use super::schema::packet;
use super::sequence::Interned;
use crate::{Input, ReadOptions};

/// About how many bytes one thread decodes at a time.
const PART_BYTES: usize = 256 << 10;

struct Bundle<'a> {
    message: &'a [u8],
    /// An index into [`Bundles::symbols`].
    symbols: usize,
    /// How many times packets were lost from the bundle's sequence before it.
    losses: u32,
}

#[derive(Default)]
pub struct Bundles<'a> {
    bundles: Vec<Bundle<'a>>,
    /// The kernel symbols of each sequence, from one clearing of its state to the next.
    symbols: Vec<Interned<'a>>,
    /// For each sequence with bundles, its current `symbols` and its losses so far.
    sequences: FxHashMap<u32, (usize, u32)>,
}

impl<'a> Bundles<'a> {
    /// Takes every packet of a trace, in order.
    #[inline]
    pub fn add(&mut self, packet: &Packet<'a>) {
        let is_bundle = packet.kind == packet::FTRACE_EVENTS;
        let only_changes_state = packet.kind == 0 || packet.previous_dropped || packet.clears_state();
        if !is_bundle && !only_changes_state {
            return;
        }
        let is_new = !self.sequences.contains_key(&packet.sequence);
        let (symbols, losses) = self.sequences.entry(packet.sequence).or_default();
        *losses += u32::from(packet.previous_dropped && !is_new);
        if is_new || packet.previous_dropped || packet.clears_state() {
            *symbols = self.symbols.len();
            self.symbols.push(Interned::default());
        }
        if packet.has_interned_data && (is_bundle || packet.kind == 0) {
            self.symbols[*symbols].add(packet);
        }
        if is_bundle {
            self.bundles.push(Bundle { message: packet.payload, symbols: *symbols, losses: *losses });
        }
    }

    /// Reads and tracks the events.
    pub fn read(
        &self,
        file: &[u8],
        input: &Input,
        clocks: &GlobalClocks,
        options: &ReadOptions,
        recording: &mut Recording,
    ) {
        let layouts = Layouts::new(self.bundles.iter().map(|bundle| bundle.message).collect());
        let mut size = 0;
        let ends_part = |bundle: &Bundle<'_>| {
            size = if size >= PART_BYTES { 0 } else { size } + bundle.message.len() + 1;
            size >= PART_BYTES
        };
        let decode = |bundles: &[Bundle<'a>]| {
            let mut decoder = Decoder::new(&layouts, clocks, options);
            let read = |bundle: &Bundle<'a>| decoder.read(bundle.message, &self.symbols[bundle.symbols]);
            let summaries: Vec<_> = bundles.iter().map(read).collect();
            let end = bundles.last().map_or(0, |last| offset_in(file, last.message) + last.message.len());
            (decoder.finish(), summaries, end)
        };
        let (mut summaries, mut release_up_to) = (Vec::new(), input.releaser(file));
        map_in_order(self.bundles.split_inclusive(ends_part), decode, |((part, problems), mut more, end)| {
            release_up_to(end);
            let ids = recording.trace.kernel.append(&part, &mut recording.strings, &mut recording.problems);
            let blocks = more.iter_mut().flat_map(|summary| &mut summary.compact);
            blocks.flat_map(|block| &mut block.comms).for_each(|comm| *comm = ids[*comm]);
            recording.problems.merge(problems);
            summaries.extend(more);
        });
        let gaps = self.gaps(&summaries);
        recording.problems.warn("lost_event_stretches", gaps.len() as u64, || {
            "a CPU's events are missing there, so no state is carried across; raise the config's buffer sizes"
                .to_owned()
        });
        recording.problems.gaps.extend(gaps);
        let blocks: Vec<_> = summaries.into_iter().flat_map(|summary| summary.compact).collect();
        if blocks.is_empty() {
            return recording.track_kernel_events();
        }
        compact::track(&blocks, recording);
        input.release(file);
    }

    fn gaps(&self, summaries: &[Summary<'_>]) -> Vec<Gap> {
        let Some(start) = summaries.iter().filter_map(Summary::start).min() else { return Vec::new() };
        /// A CPU's last bundle with events, its sequence's losses by then, and whether an empty bundle told of more.
        type Progress<'s> = (Option<&'s Summary<'s>>, u32, bool);
        let mut cpus: BTreeMap<u32, Progress<'_>> = BTreeMap::new();
        let mut gaps = Vec::new();
        for (bundle, summary) in self.bundles.iter().zip(summaries) {
            let (last, losses, lost) = cpus.entry(summary.cpu).or_insert((None, bundle.losses, false));
            *lost |= summary.lost_events || bundle.losses > *losses;
            *losses = bundle.losses;
            let Some(first) = summary.start() else { continue };
            // When a ring buffer wraps, each CPU's data starts at another time.
            let overwritten = last.is_none() && summary.previous_end > Some(start);
            if (std::mem::take(lost) || overwritten) && (last.is_some() || start < first) {
                let since = last.and_then(Summary::end).unwrap_or(start);
                gaps.push(Gap { cpu: Some(summary.cpu), start: since.min(first), end: first, count: 0 });
            }
            *last = Some(summary);
        }
        // A loss that no event follows lasts to the end.
        let end = LazyCell::new(|| summaries.par_iter().filter_map(Summary::end).max().unwrap_or(start));
        let unended = cpus.into_iter().filter(|(_, (.., lost))| *lost);
        gaps.extend(unended.map(|(cpu, (last, ..))| Gap {
            cpu: Some(cpu),
            start: last.and_then(Summary::end).unwrap_or(start),
            end: *end,
            count: 0,
        }));
        gaps
    }
}
