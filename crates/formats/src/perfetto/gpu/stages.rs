//! Render stages: the work that a GPU did, by queue.

use proftrace_model::trace::{Arg, Owner, SliceLabel, Track, TrackKind, Value};
use proftrace_model::{Nanos, Pid, Recording, StringId};
use rustc_hash::FxHashMap;

use super::Vulkan;
use crate::perfetto::message::{Field, each, field, pick};
use crate::perfetto::schema::{
    graphics_context, interned, pair, render_stage, stage_description, stage_specifications,
};
use crate::perfetto::sequence::Interned;

/// The fields that become arguments as they are.
pub const STAGE_NUMBERS: [(&str, u32); 6] = [
    ("event_id", render_stage::EVENT_ID),
    ("context", render_stage::CONTEXT),
    ("submission_id", render_stage::SUBMISSION),
    ("render_target", render_stage::RENDER_TARGET),
    ("render_pass", render_stage::RENDER_PASS),
    ("command_buffer", render_stage::COMMAND_BUFFER),
];

/// Older drivers list their queues and stages once, and refer to them by position.
#[derive(Default)]
pub struct Stages {
    queues: Vec<StringId>,
    stages: Vec<StringId>,
    context_pids: FxHashMap<u64, Pid>,
}

impl Stages {
    pub fn read(
        &mut self,
        message: &[u8],
        time: Nanos,
        interned: &mut Interned<'_>,
        vulkan: &Vulkan,
        recording: &mut Recording,
    ) {
        use render_stage::*;
        let [specifications, duration, gpu, queue_iid, queue_index, stage_iid, stage_index] =
            pick(message, [SPECIFICATIONS, DURATION, GPU, QUEUE_IID, QUEUE_INDEX, STAGE_IID, STAGE_INDEX]);
        self.read_specifications(specifications.bytes(), recording);
        if !duration.is_set() && !stage_iid.or(stage_index).is_set() {
            return;
        }
        let mut name_of = |what: &str, iid: Field<'_>, index: Field<'_>, listed: &[StringId]| {
            let known = match iid.get(Field::uint) {
                Some(iid) => interned.string(interned::GPU_SPECIFICATIONS, iid, &mut recording.strings),
                None => listed.get(index.uint() as usize).copied(),
            };
            known.unwrap_or_else(|| {
                recording.problems.warn("unnamed_gpu_stages", 1, || {
                    "the packet that names their stage or queue was lost; raise the buffer's size_kb".to_owned()
                });
                recording.strings.intern(&format!("[{what} {}]", iid.or(index).uint()))
            })
        };
        let queue = name_of("queue", queue_iid, queue_index, &self.queues);
        let stage = name_of("stage", stage_iid, stage_index, &self.stages);
        let args = self.arguments(message, interned, vulkan, recording);
        let trace = &mut recording.trace;
        let track = trace.tracks.intern(Track::new(Owner::Gpu(gpu.uint32()), TrackKind::GpuQueue, queue));
        let args = trace.args.add(args);
        trace.complete(track, time, duration.int(), SliceLabel { args, ..stage.into() });
    }

    fn read_specifications(&mut self, message: &[u8], recording: &mut Recording) {
        for (number, names) in
            [(stage_specifications::QUEUES, &mut self.queues), (stage_specifications::STAGES, &mut self.stages)]
        {
            let name = |entry| recording.strings.intern_bytes(field(entry, stage_description::NAME).bytes());
            let listed: Vec<_> = each(message, number).map(name).collect();
            if !listed.is_empty() {
                *names = listed;
            }
        }
        for context in each(message, stage_specifications::CONTEXT) {
            let [id, pid] = pick(context, [graphics_context::ID, graphics_context::PID]);
            self.context_pids.insert(id.uint(), pid.pid());
        }
    }

    fn arguments(
        &self,
        message: &[u8],
        interned: &mut Interned<'_>,
        vulkan: &Vulkan,
        recording: &mut Recording,
    ) -> Vec<Arg> {
        use render_stage::*;
        let strings = &mut recording.strings;
        let [context, name, name_iid] = pick(message, [CONTEXT, NAME, NAME_IID]);
        let mut args = Vec::new();
        let mut add = |key, value| args.push(Arg { key, value });
        let described = interned.message(interned::GRAPHICS_CONTEXTS, context.uint());
        let pid = described.map(|context| field(context, graphics_context::PID).pid());
        if let Some(pid) = pid.or_else(|| self.context_pids.get(&context.uint()).copied()) {
            add(strings.intern("pid"), Value::Int(pid));
        }
        if let Some(name) =
            name.get(Field::bytes).or_else(|| interned.text(interned::EVENT_NAMES, name_iid.get(Field::uint)?))
        {
            add(strings.intern("name"), Value::Text(strings.intern_bytes(name)));
        }
        for ((key, field), number) in STAGE_NUMBERS.into_iter().zip(pick(message, STAGE_NUMBERS.map(|known| known.1))) {
            let Some(number) = number.get(Field::uint) else { continue };
            add(strings.intern(key), Value::unsigned(number));
            if let (RENDER_TARGET | RENDER_PASS | COMMAND_BUFFER, Some(name)) = (field, vulkan.name_of(number)) {
                add(strings.intern(&format!("{key}_name")), Value::Text(name));
            }
        }
        for extra in each(message, EXTRA_DATA) {
            let [key, value] = pick(extra, [pair::KEY, pair::VALUE]).map(|text| strings.intern_bytes(text.bytes()));
            add(key, Value::Text(value));
        }
        args
    }
}
