//! Samples and their stacks. The viewer has one kind of sample, so those of other events become markers with stacks.

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, MarkerTiming, SamplingInterval,
    StackHandle, ThreadHandle, WeightType,
};
use proftrace_model::trace::Owner;
use proftrace_model::{Event, FunctionId, ModuleKind, NANOS_PER_SECOND, Nanos, Sampling, StackId, Unit};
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
    let mut stacks = Stacks { categories, frames: FxHashMap::default(), stacks: FxHashMap::default() };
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

    for (index, sample) in (0..).zip(event.samples.iter()) {
        let thread = export.row(Owner::Thread(sample.thread)).handle;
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

/// Frames and stacks belong to a thread in this format.
struct Stacks {
    /// For user, kernel and JIT code.
    categories: [CategoryHandle; 3],
    frames: FxHashMap<(ThreadHandle, FunctionId), FrameHandle>,
    stacks: FxHashMap<(ThreadHandle, StackId), Option<StackHandle>>,
}

impl Stacks {
    fn get(&mut self, export: &mut Export<'_>, thread: ThreadHandle, stack: StackId) -> Option<StackHandle> {
        let model = &export.recording.profile;
        *self.stacks.entry((thread, stack)).or_insert_with(|| {
            let root_first = model.stacks[stack].iter().flat_map(|&location| model.frames(location)).rev();
            root_first.fold(None, |parent, frame| {
                let frame = *self.frames.entry((thread, frame.function)).or_insert_with(|| {
                    let (function, [user, kernel, jit]) = (&model.functions[frame.function], self.categories);
                    let category = match &model.modules[function.module] {
                        module if module.is_kernel() => kernel,
                        module if module.kind == ModuleKind::Anonymous && !module.path.is_empty() => jit,
                        _ => user,
                    };
                    let frame = Frame::Label(export.string(function.name));
                    let info = FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() };
                    export.profile.intern_frame(thread, info)
                });
                Some(export.profile.intern_stack(thread, parent, frame))
            })
        })
    }
}
