//! Replays what was seen of each thread into spans that cover its life.

use rustc_hash::FxHashMap;

use super::{Span, WaitKind, Waker};
use crate::{Gap, Nanos, Recording, StackId, ThreadId};

/// A thread can be woken while it is still on its way off the CPU, up to about this long before it leaves.
const WAKE_RACE: Nanos = 100_000;
/// Where stacks are polled, a wait this short may have been missed. Longer ones without a stack stay without.
const SHORT_WAIT: Nanos = 5_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub thread: ThreadId,
    pub time: Nanos,
    pub cpu: u32,
    pub observation: Observation,
}

#[derive(Clone, Copy, Debug)]
pub enum Observation {
    /// A sample of the running thread.
    Running(StackId),
    /// A sample of `sched_switch`.
    Leaving {
        stack: StackId,
        preempted: bool,
    },
    SwitchedOut {
        preempted: bool,
    },
    SwitchedIn,
    /// A look at the thread while it waited, with what its system call suggests.
    Polled {
        stack: StackId,
        hint: WaitKind,
    },
    Woken(Waker),
}

#[derive(Clone, Copy, Default)]
struct Wait {
    preempted: bool,
    switched_out: bool,
    stack: Option<StackId>,
    hint: Option<WaitKind>,
    woken: Option<(Nanos, Waker)>,
}

struct Builder<'a> {
    recording: &'a Recording,
    /// By start, each with the latest end so far.
    gaps: Vec<(Gap, Nanos)>,
    kinds: FxHashMap<(StackId, Option<WaitKind>), WaitKind>,
    spans: Vec<Span>,
    estimated_waits: u64,
}

/// One thread's state since `since`.
struct Replay {
    thread: ThreadId,
    since: Nanos,
    cpu: u32,
    wait: Option<Wait>,
    last_wake: Option<(Nanos, Waker)>,
}

/// `moments` are sorted by thread and time.
pub fn build(recording: &mut Recording, moments: &[Moment]) -> Vec<Span> {
    let times = || {
        moments.iter().map(|moment| moment.time).chain(recording.tasks.threads.iter().filter_map(|thread| thread.end))
    };
    let stated = recording.span.iter().flat_map(|span| [span.start, span.end]);
    let (Some(first), Some(last)) = (times().chain(stated.clone()).min(), times().chain(stated).max()) else {
        return Vec::new();
    };
    let mut gaps: Vec<_> = recording.problems.gaps.iter().map(|&gap| (gap, gap.end)).collect();
    gaps.sort_by_key(|(gap, _)| gap.start);
    (1..gaps.len()).for_each(|index| gaps[index].1 = gaps[index].1.max(gaps[index - 1].1));
    let mut builder = Builder { recording, gaps, kinds: FxHashMap::default(), spans: Vec::new(), estimated_waits: 0 };
    for moments in moments.chunk_by(|a, b| a.thread == b.thread) {
        let thread = &recording.tasks.threads[moments[0].thread];
        // Wake-ups alone also come for threads that were not recorded, and the idle task does not wait.
        if thread.tid > 0 && moments.iter().any(|moment| !matches!(moment.observation, Observation::Woken(_))) {
            builder.add_thread(moments, thread.start, thread.start.unwrap_or(first), thread.end.unwrap_or(last));
        }
    }
    let Builder { spans, estimated_waits, .. } = builder;
    recording.problems.warn("estimated_wait_stacks", estimated_waits, || {
        "waits too short to be caught by polling count for the next short wait that was; record as root for exact stacks".to_owned()
    });
    spans
}

