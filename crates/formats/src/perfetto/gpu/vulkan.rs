//! Vulkan's queue submissions, object names and memory.

use proftrace_model::trace::{Arg, Owner, SliceLabel, Track, TrackKind, Value};
use proftrace_model::{Nanos, Pid, Recording, StringId};
use rustc_hash::FxHashMap;

use crate::perfetto::counters::count;
use crate::perfetto::message::{Field, each, each_uint, pick};
use crate::perfetto::schema::{queue_submit, vulkan_api, vulkan_memory, vulkan_name, vulkan_operation, vulkan_source};
use crate::perfetto::threads::{Threads, process_at};

/// The values of `VulkanMemoryEvent.AllocationScope`.
const SCOPES: [&str; 6] = ["unspecified", "command", "object", "cache", "device", "instance"];

#[derive(Default)]
pub struct Vulkan {
    /// The names that the app gave its objects, by handle.
    names: FxHashMap<u64, StringId>,
    /// Each change to a process's memory: its time, the process, the counter and the bytes.
    changes: Vec<(Nanos, Pid, StringId, i64)>,
}

impl Vulkan {
    pub fn name_of(&self, handle: u64) -> Option<StringId> {
        self.names.get(&handle).copied()
    }

    pub fn read_api(&mut self, message: &[u8], time: Nanos, threads: &mut Threads, recording: &mut Recording) {
        use queue_submit::*;
        let Recording { strings, trace, tasks, .. } = recording;
        for naming in each(message, vulkan_api::OBJECT_NAME) {
            let [object, name] = pick(naming, [vulkan_name::OBJECT, vulkan_name::NAME]);
            self.names.insert(object.uint(), strings.intern_bytes(name.bytes()));
        }
        for submit in each(message, vulkan_api::QUEUE_SUBMIT) {
            let [duration, pid, tid, queue, submission] = pick(submit, [DURATION, PID, TID, QUEUE, SUBMISSION]);
            let owner = Owner::Thread(threads.at(tasks, tid.pid(), pid.get(Field::pid), time));
            let track = trace.tracks.intern(Track::new(owner, TrackKind::Async, strings.intern("Vulkan")));
            let buffers = each_uint(submit, COMMAND_BUFFERS).enumerate();
            let buffers = buffers.map(|(index, handle)| (format!("command_buffers[{index}]"), handle));
            let numbers = [("queue".to_owned(), queue.uint()), ("submission_id".to_owned(), submission.uint())];
            let arg = |(key, number): (String, u64)| Arg { key: strings.intern(&key), value: Value::unsigned(number) };
            let args = trace.args.add(numbers.into_iter().chain(buffers).map(arg));
            trace.complete(track, time, duration.int(), SliceLabel { args, ..strings.intern("vkQueueSubmit").into() });
        }
    }

    /// `time` is that of the packet. The event's own comes first, and is on the same clock.
    pub fn read_memory(&mut self, message: &[u8], time: Nanos, recording: &mut Recording) {
        use vulkan_memory::*;
        use vulkan_operation::*;
        let [source, operation, own_time, pid, size, scope, memory_type] =
            pick(message, [SOURCE, OPERATION, TIMESTAMP, PID, SIZE, SCOPE, MEMORY_TYPE]);
        let counter = match (source.uint32(), operation.uint32()) {
            (vulkan_source::DRIVER, CREATE | DESTROY) => {
                format!("vulkan.driver.{}", SCOPES.get(scope.uint() as usize).unwrap_or(&SCOPES[0]))
            }
            (vulkan_source::DEVICE_MEMORY, CREATE | DESTROY) => format!("vulkan.type{}.allocated", memory_type.uint()),
            (vulkan_source::BUFFER | vulkan_source::IMAGE, BIND | DESTROY_BOUND) => {
                format!("vulkan.type{}.bound", memory_type.uint())
            }
            _ => return,
        };
        let bytes = if matches!(operation.uint32(), CREATE | BIND) { size.int() } else { size.int().wrapping_neg() };
        let time = own_time.get(Field::int).unwrap_or(time);
        self.changes.push((time, pid.pid(), recording.strings.intern(&counter), bytes));
    }

    /// Adds up the changes, which threads write in no common order.
    pub fn finish(mut self, recording: &mut Recording) {
        self.changes.sort_by_key(|change| change.0);
        let mut totals: FxHashMap<_, i64> = FxHashMap::default();
        for (time, pid, counter, bytes) in self.changes {
            let process = process_at(&mut recording.tasks, pid, time);
            let total = totals.entry((process, counter)).or_default();
            *total = total.wrapping_add(bytes);
            let name = recording.strings[counter].to_owned();
            count(recording, Owner::Process(process), &name, "bytes", time, Value::Int(*total));
        }
    }
}
