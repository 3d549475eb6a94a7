//! proftrace's private feature section, which lets a recording read the same on any machine: the functions and lines
//! of every sampled address, and what the recorder had to say. `docs/formats/recording.md` specifies it.

use std::borrow::Cow;

use proftrace_model::{Frame, Id, Module, ModuleId, Problems, Recording, Severity, StringId, Strings};
use rustc_hash::FxHashMap;

use crate::bytes::Cursor;
use crate::input::inflate;
use crate::protobuf::{Fields, Value, Writer};
use crate::{Error, Result};

const VERSION: u32 = 1;
const COMPRESSION_LEVEL: i32 = 3;

mod section {
    pub const STRING: u32 = 1;
    pub const MODULE: u32 = 2;
    pub const PROBLEM: u32 = 3;
}

mod module {
    pub const PATH: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const INODE: u32 = 3;
    pub const SHOWN_PATH: u32 = 4;
    /// Packed: the address as a step from the one before, a count of frames, and four numbers for each frame.
    pub const LOCATIONS: u32 = 5;
}

mod problem {
    pub const KIND: u32 = 1;
    pub const COUNT: u32 = 2;
    pub const MESSAGE: u32 = 3;
    pub const IS_WARNING: u32 = 4;
}

/// Encodes the named locations and the problems. `as_mapped` holds the modules as the mapping records give them,
/// since naming can replace an archive's path with that of the library inside.
pub fn encode(recording: &Recording, as_mapped: &[Module]) -> std::io::Result<Vec<u8>> {
    let profile = &recording.profile;
    let mut named: Vec<_> = profile.locations.ids().filter(|&location| !profile.frames(location).is_empty()).collect();
    named.sort_by_key(|&location| (profile.locations[location].module, profile.locations[location].address));
    let mut strings = Strings::default();
    let mut modules = Writer::default();
    for locations in named.chunk_by(|&a, &b| profile.locations[a].module == profile.locations[b].module) {
        let id = profile.locations[locations[0]].module;
        let (mut numbers, mut previous) = (Vec::new(), 0);
        for &location in locations {
            let (address, frames) = (profile.locations[location].address, profile.frames(location));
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
        let mapped = as_mapped.get(id.index()).unwrap_or(&profile.modules[id]);
        modules.message(section::MODULE, |out| {
            out.bytes(module::PATH, &mapped.path).bytes(module::BUILD_ID, build_id_bytes(mapped));
            out.uint(module::INODE, mapped.inode.unwrap_or(0)).bytes(module::SHOWN_PATH, &profile.modules[id].path);
            out.packed(module::LOCATIONS, numbers);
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
    let mut content = VERSION.to_le_bytes().to_vec();
    zstd::stream::copy_encode(&*message.bytes, &mut content, COMPRESSION_LEVEL)?;
    Ok(content)
}

fn build_id_bytes(module: &Module) -> &[u8] {
    module.build_id.as_ref().map_or(&[], |id| id.as_bytes())
}

/// The section, ready to name a recording's locations.
#[derive(Default)]
pub struct Embedded {
    message: Vec<u8>,
    /// For each module of the recording that has stored names, its place among the stored modules.
    stored_index: FxHashMap<usize, Vec<ModuleId>>,
}

fn field(message: Value<'_>, wanted: u32) -> Value<'_> {
    message.fields().find(|field| field.0 == wanted).map_or(Value::Varint(0), |field| field.1)
}

impl Embedded {
    /// Call it before anything else names the recording's locations, since that can change a module's path.
    pub fn open(mut content: Cursor<'_>, recording: &mut Recording) -> Result<Self> {
        let version = content.u32().unwrap_or(0);
        if version != VERSION {
            return Err(Error::malformed(format!(
                "they have version {version}, and this proftrace reads version {VERSION}; upgrade it"
            )));
        }
        let message = inflate(
            zstd::Decoder::with_buffer(content.rest())?,
            content.rest().len(),
            "symbol",
            &mut recording.problems,
        )?;
        let mut by_identity: FxHashMap<_, Vec<ModuleId>> = FxHashMap::default();
        for (id, module) in recording.profile.modules.entries() {
            by_identity
                .entry((module.path.as_bytes(), build_id_bytes(module), module.inode.unwrap_or(0)))
                .or_default()
                .push(id);
        }
        let mut stored_index = FxHashMap::default();
        for (index, stored) in Self::all(&message, section::MODULE).enumerate() {
            let identity = (
                field(stored, module::PATH).bytes(),
                field(stored, module::BUILD_ID).bytes(),
                field(stored, module::INODE).uint(),
            );
            stored_index.extend(by_identity.remove(&identity).map(|ids| (index, ids)));
        }
        Ok(Self { message, stored_index })
    }

    fn all(message: &[u8], wanted: u32) -> impl Iterator<Item = Value<'_>> {
        Fields::new(message).filter(move |field| field.0 == wanted).map(|field| field.1)
    }

    /// Names the locations that have no frames yet.
    pub fn name_locations(&self, recording: &mut Recording) {
        let Recording { profile, strings, .. } = recording;
        let texts: Vec<Cow<'_, str>> = Self::all(&self.message, section::STRING).map(Value::text).collect();
        let text_ids: Vec<StringId> = texts.iter().map(|text| strings.intern(text)).collect();
        let mut frames = Vec::new();
        for (index, stored) in Self::all(&self.message, section::MODULE).enumerate() {
            for &module in self.stored_index.get(&index).into_iter().flatten() {
                profile.modules[module].path = field(stored, module::SHOWN_PATH).text().into_owned();
                let mut numbers = field(stored, module::LOCATIONS).varints();
                let mut address = 0_u64;
                while let (Some(step), Some(count)) = (numbers.next(), numbers.next()) {
                    address = address.wrapping_add(step);
                    let next_frame = |_| {
                        let mut text = || text_ids.get(usize::try_from(numbers.next()?).ok()?).copied();
                        let (name, system_name, file) = (text()?, text()?, text()?);
                        Some(Frame {
                            function: profile.function(name, system_name, module),
                            file,
                            line: numbers.next()? as u32,
                        })
                    };
                    frames.clear();
                    frames.extend((0..count).map_while(next_frame));
                    let location = profile.location_at(module, address);
                    if profile.frames(location).is_empty() {
                        profile.set_frames(location, frames.iter().copied());
                    }
                }
            }
        }
    }

    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        for stored in Self::all(&self.message, section::PROBLEM) {
            let severity =
                if field(stored, problem::IS_WARNING).uint() == 1 { Severity::Warning } else { Severity::Note };
            let message = || field(stored, problem::MESSAGE).text().into_owned();
            problems.add(severity, &field(stored, problem::KIND).text(), field(stored, problem::COUNT).uint(), message);
        }
        problems
    }
}
