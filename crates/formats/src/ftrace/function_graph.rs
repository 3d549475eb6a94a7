//! The indented text of the `function_graph` tracer. It gives every call's duration but, by default, no time, so it
//! becomes a profile in which each call weighs its own time.

use proftrace_model::{
    DistinctStacks, Event, LocationId, Module, ModuleId, ModuleKind, Nanos, Pid, Recording, Sample, Samples, StackEnd,
    StringId, ThreadId, Unit,
};
use rustc_hash::FxHashMap;

use super::SNIFFED_LINES;
use super::text::{is_decoration, parse_loss};
use crate::perf::KERNEL_PATH;
use crate::text::{Unreadable, decimal};
use crate::{Error, Result};

const EVENT: &str = "function-time";
/// The root of the calls inside one whose entry is missing.
const UNKNOWN_CALLERS: &str = "[unknown callers]";
/// The blanks after the last bar, and those that each level of calls adds.
const INDENT: usize = 2;
/// The task, the interrupt flags and the duration.
const MAX_COLUMNS: usize = 3;
/// What precedes a long duration.
const DURATION_MARKS: [char; 7] = [' ', '+', '!', '#', '*', '@', '$'];

/// A name and a number.
type Task<'a> = (&'a str, Pid);

enum Step<'a> {
    Enter(&'a str),
    Leave(Nanos),
    /// A call that made no other.
    Leaf(&'a str, Nanos),
}

enum Line<'a> {
    Call {
        task: Option<Task<'a>>,
        depth: usize,
        step: Step<'a>,
    },
    /// Without a column for the task, only these lines tell which one runs.
    Switch(Task<'a>, Task<'a>),
    /// An event or marker that was traced beside the calls.
    Comment,
    InterruptArrow,
}

pub fn sniff(head: &str) -> bool {
    let lines = || head.lines().take(SNIFFED_LINES);
    let has_events = || lines().any(|line| super::line::parse(line.as_bytes()).is_some());
    lines().any(|line| matches!(parse(line), Some((_, Line::Call { .. }))))
        || lines().any(|line| line.trim_end() == "# tracer: function_graph") && !has_events()
}

/// Reads `[time |] cpu) [task |] [flags |] duration |  call`, and returns the CPU too.
fn parse(line: &str) -> Option<(u32, Line<'_>)> {
    let (before, mut rest) = line.split_once(')')?;
    let cpu = before.rsplit('|').next()?.trim_start().parse().ok()?;
    let mut task = None;
    for _ in 0..MAX_COLUMNS {
        let Some((column, after)) = rest.split_once('|') else { break };
        let (column, call) = (column.trim(), after.trim_start());
        rest = after;
        let duration = match column.strip_suffix(" us") {
            Some(micros) => Some(decimal(micros.trim_start_matches(DURATION_MARKS), 3)?),
            None if column.is_empty() && call.starts_with("/*") => return Some((cpu, Line::Comment)),
            None if column.is_empty() => None,
            None if column.contains("==========") => return Some((cpu, Line::InterruptArrow)),
            None => {
                task = task.or_else(|| parse_task(column));
                continue;
            }
        };
        let depth = ((after.len() - call.len()) / INDENT).saturating_sub(1);
        return Some((cpu, Line::Call { task, depth, step: parse_step(call, duration)? }));
    }
    let (previous, next) = rest.split_once("=>")?;
    Some((cpu, Line::Switch(parse_task(previous)?, parse_task(next)?)))
}

fn parse_task(text: &str) -> Option<Task<'_>> {
    let (name, tid) = text.trim().rsplit_once('-')?;
    Some((name, tid.parse().ok()?))
}

/// Options add arguments between the parentheses, and a comment with the caller, the result or the name.
fn parse_step(text: &str, duration: Option<Nanos>) -> Option<Step<'_>> {
    let code = text.split_once("/*").map_or(text, |(code, _)| code).trim_end();
    let name = || Some(code.split_once('(')?.0);
    match (code.bytes().last()?, duration) {
        (b'{', None) => name().map(Step::Enter),
        (b';', Some(duration)) => Some(Step::Leaf(name()?, duration)),
        (b'}', Some(duration)) => Some(Step::Leave(duration)),
        _ => None,
    }
}

struct OpenCall {
    depth: usize,
    location: LocationId,
    /// The time of the finished calls inside it.
    inner_time: Nanos,
}

#[derive(Default)]
struct Reader<'a> {
    recording: Recording,
    kernel: ModuleId,
    locations: FxHashMap<&'a str, LocationId>,
    /// Outermost first, for each thread. Each CPU has its own idle thread and its own unknown one.
    open: FxHashMap<(ThreadId, Option<u32>), Vec<OpenCall>>,
    stacks: DistinctStacks,
    samples: Samples,
    stray_ends: u64,
    unfinished: u64,
}

