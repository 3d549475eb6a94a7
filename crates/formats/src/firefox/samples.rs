//! Samples and their stacks. The viewer has one kind of sample, so those of other events become markers with stacks.

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, MarkerTiming, SamplingInterval,
    StackHandle, ThreadHandle, WeightType,
};
use proftrace_model::trace::Owner;
use proftrace_model::{Event, FunctionId, LocationId, ModuleKind, NANOS_PER_SECOND, Nanos, Sampling, StackId, Unit};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Export;
use super::markers::{Field, Kind};
use crate::pprof::default_event;

const DEFAULT_INTERVAL: Nanos = 1_000_000;

pub fn add(export: &mut Export<'_>) {
    let Some(shown) = default_event(export.recording) else { return };
    let categories =
        [("User", CategoryColor::Yellow), ("Kernel", CategoryColor::Orange), ("JIT", CategoryColor::Green)];
    let categories = categories.map(|(name, color)| export.profile.add_category(name, color));
    let mut stacks = Stacks { categories, threads: FxHashMap::default() };
    add_shown(export, shown, &mut stacks);

    let kind = Kind::register(&mut export.profile, "Sample", "Weight", Field::Number, CategoryColor::Purple);
    let others = export.recording.profile.events.iter().filter(|&event| !std::ptr::eq(event, shown));
    for event in others.filter(|event| event.timed && !event.derived) {
        let name = export.profile.intern_string(&event.name);
        for sample in event.samples.iter() {
            let (thread, time) = (export.row(Owner::Thread(sample.thread)).handle, export.timestamp(sample.time));
            let stack = stacks.get(export, thread, sample.stack);
            let marker = kind.with_number(name, sample.weight as f64);
            let marker = export.profile.add_marker(thread, MarkerTiming::Instant(time), marker);
            export.profile.set_marker_stack(thread, marker, stack);
        }
    }
}

fn add_shown(export: &mut Export<'_>, event: &Event, stacks: &mut Stacks) {
    let step = weight_step(event);
    let is_time = event.unit == Unit::Nanoseconds;
    let interval = match event.sampling {
        _ if is_time => event.samples.total_weight().checked_div(event.samples.total_count()).unwrap_or(0),
        Sampling::Frequency(hertz @ 1..) => (NANOS_PER_SECOND as u64 / hertz) as Nanos,
        _ => 0,
    };
    let interval = if interval > 0 { interval } else { DEFAULT_INTERVAL };
    export.profile.set_interval(SamplingInterval::from_nanos(interval as u64));
    export.profile.set_product(&format!("{}, in steps of {step} {}", event.name, event.unit.name()));

    // One thread at a time, so that its tables stay in the cache.
    let handles = event.samples.thread.iter().map(|&thread| export.row(Owner::Thread(thread)).handle);
    let mut order: Vec<_> = handles.zip(0..).collect();
    order.par_sort_unstable();
    for (thread, index) in order {
        let sample = event.samples.get(index as usize);
        if event.unit == Unit::Bytes && step == 1 {
            export.profile.set_thread_samples_weight_type(thread, WeightType::Bytes);
        }
        // The viewer needs times, so samples without any are laid end to end.
        let time = if event.timed { sample.time } else { export.origin.saturating_add(interval.saturating_mul(index)) };
        let busy = CpuDelta::from_nanos(if is_time { sample.weight.max(0) } else { interval } as u64);
        let weight = (sample.weight as f64 / step as f64).round() as i32;
        let stack = stacks.get(export, thread, sample.stack);
        export.profile.add_sample(thread, export.timestamp(time), stack, busy, weight);
    }
}

/// What a weight of 1 stands for in the viewer, whose weights have 32 bits: the period if it is fixed, or else the
/// smallest power of 1000 that lets every weight fit.
fn weight_step(event: &Event) -> i64 {
    let period = event.samples.iter().next().and_then(|first| first.weight.checked_div(first.count)).unwrap_or(0);
    let is_fixed = period > 0 && event.samples.iter().all(|s| s.count.checked_mul(period) == Some(s.weight));
    let mut step = if is_fixed && event.unit != Unit::Bytes { period } else { 1 };
    let largest = event.samples.weight.iter().map(|weight| weight.saturating_abs()).max().unwrap_or(0);
    while largest / step > i32::MAX.into() {
        step *= 1000;
    }
    step
}

struct Stacks {
    /// For user, kernel and JIT code.
    categories: [CategoryHandle; 3],
    threads: FxHashMap<ThreadHandle, ThreadStacks>,
}

/// Frames and stacks belong to a thread in this format.
#[derive(Default)]
struct ThreadStacks {
    frames: FxHashMap<FunctionId, FrameHandle>,
    stacks: FxHashMap<StackId, Option<StackHandle>>,
    /// The last new stack, from its root. The next one mostly starts the same.
    path: Vec<(LocationId, Option<StackHandle>)>,
}

impl Stacks {
    fn get(&mut self, export: &mut Export<'_>, thread: ThreadHandle, stack: StackId) -> Option<StackHandle> {
        let model = &export.recording.profile;
        let ThreadStacks { frames, stacks, path } = self.threads.entry(thread).or_default();
        *stacks.entry(stack).or_insert_with(|| {
            let root_first = model.stacks[stack].iter().rev();
            path.truncate(root_first.clone().zip(&*path).take_while(|(location, last)| **location == last.0).count());
            let mut node = path.last().and_then(|last| last.1);
            for &location in root_first.skip(path.len()) {
                for function in model.frames(location).iter().rev().map(|frame| frame.function) {
                    let frame =
                        frames.entry(function).or_insert_with(|| add_frame(export, thread, function, self.categories));
                    node = Some(export.profile.intern_stack(thread, node, *frame));
                }
                path.push((location, node));
            }
            node
        })
    }
}

fn add_frame(
    export: &mut Export<'_>,
    thread: ThreadHandle,
    function: FunctionId,
    [user, kernel, jit]: [CategoryHandle; 3],
) -> FrameHandle {
    let model = &export.recording.profile;
    let function = &model.functions[function];
    let category = match &model.modules[function.module] {
        module if module.is_kernel() => kernel,
        module if module.kind == ModuleKind::Anonymous && !module.path.is_empty() => jit,
        _ => user,
    };
    let frame = Frame::Label(export.string(function.name));
    export.profile.intern_frame(thread, FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() })
}
