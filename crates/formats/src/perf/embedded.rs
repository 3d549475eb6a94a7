//! proftrace's private feature section, which lets a recording read the same on any machine: the functions and lines
//! of every sampled address, and what the recorder had to say. `docs/formats/recording.md` specifies it.

use std::ops::Range;

use proftrace_model::{
    BuildId, Frame, LocationId, Module, ModuleId, Nanos, Problems, Profile, Recording, Severity, StringId, Strings,
};
use proftrace_symbols::Binaries;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::bytes::Cursor;
use crate::perf::private_section;
use crate::protobuf::message::{Field, each, each_uint, field, pick};
use crate::protobuf::{Value, Writer};

mod section {
    pub const STRING: u32 = 1;
    pub const MODULE: u32 = 2;
    pub const PROBLEM: u32 = 3;
    pub const START: u32 = 4;
    pub const END: u32 = 5;
}

mod module {
    pub const PATH: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const INODE: u32 = 3;
    /// Packed: the address as a step from the one before, a count of frames, and four numbers for each frame.
    pub const LOCATIONS: u32 = 4;
    pub const MEMBER_PATH: u32 = 5;
    pub const MEMBER_BUILD_ID: u32 = 6;
    pub const MEMBER_OFFSET: u32 = 7;
}

mod problem {
    pub const KIND: u32 = 1;
    pub const COUNT: u32 = 2;
    pub const MESSAGE: u32 = 3;
    pub const IS_WARNING: u32 = 4;
}

/// Far more kinds of problem than the recorder has. Adding one searches all that came before.
const MAX_KINDS: usize = 1024;

/// Names the recording's locations, and encodes them with its problems.
pub fn name_and_encode(recording: &mut Recording, binaries: &Binaries) -> std::io::Result<Vec<u8>> {
    // Naming moves the locations of a mapped archive to the library inside, but a reader starts from the mappings.
    let as_mapped = recording.profile.locations.clone();
    binaries.name_locations(recording);
    let profile = &recording.profile;
    let modules_of = |location: LocationId| (as_mapped[location].module, profile.locations[location].module);
    let mut named: Vec<_> = as_mapped.ids().filter(|&location| !profile.frames(location).is_empty()).collect();
    named.sort_by_key(|&location| (modules_of(location), as_mapped[location].address));
    let mut strings = Strings::default();
    let mut modules = Writer::default();
    for locations in named.chunk_by(|&a, &b| modules_of(a) == modules_of(b)) {
        let (mut numbers, mut previous) = (Vec::new(), 0);
        for &location in locations {
            let (address, frames) = (as_mapped[location].address, profile.frames(location));
            numbers.extend([address - std::mem::replace(&mut previous, address), frames.len() as u64]);
            for frame in frames {
                let function = &profile.functions[frame.function];
                numbers.extend(
                    [function.name, function.system_name, frame.file]
                        .map(|text| u64::from(strings.intern(&recording.strings[text]).0)),
                );
                numbers.push(frame.line.into());
            }
        }
        let (before, after) = (&as_mapped[locations[0]], &profile.locations[locations[0]]);
        let (mapped, member) = (&profile.modules[before.module], &profile.modules[after.module]);
        modules.message(section::MODULE, |out| {
            out.bytes(module::PATH, &mapped.path).bytes(module::BUILD_ID, build_id_bytes(mapped));
            out.uint(module::INODE, mapped.inode.unwrap_or(0)).packed(module::LOCATIONS, numbers);
            if before.module != after.module {
                out.bytes(module::MEMBER_PATH, &member.path).bytes(module::MEMBER_BUILD_ID, build_id_bytes(member));
                out.uint(module::MEMBER_OFFSET, before.address.wrapping_sub(after.address));
            }
        });
    }
    let mut message = Writer::default();
    strings.iter().for_each(|text| _ = message.bytes(section::STRING, text));
    message.bytes.append(&mut modules.bytes);
    for found in recording.problems.iter() {
        message.message(section::PROBLEM, |out| {
            out.bytes(problem::KIND, &found.kind)
                .uint(problem::COUNT, found.count)
                .bytes(problem::MESSAGE, &found.message);
            out.uint(problem::IS_WARNING, (found.severity > Severity::Note).into());
        });
    }
    if let Some(span) = &recording.span {
        message.int(section::START, span.start).int(section::END, span.end);
    }
    private_section::pack(&message.bytes)
}

