//! Track events: the slices, instants, counters and flows that programs write through Perfetto's SDK.

mod args;
mod brief;
mod legacy;
mod outline;
mod tracks;

use proftrace_model::trace::{Counter, FlowAnchor, FlowStep, SliceLabel, Value};
use proftrace_model::{Nanos, Problems, Recording, StringId, Strings};

use self::args::{Flattened, Flattener};
pub use self::brief::Brief;
use self::legacy::Legacy;
pub use self::outline::Outline;
use self::outline::is_plain_argument;
pub use self::tracks::{Descriptors, Resolved, read_owner};
use super::clocks::{GlobalClocks, count_unconverted};
use super::message::{Field, field, words};
use super::schema::{clock_id, event_type, interned, legacy_event, track_event};
use super::sequence::{State, count_unresolved};
use super::threads::Threads;
use crate::ReadOptions;
use crate::protobuf::{Fields, Malformed};

/// The single fields of one event.
#[derive(Default)]
struct Event<'a> {
    outline: Outline,
    label: SliceLabel,
    value: Value,
    legacy: Field<'a>,
    /// On the monotonic clock, from writers that put no time on the packet.
    micros: Option<Nanos>,
}

#[derive(Default)]
pub struct TrackEvents<'a> {
    descriptors: Descriptors<'a>,
    totals_only: bool,
    without_details: bool,
    legacy: Legacy,
    flattened: Flattened,
    // The repeated fields of the current event.
    flows: Vec<(u64, FlowStep)>,
    /// The tracks and values of extra counters: integers, then floats.
    extras: [(Vec<u64>, Vec<Value>); 2],
}