pub fn read(text: &str, mut recording: Recording) -> Result<Recording> {
    let kernel = Module { path: KERNEL_PATH.to_owned(), kind: ModuleKind::Kernel, ..Module::default() };
    let mut reader = Reader { kernel: recording.profile.modules.intern(kernel), recording, ..Reader::default() };
    // A CPU's first switch names the task that ran before it.
    let mut running = FxHashMap::default();
    for line in text.lines().filter(|line| line.contains("=>")) {
        if let Some((cpu, Line::Switch(previous, _))) = parse(line) {
            running.entry(cpu).or_insert(previous);
        }
    }
    let mut unreadable = Unreadable::default();
    for line in text.lines().map(str::trim_end) {
        match parse(line) {
            Some((cpu, Line::Call { task, depth, step })) => {
                reader.add(task.or_else(|| running.get(&cpu).copied()), cpu, depth, step);
            }
            Some((cpu, Line::Switch(_, next))) => _ = running.insert(cpu, next),
            Some((_, Line::Comment)) => reader.recording.problems.warn("unread_events", 1, || {
                "events and markers inside a function graph are left out; record with trace-cmd to get them".to_owned()
            }),
            Some((_, Line::InterruptArrow)) => {}
            None if let Some((_, count)) = parse_loss(line) => reader.lose(count),
            None if is_decoration(line) || line.trim_start().starts_with("-----") => {}
            None => unreadable.add(line),
        }
    }
    unreadable.report("calls of a function graph", &mut reader.recording.problems);
    reader.finish()
}

impl<'a> Reader<'a> {
    fn add(&mut self, task: Option<Task<'a>>, cpu: u32, depth: usize, step: Step<'a>) {
        let thread = task.map_or(ThreadId::UNKNOWN, |task| self.thread(task));
        let entered = match step {
            Step::Enter(name) | Step::Leaf(name, _) => Some(self.location(name)),
            Step::Leave(_) => None,
        };
        let open = self.open.entry((thread, task.is_none_or(|(_, tid)| tid == 0).then_some(cpu))).or_default();
        let credit_caller = |open: &mut Vec<OpenCall>, time: Nanos| {
            open.last_mut().into_iter().for_each(|caller| caller.inner_time = caller.inner_time.saturating_add(time));
        };
        while let Some(call) = open.pop_if(|call| call.depth > depth || call.depth == depth && entered.is_some()) {
            self.unfinished += 1;
            credit_caller(open, call.inner_time);
        }
        open.extend(entered.map(|location| OpenCall { depth, location, inner_time: 0 }));
        let (Step::Leaf(_, duration) | Step::Leave(duration)) = step else { return };
        let Some(call) = open.pop_if(|call| call.depth == depth) else { return self.stray_ends += 1 };
        credit_caller(open, duration);

        let mut locations: Vec<_> = [&call].into_iter().chain(open.iter().rev()).map(|call| call.location).collect();
        if open.len() < depth {
            locations.push(self.location(UNKNOWN_CALLERS));
        }
        let stack = self.stacks.intern(&locations, StackEnd::Given);
        // Durations are printed with seven digits, so the inner ones can add up to more.
        let weight = (duration - call.inner_time).max(0);
        self.samples.push(Sample { thread, cpu, stack, weight, ..Sample::default() });
    }

    fn thread(&mut self, (name, tid): Task<'a>) -> ThreadId {
        let Recording { tasks, strings, .. } = &mut self.recording;
        let thread = tasks.thread(tid, None, None);
        if name != "<...>" {
            tasks.threads[thread].name = strings.intern(name);
        }
        thread
    }

    fn location(&mut self, name: &'a str) -> LocationId {
        let Recording { profile, strings, .. } = &mut self.recording;
        *self.locations.entry(name).or_insert_with(|| {
            let function = profile.function(strings.intern(name), StringId::EMPTY, self.kernel);
            profile.add_location(self.kernel, 0, [function.into()])
        })
    }

    /// Any thread may have left its calls in the lost events.
    fn lose(&mut self, count: u64) {
        self.unfinished += std::mem::take(&mut self.open).values().map(|open| open.len() as u64).sum::<u64>();
        crate::tracepoint::warn_of_lost_events(&mut self.recording.problems, count);
    }

    fn finish(mut self) -> Result<Recording> {
        if self.samples.is_empty() {
            return Err(Error::malformed(
                "it is function_graph text without one whole call; print the trace with the options funcgraph-cpu \
                 and funcgraph-duration on, and record with tracing_thresh at 0",
            ));
        }
        self.lose(0);
        let Self { mut recording, stacks, samples, stray_ends, unfinished, .. } = self;
        let Recording { profile, problems, .. } = &mut recording;
        profile.stacks = stacks.stacks;
        profile.sample_records = samples.len() as i64;
        profile.events.push(Event { name: EVENT.to_owned(), unit: Unit::Nanoseconds, samples, ..Event::default() });
        problems.warn("partial_calls", stray_ends + unfinished, || {
            "their entry or return lies outside the trace or in lost data, so their own time is left out".to_owned()
        });
        Ok(recording)
    }
}