fn build_id_bytes(module: &Module) -> &[u8] {
    module.build_id.as_ref().map_or(&[], |id| id.as_bytes())
}

/// The section, decompressed.
#[derive(Default)]
pub struct Embedded {
    message: Vec<u8>,
}

impl Embedded {
    pub fn open(content: Cursor<'_>, recording: &mut Recording) -> Result<Self> {
        Ok(Self { message: private_section::unpack(content, &mut recording.problems)? })
    }

    fn all(&self, wanted: u32) -> impl Iterator<Item = &[u8]> {
        each(&self.message, wanted)
    }

    /// Names the locations that have no frames yet.
    pub fn name_locations(&self, recording: &mut Recording) {
        let Recording { profile, strings, .. } = recording;
        let texts: Vec<StringId> = self.all(section::STRING).map(|text| strings.intern_bytes(text)).collect();
        let identity = |(id, module): (ModuleId, &Module)| {
            ((module.path.clone(), build_id_bytes(module).to_vec(), module.inode.unwrap_or(0)), id)
        };
        let by_identity: FxHashMap<_, _> = profile.modules.entries().map(identity).collect();
        for stored in self.all(section::MODULE) {
            let [path, build_id, inode] = pick(stored, [module::PATH, module::BUILD_ID, module::INODE]);
            if let Some(&mapped) = by_identity.get(&(path.text().into_owned(), build_id.bytes().to_vec(), inode.uint()))
            {
                name_module(profile, mapped, stored, &texts);
            }
        }
    }

    /// When recording started and stopped.
    pub fn span(&self) -> Option<Range<Nanos>> {
        let [start, end] = pick(&self.message, [section::START, section::END]).map(|time| time.get(Field::int));
        Some(start?..end?).filter(|span| !span.is_empty())
    }

    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        for stored in self.all(section::PROBLEM).take(MAX_KINDS) {
            let severity =
                if field(stored, problem::IS_WARNING).uint() == 1 { Severity::Warning } else { Severity::Note };
            let message = || field(stored, problem::MESSAGE).text().into_owned();
            problems.add(severity, &field(stored, problem::KIND).text(), field(stored, problem::COUNT).uint(), message);
        }
        problems
    }
}

fn name_module(profile: &mut Profile, mapped: ModuleId, stored: &[u8], texts: &[StringId]) {
    let module = match field(stored, module::MEMBER_PATH).0 {
        Some(Value::Bytes(path)) => profile.modules.intern(Module {
            path: String::from_utf8_lossy(path).into_owned(),
            build_id: BuildId::new(field(stored, module::MEMBER_BUILD_ID).bytes()),
            ..Module::default()
        }),
        _ => mapped,
    };
    let member_offset = field(stored, module::MEMBER_OFFSET).uint();
    let mut numbers = each_uint(stored, module::LOCATIONS);
    let (mut address, mut frames) = (0_u64, Vec::new());
    while let (Some(step), Some(count)) = (numbers.next(), numbers.next()) {
        address = address.wrapping_add(step);
        let next_frame = |_| {
            let mut text = || texts.get(usize::try_from(numbers.next()?).ok()?).copied();
            let (name, system_name, file) = (text()?, text()?, text()?);
            Some(Frame { function: profile.function(name, system_name, module), file, line: numbers.next()? as u32 })
        };
        frames.clear();
        frames.extend((0..count).map_while(next_frame));
        let location = profile.location_at(mapped, address);
        if profile.frames(location).is_empty() {
            profile.set_frames(location, frames.iter().copied());
            profile.locations[location].module = module;
            profile.locations[location].address = address.wrapping_sub(member_offset);
        }
    }
}
