//! What the packets of one writer leave behind for its later packets.

use hashbrown::HashMap;
use proftrace_model::trace::TrackId;
use proftrace_model::{Nanos, Problems, StringId, Strings, ThreadId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::clocks::SequenceClocks;
use super::message::{Field, each, each_uint, field, pick};
use super::packets::Packet;
use super::schema::{defaults, entry, interned, packet, track_event};
use super::track_event::Resolved;
use crate::protobuf::Fields;

/// The entries of `InternedData`, by table and id.
#[derive(Default)]
pub struct Interned<'a> {
    entries: FxHashMap<(u32, u64), Entry<'a>>,
    /// The rows of the first tables by id. Nearly every track event asks for these, and writers count ids up from 1.
    rows: Vec<Vec<Option<u32>>>,
}

struct Entry<'a> {
    message: &'a [u8],
    /// The row that the entry became when it was first used.
    row: Option<u32>,
}

impl<'a> Interned<'a> {
    pub fn add(&mut self, packet: &Packet<'a>) {
        for (table, value) in each(packet.bytes, packet::INTERNED_DATA).flat_map(Fields::new) {
            let message = value.bytes();
            let iid = field(message, entry::IID).uint();
            self.entries.insert((table, iid), Entry { message, row: None });
            self.listed_row(table, iid).map(Option::take);
        }
    }

    pub fn message(&self, table: u32, iid: u64) -> Option<&'a [u8]> {
        Some(self.entries.get(&(table, iid))?.message)
    }

    pub fn text(&self, table: u32, iid: u64) -> Option<&'a [u8]> {
        Some(field(self.message(table, iid)?, entry::TEXT).bytes())
    }

    /// Turns an entry into a row of the caller's, once.
    #[inline(always)]
    pub fn row(&mut self, table: u32, iid: u64, make: impl FnOnce(&mut Self, &'a [u8]) -> Option<u32>) -> Option<u32> {
        self.listed_row(table, iid).and_then(|row| *row).or_else(|| self.look_up_row(table, iid, make))
    }

    #[inline(always)]
    fn listed_row(&mut self, table: u32, iid: u64) -> Option<&mut Option<u32>> {
        self.rows.get_mut(table as usize)?.get_mut(usize::try_from(iid).ok()?)
    }

    #[inline(never)]
    fn look_up_row(
        &mut self,
        table: u32,
        iid: u64,
        make: impl FnOnce(&mut Self, &'a [u8]) -> Option<u32>,
    ) -> Option<u32> {
        let &Entry { message, row } = self.entries.get(&(table, iid))?;
        row.or_else(|| {
            let row = make(self, message)?;
            self.entries.insert((table, iid), Entry { message, row: Some(row) });
            if table <= interned::SOURCE_LOCATIONS && iid <= self.entries.len() as u64 {
                self.rows.resize(interned::SOURCE_LOCATIONS as usize + 1, Vec::new());
                let rows = &mut self.rows[table as usize];
                rows.resize(rows.len().max(iid as usize + 1), None);
                rows[iid as usize] = Some(row);
            }
            Some(row)
        })
    }

    #[inline(always)]
    pub fn string(&mut self, table: u32, iid: u64, strings: &mut Strings) -> Option<StringId> {
        self.row(table, iid, |_, message| Some(strings.intern_bytes(field(message, entry::TEXT).bytes()).0))
            .map(StringId)
    }
}

/// The part of a sequence that a writer clears now and then, so that a ring buffer stays readable.
#[derive(Default)]
pub struct State<'a> {
    pub interned: Interned<'a>,
    pub default_clock: Option<u32>,
    /// The tracks of the extra counters of an event that names none: integers, then floats.
    pub default_extra_tracks: [Vec<u64>; 2],
    pub default_track: Option<u64>,
    /// The thread of a `ThreadDescriptor` packet, which older writers use in place of a default track.
    pub thread: Option<ThreadId>,
    /// The monotonic time from which such writers count.
    pub reference_micros: Nanos,
    /// The track that the last event named.
    pub last_track: Option<(u64, TrackId)>,
    /// The counters that it has used, with the running totals of incremental ones.
    pub counters: HashMap<u64, (Resolved, (i64, f64)), FxBuildHasher>,
}

#[derive(Default)]
pub struct Sequence<'a> {
    pub state: State<'a>,
    pub clocks: SequenceClocks,
    /// `PerfSampleDefaults`, which stay true when the state is lost.
    pub perf_defaults: Field<'a>,
    /// Packets were lost since the state was last cleared.
    pub is_broken: bool,
    /// The first packet of a sequence always claims that its predecessor was dropped.
    pub has_begun: bool,
}

impl<'a> Sequence<'a> {
    /// Applies the parts of a packet that change the sequence.
    #[inline(always)]
    pub fn advance(&mut self, packet: &Packet<'a>) {
        self.has_begun = true;
        if packet.previous_dropped {
            self.clocks.forget_incremental();
        }
        if packet.previous_dropped || packet.clears_state() {
            self.state = State::default();
            self.is_broken = !packet.clears_state();
        }
        if packet.has_defaults {
            let message = field(packet.bytes, packet::DEFAULTS).bytes();
            let [clock, track, perf] =
                pick(message, [defaults::CLOCK_ID, defaults::TRACK_EVENT, defaults::PERF_SAMPLE]);
            self.state.default_clock = clock.get(Field::uint32);
            self.state.default_extra_tracks = [track_event::EXTRA_TRACKS, track_event::EXTRA_DOUBLE_TRACKS]
                .map(|number| each_uint(track.bytes(), number).collect());
            self.state.default_track = field(track.bytes(), track_event::TRACK).get(Field::uint);
            self.perf_defaults = perf.or(self.perf_defaults);
        }
        if packet.has_interned_data {
            self.state.interned.add(packet);
        }
    }
}

/// Counts something that is left out because it needs an earlier packet that the trace does not hold.
pub fn count_unresolved(problems: &mut Problems) {
    problems.warn("unresolved_packets", 1, || {
        "they rely on earlier packets that were lost, and are left out; raise the buffer's size_kb or lower \
         clear_period_ms"
            .to_owned()
    });
}
