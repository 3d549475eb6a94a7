//! Reads pprof. Each sample type becomes an event.

use proftrace_model::{
    BuildId, Clock, Event, Format, Frame, LocationId, Module, ModuleId, ModuleKind, Placement, Recording, Sample,
    Sampling, StackEnd, Unit,
};
use proftrace_symbols::{Binaries, demangle};
use rustc_hash::FxHashMap;

use super::labels::{Labels, StringTable};
use super::schema::{SAMPLE_COUNT, function, line, location, mapping, profile, sample, value_type};
use crate::module_paths::module_kind;
use crate::protobuf::message::{Field, each, pick};
use crate::protobuf::{Fields, Value};
use crate::{Error, Input, ReadOptions, Result};

/// The metadata key of a profile's comments.
pub const COMMENT_KEY: &str = "comment";

/// Rows under the ids that a file gave them. Nearly every writer counts from 1, which needs no hashing.
#[derive(Default)]
struct ById<T> {
    counted: Vec<T>,
    others: FxHashMap<u64, T>,
}

impl<T: Copy> ById<T> {
    fn insert(&mut self, id: u64, row: T) {
        if id == self.counted.len() as u64 + 1 { self.counted.push(row) } else { _ = self.others.insert(id, row) }
    }

    #[inline]
    fn get(&self, id: u64) -> Option<T> {
        self.counted
            .get(usize::try_from(id.wrapping_sub(1)).unwrap_or(usize::MAX))
            .or_else(|| self.others.get(&id))
            .copied()
    }
}

/// How a sample type's values become weights and counts.
struct Column {
    /// Turns the file's unit of time into nanoseconds.
    scale: i64,
    /// The column that counts the samples or objects behind this one.
    counted_by: Option<usize>,
}

/// The profile's fields by number, all but its samples.
type Sections<'a> = [Vec<Value<'a>>; profile::DOC_URL as usize + 1];

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut recording = Recording::new(Format::Pprof);
    let mut sections = Sections::default();
    let mut fields = Fields::new(input);
    for (number, value) in fields.by_ref().filter(|(number, _)| *number != profile::SAMPLE) {
        match sections.get_mut(number as usize) {
            Some(section) => section.push(value),
            None => recording.problems.note("unknown_fields", 1, || format!("field {number} was stepped over")),
        }
    }
    let section = |number: u32| &sections[number as usize];
    if section(profile::STRING).len() < 2 || section(profile::SAMPLE_TYPE).is_empty() {
        return Err(Error::malformed("the pprof data ends before its sample types and names; copy the file again"));
    }
    recording.problems.damage("unreadable_bytes", fields.rest().len() as u64, || {
        "the file is cut or damaged, so samples or names are missing; copy it again".to_owned()
    });

    let texts = section(profile::STRING).iter().map(|text| recording.strings.intern_bytes(text.bytes()));
    let texts = StringTable(texts.collect());
    let columns = read_header(&sections, &texts, &mut recording);
    let locations = read_locations(&sections, &texts, &mut recording);
    read_samples(input, &columns, &locations, &texts, &mut recording);

    let mut binaries = Binaries::new(options.search());
    binaries.track(&recording.profile.modules);
    binaries.name_locations(&mut recording);
    Ok(recording)
}