impl Builder<'_> {
    fn add_thread(&mut self, moments: &[Moment], born: Option<Nanos>, start: Nanos, end: Nanos) {
        let first_span = self.spans.len();
        let began_waiting = matches!(
            moments[0].observation,
            Observation::SwitchedIn | Observation::Polled { .. } | Observation::Woken(_)
        );
        // A new thread waits for a CPU; one that was there already waits for something unseen.
        let wait = began_waiting.then(|| Wait { preempted: born.is_some(), switched_out: true, ..Wait::default() });
        let mut replay = Replay { thread: moments[0].thread, since: start, cpu: moments[0].cpu, wait, last_wake: None };
        for moment in moments.iter().filter(|moment| (start..=end).contains(&moment.time)) {
            self.observe(&mut replay, moment);
        }
        self.close(&mut replay, end, None);
        self.spread_stacks(
            first_span,
            moments.iter().any(|moment| matches!(moment.observation, Observation::Polled { .. })),
        );
    }

    fn observe(&mut self, replay: &mut Replay, &Moment { time, cpu, observation, .. }: &Moment) {
        match (observation, &mut replay.wait) {
            (Observation::Running(stack), _) => self.close(replay, time, Some(stack)),
            (Observation::SwitchedIn, _) => self.close(replay, time, None),
            (Observation::SwitchedOut { preempted }, Some(wait)) if !wait.switched_out => {
                (wait.switched_out, wait.preempted) = (true, preempted)
            }
            (Observation::SwitchedOut { preempted }, _) => {
                self.begin_wait(replay, time, Wait { preempted, switched_out: true, ..Wait::default() })
            }
            (Observation::Leaving { stack, preempted }, _) => {
                self.begin_wait(replay, time, Wait { preempted, stack: Some(stack), ..Wait::default() })
            }
            (Observation::Polled { stack, hint }, Some(wait @ Wait { stack: None, .. })) => {
                (wait.stack, wait.hint) = (Some(stack), Some(hint))
            }
            (Observation::Polled { .. }, _) => {}
            (Observation::Woken(waker), Some(wait)) => wait.woken = Some((time, waker)),
            (Observation::Woken(waker), None) => replay.last_wake = Some((time, waker)),
        }
        if replay.wait.is_none() && !matches!(observation, Observation::Woken(_)) {
            replay.cpu = cpu;
        }
    }

    fn begin_wait(&mut self, replay: &mut Replay, time: Nanos, wait: Wait) {
        self.close(replay, time, None);
        let early = replay.last_wake.take().filter(|wake| time.saturating_sub(wake.0) < WAKE_RACE);
        replay.wait = Some(Wait { woken: early.map(|(_, waker)| (time, waker)), ..wait });
    }

    /// Ends the present state at `end`, after which the thread runs. `sample` is its stack at that moment.
    fn close(&mut self, replay: &mut Replay, end: Nanos, sample: Option<StackId>) {
        let (start, wait) = (std::mem::replace(&mut replay.since, end), replay.wait.take());
        // A waiting thread could have run on any CPU.
        let known_until = self.first_loss(start, end, wait.is_none().then_some(replay.cpu)).unwrap_or(end);
        let whole = Span {
            thread: replay.thread,
            start,
            end: known_until,
            wait: None,
            stack: None,
            waker: None,
            sampled: false,
        };
        match wait {
            None => self.push(Span { stack: sample, sampled: sample.is_some(), ..whole }),
            Some(Wait { preempted, stack, hint, woken, .. }) => {
                let woken = woken.filter(|&(time, _)| !preempted && time <= known_until);
                let ready = if preempted { start } else { woken.map_or(known_until, |wake| wake.0) };
                let recording = self.recording;
                let kind = stack.map(|stack| {
                    *self.kinds.entry((stack, hint)).or_insert_with(|| WaitKind::of_stack(recording, stack, hint))
                });
                let waker = woken.map(|wake| wake.1);
                self.push(Span {
                    end: ready,
                    wait: kind.or(Some(WaitKind::Other)),
                    stack,
                    waker,
                    sampled: stack.is_some(),
                    ..whole
                });
                self.push(Span {
                    start: ready,
                    wait: Some(WaitKind::Cpu),
                    stack,
                    sampled: preempted && stack.is_some(),
                    ..whole
                });
            }
        }
        self.push(Span { start: known_until, end, wait: Some(WaitKind::Lost), ..whole });
    }

    fn push(&mut self, span: Span) {
        self.spans.extend((span.start < span.end).then_some(span));
    }

    fn first_loss(&self, start: Nanos, end: Nanos, cpu: Option<u32>) -> Option<Nanos> {
        let candidates = self.gaps[self.gaps.partition_point(|gap| gap.1 <= start)..].iter().map(|gap| gap.0);
        let mut overlapping = candidates.take_while(|gap| gap.start < end).filter(|gap| gap.end > start);
        overlapping.find(|gap| gap.cpu.zip(cpu).is_none_or(|(lossy, own)| lossy == own)).map(|gap| gap.start.max(start))
    }

    /// Gives the thread's unsampled time the stack of its next sample, or at the end that of its last. Samples fall in
    /// proportion to time, so this is as fair as sampling is. The same holds for short waits where they are polled.
    fn spread_stacks(&mut self, first_span: usize, was_polled: bool) {
        let spans = &mut self.spans[first_span..];
        let is_short_wait = |span: &Span| {
            was_polled
                && span.duration() < SHORT_WAIT
                && !matches!(span.wait, None | Some(WaitKind::Cpu | WaitKind::Lost))
        };
        let alike: [&dyn Fn(&Span) -> bool; 2] = [&|span| span.wait.is_none(), &is_short_wait];
        for is_alike in alike {
            let Some(mut next) = spans.iter().rfind(|span| is_alike(span) && span.sampled).copied() else { continue };
            for span in spans.iter_mut().rev().filter(|span| is_alike(span)) {
                if span.sampled {
                    next = *span;
                } else {
                    (span.stack, span.wait) = (next.stack, next.wait);
                    self.estimated_waits += u64::from(span.wait.is_some());
                }
            }
        }
    }
}
