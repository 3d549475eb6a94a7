//! The first walk over a trace, for what any packet may depend on.

use std::ops::Range;

use proftrace_model::{Problems, map_in_order};

use super::kernel::Bundles;
use super::packets::{self, Packet};
use super::schema::packet;
use super::track_event::Descriptors;

#[derive(Default)]
pub struct Survey<'a> {
    pub has_compressed_packets: bool,
    pub packet_count: u64,
    pub problems: Problems,
    /// Track events, less the few that follow a loss or clear their sequence's state.
    pub plain_track_events: usize,
    /// The runs of packets that the second walk needs, which spares it the pages of kernel events.
    pub runs: Vec<Range<usize>>,
    pub snapshots: Vec<&'a [u8]>,
    pub descriptors: Descriptors<'a>,
    pub bundles: Bundles<'a>,
}

impl<'a> Survey<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        let mut survey = Self::default();
        let sift = |part: Range<usize>| {
            let (mut telling, mut count, mut problems) = (Vec::new(), 0, Problems::default());
            let mut end = part.start;
            packets::for_each(file, part.clone(), &mut problems, |packet| {
                let start = std::mem::replace(&mut end, packets::offset_in(file, packet.bytes) + packet.bytes.len());
                count += 1;
                if packet.kind != packet::TRACK_EVENT || packet.previous_dropped || packet.clears_state() {
                    telling.push((start..end, *packet));
                }
            });
            (part, telling, count, problems)
        };
        map_in_order(packets::split(file), sift, |(part, telling, count, problems)| {
            let mut unread = part.start;
            survey.packet_count += count;
            survey.plain_track_events += count as usize - telling.len();
            survey.problems.merge(problems);
            for (place, packet) in telling {
                if packet.kind == packet::FTRACE_EVENTS && packet.machine == 0 && !packet.changes_state() {
                    survey.runs.extend(Some(unread..place.start).filter(|run| !run.is_empty()));
                    unread = place.end;
                }
                survey.add(&packet);
            }
            survey.runs.extend(Some(unread..part.end).filter(|run| !run.is_empty()));
        });
        survey
    }

    fn add(&mut self, packet: &Packet<'a>) {
        self.has_compressed_packets |= packet.is_compressed();
        match packet.kind {
            _ if packet.machine != 0 => return,
            packet::CLOCK_SNAPSHOT => self.snapshots.push(packet.payload),
            packet::TRACK_DESCRIPTOR => self.descriptors.add(packet.payload),
            _ => {}
        }
        self.bundles.add(packet);
    }
}