fn read_header(sections: &Sections<'_>, texts: &StringTable, recording: &mut Recording) -> Vec<Column> {
    let last = |number: u32| sections[number as usize].last().copied().unwrap_or(Value::Varint(0));
    let text = |index: u64| recording.strings[texts.get(index)].to_owned();
    let read_type =
        |value: Value<'_>| pick(value.bytes(), [value_type::NAME, value_type::UNIT]).map(Field::uint).map(text);
    let (period_type, period) = (read_type(last(profile::PERIOD_TYPE)), last(profile::PERIOD).uint());

    let (mut events, mut columns) = (Vec::<Event>::new(), Vec::new());
    for (index, &value) in sections[profile::SAMPLE_TYPE as usize].iter().enumerate() {
        let name_and_unit = read_type(value);
        let has_period = name_and_unit == period_type && period > 0;
        let [name, unit] = name_and_unit;
        let (unit, scale) = read_unit(unit);
        // A count comes just before what it counts: `samples` and `cpu`, or `inuse_objects` and `inuse_space`.
        let follows_its_count = events.last().is_some_and(|before| {
            let is_named_so = before.name == SAMPLE_COUNT || before.name == format!("{name}_{SAMPLE_COUNT}");
            before.unit == Unit::Count && (is_named_so || unit != Unit::Count)
        });
        let counted_by = if follows_its_count { Some(index - 1) } else { (unit == Unit::Count).then_some(index) };
        let sampling =
            if has_period { Sampling::Period(period.saturating_mul(scale as u64)) } else { Sampling::Unknown };
        columns.push(Column { scale, counted_by });
        events.push(Event { name, unit, sampling, ..Event::default() });
    }

    let default_type = text(last(profile::DEFAULT_SAMPLE_TYPE).uint());
    let comments: Vec<_> =
        sections[profile::COMMENT as usize].iter().flat_map(|list| list.varints()).map(text).collect();
    let dropped = text(last(profile::DROP_FRAMES).uint());
    // Without a stated default, pprof shows the last type.
    recording.profile.preferred_event = events.iter().position(|e| e.name == default_type).or(Some(events.len() - 1));
    recording.profile.events = events;
    comments.into_iter().for_each(|comment| recording.describe(COMMENT_KEY, comment));
    if period > 0 {
        recording.describe("period", format!("{period} {} of {}", period_type[1], period_type[0]));
    }
    recording.problems.note("kept_frames", u64::from(!dropped.is_empty()), || {
        format!("the file asks to hide the frames that match {dropped}; they are shown")
    });
    let (start, duration) = (last(profile::TIME).int().max(0), last(profile::DURATION).int().max(0));
    if start > 0 {
        recording.clocks.primary = Clock::Realtime;
    }
    recording.span = (start > 0 || duration > 0).then(|| start..start.saturating_add(duration));
    columns
}

fn read_unit(name: String) -> (Unit, i64) {
    match name.to_ascii_lowercase().as_str() {
        "" | "count" | "samples" => (Unit::Count, 1),
        "byte" | "bytes" => (Unit::Bytes, 1),
        "ns" | "nanosecond" | "nanoseconds" => (Unit::Nanoseconds, 1),
        "us" | "microsecond" | "microseconds" => (Unit::Nanoseconds, 1_000),
        "ms" | "millisecond" | "milliseconds" => (Unit::Nanoseconds, 1_000_000),
        "s" | "second" | "seconds" => (Unit::Nanoseconds, 1_000_000_000),
        _ => (Unit::Other(name), 1),
    }
}

