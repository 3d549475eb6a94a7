//! Where wall-clock time went: by thread, and by the place in the code that ran or waited.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::{FunctionId, Nanos, Recording, Span, StackId, ThreadId, WaitKind, Waker};
use rustc_hash::FxHashMap;

/// How many of the program's own frames tell a place.
const OWN_FRAMES: usize = 3;
const SYSTEM_MODULES: [&str; 9] =
    ["libc.", "libc-", "libpthread", "libstdc++", "libc++", "ld-", "libart.", "[vdso", "[unknown"];
const SYSTEM_PREFIXES: [&str; 9] =
    ["std::", "<std::", "core::", "<core::", "alloc::", "<alloc::", "runtime.", "__", "_start"];

/// A stack cut down to what a programmer would recognize, innermost first: the call into the system's libraries, if
/// the thread was in one, and the program's own frames that made it.
pub type Place = Vec<FunctionId>;

pub fn place(recording: &Recording, stack: StackId) -> Place {
    let profile = &recording.profile;
    let is_user = |&function: &FunctionId| !profile.modules[profile.functions[function].module].is_kernel();
    let is_system = |function: FunctionId| {
        let function = &profile.functions[function];
        let (module, name) = (profile.modules[function.module].name(), &recording.strings[function.name]);
        SYSTEM_MODULES.iter().any(|prefix| module.starts_with(prefix))
            || SYSTEM_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let all: Vec<_> = profile.stacks[stack]
        .iter()
        .flat_map(|&location| profile.frames(location))
        .map(|frame| frame.function)
        .collect();
    let user: Vec<_> = all.iter().copied().filter(is_user).collect();
    let Some(first_own) = user.iter().position(|&function| !is_system(function)) else {
        return if user.is_empty() { all } else { user }.into_iter().take(OWN_FRAMES).collect();
    };
    let own = user[first_own..].iter().copied().filter(|&function| !is_system(function)).take(OWN_FRAMES);
    first_own.checked_sub(1).map(|entry| user[entry]).into_iter().chain(own).collect()
}

/// One thread's time in each state; `None` is running.
#[derive(Clone, Debug)]
pub struct ThreadTime {
    pub thread: ThreadId,
    pub lifetime: Nanos,
    pub by_state: BTreeMap<Option<WaitKind>, Nanos>,
}

/// Threads that did the most come first, so that an idle pool ends up last.
pub fn thread_times(spans: &[Span]) -> Vec<ThreadTime> {
    let sum = |spans: &[Span]| {
        let mut by_state = BTreeMap::new();
        spans.iter().for_each(|span| add(by_state.entry(span.wait).or_default(), span));
        ThreadTime {
            thread: spans[0].thread,
            lifetime: spans[spans.len() - 1].end.saturating_sub(spans[0].start),
            by_state,
        }
    };
    let mut threads: Vec<_> = spans.chunk_by(|a, b| a.thread == b.thread).map(sum).collect();
    threads.sort_by_key(|thread| Reverse(thread.by_state.get(&None).copied()));
    threads
}

fn add(sum: &mut Nanos, span: &Span) {
    *sum = sum.saturating_add(span.duration());
}

/// Who ended waits: a thread of some name at some place, or with `None` an interrupt.
pub type WakerPlace = Option<(String, Place)>;

/// The time spent in one state at one place.
#[derive(Clone, Debug, Default)]
pub struct PlaceTime {
    pub wait: Option<WaitKind>,
    pub place: Place,
    pub time: Nanos,
    pub spans: u64,
    pub threads: usize,
    /// With the waiting time that each ended, largest first.
    pub wakers: Vec<(WakerPlace, Nanos)>,
}

/// Largest first.
pub fn place_times<'a>(recording: &Recording, spans: impl Iterator<Item = &'a Span>) -> Vec<PlaceTime> {
    // Summing by stack first leaves few places to work out.
    let mut by_stack: FxHashMap<_, (Nanos, u64)> = FxHashMap::default();
    for span in spans {
        let (time, count) = by_stack.entry((span.wait, span.stack, span.waker, span.thread)).or_default();
        add(time, span);
        *count += 1;
    }
    let place_of = |stack: Option<StackId>| stack.map(|stack| place(recording, stack)).unwrap_or_default();
    let mut by_place: BTreeMap<_, (PlaceTime, Vec<ThreadId>, BTreeMap<WakerPlace, Nanos>)> = BTreeMap::new();
    for ((wait, stack, waker, thread), (time, count)) in by_stack {
        let (sum, threads, wakers) = by_place.entry((wait, place_of(stack))).or_default();
        (sum.time, sum.spans) = (sum.time.saturating_add(time), sum.spans + count);
        threads.push(thread);
        if let Some(waker) = waker {
            let who = match waker {
                Waker::Thread { thread, stack } => Some((recording.thread_name(thread).into_owned(), place_of(stack))),
                Waker::Interrupt => None,
            };
            let ended = wakers.entry(who).or_default();
            *ended = ended.saturating_add(time);
        }
    }
    let mut places = Vec::new();
    for ((wait, place), (sum, mut threads, wakers)) in by_place {
        threads.sort_unstable();
        threads.dedup();
        let mut wakers: Vec<_> = wakers.into_iter().collect();
        wakers.sort_by_key(|waker| Reverse(waker.1));
        places.push(PlaceTime { wait, place, threads: threads.len(), wakers, ..sum });
    }
    places.sort_by_key(|place| Reverse(place.time));
    places
}
