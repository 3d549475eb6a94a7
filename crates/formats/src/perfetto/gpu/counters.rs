//! The GPU's hardware counters and memory totals.

use proftrace_model::trace::{Counter, Owner, Track, TrackId, TrackKind, Value};
use proftrace_model::{Nanos, Recording, StringId};
use rustc_hash::FxHashMap;

use crate::perfetto::counters::count;
use crate::perfetto::message::{each, each_uint, pick};
use crate::perfetto::names;
use crate::perfetto::schema::{
    gpu_counter, gpu_counter_descriptor, gpu_counter_event, gpu_counter_spec, gpu_memory, interned,
    interned_gpu_counters, value_direction,
};
use crate::perfetto::sequence::Interned;
use crate::perfetto::threads::process_at;

#[derive(Clone, Copy, Default)]
struct Spec {
    name: StringId,
    unit: StringId,
    /// A reading describes the time since the one before.
    looks_back: bool,
}

#[derive(Default)]
pub struct Counters {
    /// By GPU and counter.
    specs: FxHashMap<(u32, u64), Spec>,
    last_times: FxHashMap<TrackId, Nanos>,
}

impl Counters {
    pub fn read(&mut self, message: &[u8], time: Nanos, interned: &mut Interned<'_>, recording: &mut Recording) {
        use gpu_counter_event::*;
        let [descriptor, gpu, iid] = pick(message, [DESCRIPTOR, GPU, DESCRIPTOR_IID]);
        self.describe(descriptor.bytes(), gpu.uint32(), recording);
        let interned_gpu = interned.row(interned::GPU_COUNTER_DESCRIPTORS, iid.uint(), |_, entry| {
            let [descriptor, own_gpu] = pick(entry, [interned_gpu_counters::DESCRIPTOR, interned_gpu_counters::GPU]);
            self.describe(descriptor.bytes(), own_gpu.or(gpu).uint32(), recording);
            Some(own_gpu.or(gpu).uint32())
        });
        let gpu = interned_gpu.unwrap_or(gpu.uint32());
        for reading in each(message, COUNTERS) {
            let [id, int, double] = pick(reading, [gpu_counter::ID, gpu_counter::INT, gpu_counter::DOUBLE]);
            // One descriptor may serve all GPUs.
            let spec = self.specs.get(&(gpu, id.uint())).or(self.specs.get(&(0, id.uint()))).copied();
            let unnamed =
                || Spec { name: recording.strings.intern(&format!("[GPU counter {}]", id.uint())), ..Spec::default() };
            let Spec { name, unit, looks_back } = spec.unwrap_or_else(unnamed);
            let track = Track { unit, key: id.uint(), ..Track::new(Owner::Gpu(gpu), TrackKind::Counter, name) };
            let track = recording.trace.tracks.intern(track);
            let time = if looks_back { self.last_times.insert(track, time).unwrap_or(time) } else { time };
            let value = double.0.map_or(Value::Int(int.int()), |double| Value::Float(double.float()));
            recording.trace.counters.push(Counter { time, track, value });
        }
    }

    fn describe(&mut self, descriptor: &[u8], gpu: u32, recording: &mut Recording) {
        use gpu_counter_spec::*;
        for spec in each(descriptor, gpu_counter_descriptor::SPECS) {
            let [id, name, direction] = pick(spec, [ID, NAME, DIRECTION]);
            let units = |number| each_uint(spec, number).filter_map(|unit| names::name("unit", unit as u32));
            let mut unit = units(NUMERATOR).collect::<Vec<_>>().join(" ");
            units(DENOMINATOR).for_each(|denominator| unit.extend(["/", denominator]));
            let (name, unit) = (recording.strings.intern_bytes(name.bytes()), recording.strings.intern(&unit));
            self.specs
                .insert((gpu, id.uint()), Spec { name, unit, looks_back: direction.uint32() == value_direction::BACK });
        }
    }
}

/// Reads how much memory was in use when tracing began. The kernel's events give the changes.
pub fn read_memory_total(message: &[u8], time: Nanos, recording: &mut Recording) {
    let [gpu, pid, size] = pick(message, [gpu_memory::GPU, gpu_memory::PID, gpu_memory::SIZE]);
    let owner = match pid.pid() {
        0 => Owner::Gpu(gpu.uint32()),
        pid => Owner::Process(process_at(&mut recording.tasks, pid, time)),
    };
    count(recording, owner, "GPU Memory at start", "bytes", time, Value::unsigned(size.uint()));
}