/// Gives each mapping's module, and what to subtract from an address in it.
fn read_mappings(mappings: &[Value<'_>], texts: &StringTable, recording: &mut Recording) -> ById<(ModuleId, u64)> {
    use mapping::{BUILD_ID, FILE_OFFSET, ID, LIMIT, PATH, START};
    let mut by_id = ById::default();
    for &value in mappings {
        let [id, start, end, file_offset, path, build_id] =
            pick(value.bytes(), [ID, START, LIMIT, FILE_OFFSET, PATH, BUILD_ID]).map(Field::uint);
        let path = recording.strings[texts.get(path)].to_owned();
        let build_id = BuildId::from_hex(&recording.strings[texts.get(build_id)]);
        let (kind, bias) = match (module_kind(&path), start, file_offset, end) {
            // A mapping of the whole address space says that its addresses are the ELF's own.
            (ModuleKind::File, 0, 0, 0 | u64::MAX) => (ModuleKind::Linked, 0),
            (ModuleKind::File, ..) => (ModuleKind::File, start.wrapping_sub(file_offset)),
            (kind, ..) => (kind, 0),
        };
        let module =
            Module { path, build_id, kind, placement: Placement { start, end, file_offset }, ..Module::default() };
        by_id.insert(id, (recording.profile.modules.intern(module), bias));
    }
    by_id
}

fn read_locations(sections: &Sections<'_>, texts: &StringTable, recording: &mut Recording) -> ById<LocationId> {
    let mappings = read_mappings(&sections[profile::MAPPING as usize], texts, recording);
    let mut functions = ById::default();
    for &value in &sections[profile::FUNCTION as usize] {
        let [id, names @ ..] =
            pick(value.bytes(), [function::ID, function::NAME, function::SYSTEM_NAME, function::FILE]).map(Field::uint);
        let [mut name, system_name, file] = names.map(|index| texts.get(index));
        // Writers that do not demangle repeat the system's name, or leave the other out.
        if name.is_empty() || name == system_name {
            let readable = demangle(&recording.strings[system_name]).into_owned();
            name = recording.strings.intern(&readable);
        }
        functions.insert(id, [name, system_name, file]);
    }

    let (model, mut by_id, mut frames) = (&mut recording.profile, ById::default(), Vec::new());
    for &value in &sections[profile::LOCATION as usize] {
        let [id, mapping, address] =
            pick(value.bytes(), [location::ID, location::MAPPING, location::ADDRESS]).map(Field::uint);
        let (module, bias) = mappings.get(mapping).unwrap_or_default();
        let address = if address == 0 { 0 } else { address.wrapping_sub(bias) };
        for message in each(value.bytes(), location::LINE) {
            let [function, line] = pick(message, [line::FUNCTION, line::NUMBER]).map(Field::uint);
            if let Some([name, system_name, file]) = functions.get(function).filter(|[name, ..]| !name.is_empty()) {
                let function = model.function(name, system_name, module);
                frames.push(Frame { function, file, line: line.try_into().unwrap_or(0) });
            }
        }
        let location = match frames.is_empty() {
            true => model.location_at(module, address),
            false => model.add_location(module, address, frames.drain(..)),
        };
        by_id.insert(id, location);
    }
    by_id
}

fn read_samples(
    bytes: &[u8],
    columns: &[Column],
    locations: &ById<LocationId>,
    texts: &StringTable,
    recording: &mut Recording,
) {
    let (mut labels, mut stack, mut values) = (Labels::default(), Vec::new(), Vec::new());
    let (mut malformed, mut missing) = (0, 0);
    for (_, message) in Fields::new(bytes).filter(|(number, _)| *number == profile::SAMPLE) {
        stack.clear();
        values.clear();
        let (mut fields, mut label_bytes) = (message.fields(), &[][..]);
        let mut from_first_label = None;
        while let (rest, Some((number, value))) = (fields.rest(), fields.next()) {
            match number {
                sample::LOCATION => stack.extend(value.varints().map(|id| {
                    locations.get(id).unwrap_or_else(|| {
                        missing += 1;
                        recording.profile.location_at(ModuleId::UNKNOWN, 0)
                    })
                })),
                sample::VALUE => values.extend(value.varints().map(|value| value as i64)),
                sample::LABEL => {
                    let first: &[u8] = from_first_label.get_or_insert(rest);
                    label_bytes = &first[..first.len() - fields.rest().len()];
                }
                _ => {}
            }
        }
        if fields.finish().is_err() || values.len() != columns.len() {
            malformed += 1;
            continue;
        }
        let (thread, labels) = labels.read(label_bytes, texts, recording);
        let model = &mut recording.profile;
        if stack.is_empty() {
            stack.push(model.location_at(ModuleId::UNKNOWN, 0));
        }
        let stack = model.stacks.push(stack.iter().copied(), StackEnd::Given);
        model.sample_records = model.sample_records.saturating_add(values[0]);
        for ((event, column), &value) in model.events.iter_mut().zip(columns).zip(&values) {
            let count = column.counted_by.map_or(i64::from(value != 0), |index| values[index]);
            if value != 0 || count != 0 {
                let weight = value.saturating_mul(column.scale);
                event.samples.push(Sample { thread, stack, weight, count, labels, ..Sample::default() });
            }
        }
    }
    recording.problems.damage("unreadable_samples", malformed, || {
        "these samples lack one value for each sample type and were left out; the file is damaged".to_owned()
    });
    recording.problems.damage("missing_locations", missing, || {
        "these frames refer to locations that the file lacks and show as [unknown]; it is cut or damaged".to_owned()
    });
}