impl<'a> TrackEvents<'a> {
    pub fn new(descriptors: Descriptors<'a>, options: &ReadOptions) -> Self {
        let &ReadOptions { totals_only, without_details, .. } = options;
        Self { descriptors, totals_only, without_details, ..Self::default() }
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        (message, outline): (&'a [u8], &Outline),
        time: Option<Nanos>,
        state: &mut State<'a>,
        clocks: &mut GlobalClocks,
        threads: &mut Threads,
        recording: &mut Recording,
    ) {
        let mut event = Event { outline: *outline, ..Event::default() };
        let strings = &mut recording.strings;
        if let Some(iid) = outline.first_category_iid {
            event.label.category = state.interned.string(interned::CATEGORIES, iid, strings).unwrap_or_default();
        }
        let has_rest = outline.length < message.len();
        if has_rest && self.decode_rest(message, &mut event, state, strings).is_err() {
            return recording.problems.damage("damaged_track_events", 1, || {
                "they are not valid and are left out; copy the file again".to_owned()
            });
        }
        let time = match event.micros {
            Some(micros) => clocks.convert(Some(clock_id::MONOTONIC), micros.wrapping_mul(1000) as u64),
            None => time,
        };
        let Some(time) = time else { return count_unconverted(&mut recording.problems) };
        if let Some(iid) = event.outline.name_iid.filter(|&iid| iid != 0) {
            let name = state.interned.string(interned::EVENT_NAMES, iid, &mut recording.strings);
            event.label.name = name.unwrap_or_else(|| name_unknown(recording));
        }
        if has_rest {
            self.count_extras(time, state, threads, recording);
        } else if let Some((bits, &uuid)) = outline.first_extra_value.zip(state.default_extra_tracks[0].first()) {
            self.count(uuid, time, Value::Int(bits as i64), state, threads, recording);
        }
        let Outline { kind, track: named_track, .. } = event.outline;
        let uuid = named_track.or(state.default_track);
        if kind == event_type::COUNTER {
            let value = if event.value == Value::Null { Value::Int(0) } else { event.value };
            return match uuid {
                Some(uuid) => self.count(uuid, time, value, state, threads, recording),
                None => count_unresolved(&mut recording.problems),
            };
        }
        let track = match (uuid, state.thread, state.last_track) {
            (None, Some(thread), _) => recording.trace.tracks.of_thread(thread),
            (Some(uuid), _, Some((last, track))) if uuid == last => track,
            _ => {
                let track = self.descriptors.resolve(uuid.unwrap_or(0), time, threads, recording).track;
                state.last_track = uuid.map(|uuid| (uuid, track));
                track
            }
        };
        let trace = &mut recording.trace;
        if has_rest && !self.flattened.args.is_empty() && event.outline.needs_arguments(self.without_details) {
            event.label.args = trace.args.add(self.flattened.args.iter().copied());
        }
        let slice = match kind {
            event_type::BEGIN => Some(trace.begin(track, time, event.label)),
            event_type::INSTANT => Some(trace.instant(track, time, event.label)),
            event_type::END => {
                trace.end(track, time, StringId::EMPTY, event.label.args);
                None
            }
            _ => {
                let (message, names_its_track) = (event.legacy.bytes(), named_track.is_some());
                self.legacy.read(
                    &legacy::Event { message, time, label: event.label, track, names_its_track },
                    threads,
                    recording,
                )
            }
        };
        // A flow that may lie in no slice is still needed, to be counted.
        if !has_rest || self.without_details && slice.is_some() {
            return;
        }
        self.flows.extend(event.legacy.get(Field::bytes).and_then(legacy::bound_flow));
        for &(id, step) in &self.flows {
            recording.trace.flow(id, time, slice.map_or(FlowAnchor::Enclosing(track), FlowAnchor::Slice), step);
        }
    }

    /// Decodes the fields after those of the outline.
    fn decode_rest(
        &mut self,
        message: &'a [u8],
        event: &mut Event<'a>,
        state: &mut State<'a>,
        strings: &mut Strings,
    ) -> Result<(), Malformed> {
        use track_event::*;
        let Self { flattened, flows, extras: [ints, floats], without_details, .. } = self;
        flattened.args.clear();
        flows.clear();
        for (tracks, values) in [&mut *ints, &mut *floats] {
            tracks.clear();
            values.clear();
        }
        let mut flat = Flattener { interned: &mut state.interned, strings, out: flattened };
        let outline = &mut event.outline;
        ints.1.extend(outline.first_extra_value.map(|bits| Value::Int(bits as i64)));
        let mut fields = Fields::new(&message[outline.length..]);
        for (number, value) in &mut fields {
            match number {
                _ if outline.takes(number, value) => {}
                _ if !outline.needs_arguments(*without_details) && is_plain_argument(number, value) => {}
                NAME => event.label.name = flat.strings.intern_bytes(value.bytes()),
                CATEGORIES => {
                    let category = flat.strings.intern_bytes(value.bytes());
                    event.label.category = join_categories(event.label.category, category, flat.strings);
                }
                CATEGORY_IIDS => {
                    for iid in value.varints() {
                        let category = flat.interned.string(interned::CATEGORIES, iid, flat.strings);
                        event.label.category =
                            join_categories(event.label.category, category.unwrap_or_default(), flat.strings);
                    }
                }
                VALUE => event.value = Value::Int(value.int()),
                DOUBLE_VALUE => event.value = Value::Float(value.float()),
                ANNOTATIONS => flat.annotation(value.bytes()),
                TASK_EXECUTION => flat.task_execution(value.bytes()),
                LOG_MESSAGE => flat.log_message(value.bytes()),
                SOURCE_LOCATION => flat.source(value.bytes()),
                SOURCE_LOCATION_IID => flat.interned_source("source", value.uint()),
                FLOWS => flows.extend(words(value).map(|id| (id, FlowStep::Step))),
                ENDING_FLOWS => flows.extend(words(value).map(|id| (id, FlowStep::End))),
                OLD_FLOWS => flows.extend(value.varints().map(|id| (id, FlowStep::Step))),
                OLD_ENDING_FLOWS => flows.extend(value.varints().map(|id| (id, FlowStep::End))),
                EXTRA_TRACKS => ints.0.extend(value.varints()),
                EXTRA_VALUES => value.varints().for_each(|bits| ints.1.push(Value::Int(bits as i64))),
                EXTRA_DOUBLE_TRACKS => floats.0.extend(value.varints()),
                EXTRA_DOUBLE_VALUES => floats.1.extend(words(value).map(|bits| Value::Float(f64::from_bits(bits)))),
                DELTA_US => {
                    state.reference_micros = state.reference_micros.wrapping_add(value.int());
                    event.micros = Some(state.reference_micros);
                }
                ABSOLUTE_US => event.micros = Some(value.int()),
                LEGACY => {
                    event.legacy = Field(Some(value));
                    outline.name_iid =
                        outline.name_iid.or(field(value.bytes(), legacy_event::NAME_IID).get(Field::uint));
                }
                _ => flat.out.skipped_details += 1,
            }
        }
        fields.finish()
    }

    /// Adds the readings, such as the thread's CPU time, that ride along with the current event.
    fn count_extras(&mut self, time: Nanos, state: &mut State<'_>, threads: &mut Threads, recording: &mut Recording) {
        for kind in 0..self.extras.len() {
            for index in 0..self.extras[kind].1.len() {
                let (tracks, values) = &self.extras[kind];
                let tracks = if tracks.is_empty() { &state.default_extra_tracks[kind] } else { tracks };
                let Some(&uuid) = tracks.get(index) else { break };
                self.count(uuid, time, values[index], state, threads, recording);
            }
        }
    }

    #[inline(always)]
    fn count(
        &mut self,
        uuid: u64,
        time: Nanos,
        value: Value,
        state: &mut State<'_>,
        threads: &mut Threads,
        recording: &mut Recording,
    ) {
        let resolve = || (self.descriptors.resolve(uuid, time, threads, recording), (0, 0.0));
        let (counter, total) = state.counters.entry(uuid).or_insert_with(resolve);
        if !counter.is_incremental {
            *total = (0, 0.0);
        }
        let value = match value {
            Value::Float(number) => {
                total.1 += number * counter.multiplier as f64;
                Value::Float(total.1)
            }
            _ => {
                total.0 = total.0.wrapping_add(value.int().unwrap_or(0).wrapping_mul(counter.multiplier));
                Value::Int(total.0)
            }
        };
        let reading = Counter { time, track: counter.track, value };
        if self.totals_only { recording.trace.add_up_reading(reading) } else { recording.trace.counters.push(reading) }
    }

    pub fn finish(self, problems: &mut Problems) {
        problems.note("unread_event_details", self.flattened.skipped_details, || {
            "track events have typed fields, such as Chrome's own, or values nested too deeply, that are not kept as arguments".to_owned()
        });
    }
}

/// The slice stays, or its end would close another.
#[cold]
fn name_unknown(recording: &mut Recording) -> StringId {
    recording
        .problems
        .warn("unnamed_slices", 1, || "the packets with their names were lost; raise the buffer's size_kb".to_owned());
    recording.strings.intern("[unknown]")
}

#[inline]
fn join_categories(list: StringId, category: StringId, strings: &mut Strings) -> StringId {
    /// Longer lists are cut, because every step of joining them is kept.
    const MAX_LENGTH: usize = 1024;
    if list.is_empty() {
        category
    } else if strings[list].len() < MAX_LENGTH {
        strings.intern(&format!("{},{}", &strings[list], &strings[category]))
    } else {
        list
    }
}

fn count_unread(problems: &mut Problems) {
    problems.note("unread_track_events", 1, || {
        "they are object snapshots, contexts, states or other kinds that are no slice, counter or flow".to_owned()
    });
}
