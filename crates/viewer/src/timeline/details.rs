//! All that is known about one item.

use std::ops::Range;

use proftrace_model::trace::{Owner, SliceId, TaskState, UNFINISHED, Value};
use proftrace_model::{Id, NO_CPU, Nanos, Span, StackId, ThreadId, Waker};
use proftrace_report::units;
use serde::Serialize;

use super::{Item, Place, Source, Timeline, state_name, wait_name};
use crate::names::{process_label, thread_label};

const LOG_PRIORITIES: [&str; 8] = ["", "", "verbose", "debug", "info", "warning", "error", "fatal"];

#[derive(Debug, Default, Serialize)]
pub struct Details {
    title: String,
    pub(super) start: Nanos,
    pub(super) end: Nanos,
    pub(super) place: Option<Place>,
    /// Values are text, so that large integers stay exact.
    facts: Vec<(String, String)>,
    /// A slice's arguments, or a kernel event's fields.
    arguments: Vec<(String, String)>,
    /// Innermost first.
    stack: Vec<String>,
    /// Related items: how each is related, and its name.
    pub(super) links: Vec<(&'static str, String, Item)>,
    pub(super) arrows: Vec<[Place; 2]>,
}

impl Details {
    fn new(title: impl Into<String>, times: Range<Nanos>) -> Self {
        Self { title: title.into(), start: times.start, end: times.end, ..Self::default() }
    }

    /// An empty value is left out.
    pub(super) fn fact(&mut self, name: &str, value: impl ToString) {
        self.facts.extend(Some((name.to_owned(), value.to_string())).filter(|fact| !fact.1.is_empty()));
    }

    fn unfinished(&mut self, duration: Nanos) {
        self.fact("End", if duration == UNFINISHED { "not recorded; it is drawn to the end of the trace" } else { "" });
    }
}

impl Timeline {
    pub fn details(&self, item: Item) -> Option<Details> {
        let (recording, row) = (&*self.recording, item.1 as usize);
        let mut details = match item.0 {
            Source::Slice => self.slice(row)?,
            Source::Run | Source::State => self.state(row)?,
            Source::Wall => self.wall_span(recording.wall.spans.get(row)?),
            Source::Path => self.wall_span(recording.wall.critical_path.get(row)?),
            Source::Sample => self.sample(row)?,
            Source::Counter => self.reading(row)?,
            Source::Event => self.kernel_event(row)?,
            Source::Log => self.log(row)?,
            Source::Gap => self.gap(row)?,
        };
        details.fact("Timestamp", format!("{} ns", self.axis.origin.saturating_add(details.start)));
        details.place = self.place(item, details.start);
        self.add_arrows(item, &mut details);
        Some(details)
    }

    fn moment(&self, title: impl Into<String>, time: Nanos) -> Details {
        Details::new(title, self.axis.between(time, time))
    }

    fn slice(&self, row: usize) -> Option<Details> {
        let (trace, strings) = (&self.recording.trace, &self.recording.strings);
        let slice = (row < trace.slices.len()).then(|| trace.slices.get(row))?;
        let mut details = Details::new(&strings[slice.name], self.axis.slice(slice.time, slice.duration));
        details.unfinished(slice.duration);
        details.fact("Category", &strings[slice.category]);
        self.add_owner(&mut details, trace.tracks[slice.track].owner);
        if let Some(frame) = trace.frames.iter().find(|frame| frame.slice.index() == row) {
            details.fact("Layer", &strings[frame.layer]);
            details.fact("Jank", frame.jank_causes().collect::<Vec<_>>().join(", "));
        }
        details.fact("Slice id", row);
        if slice.parent != SliceId::NONE {
            let name = strings[trace.slices.name[slice.parent.index()]].to_owned();
            details.links.push(("Inside", name, Item(Source::Slice, slice.parent.0)));
        }
        details.arguments =
            trace.args[slice.args].iter().map(|arg| (strings[arg.key].to_owned(), self.text(arg.value))).collect();
        Some(details)
    }

    fn state(&self, row: usize) -> Option<Details> {
        let state = (row < self.states.len()).then(|| self.states.get(row))?;
        let title = format!("{}: {}", thread_label(&self.recording, state.thread), state_name(state.state));
        let mut details = Details::new(title, self.axis.state(state.time, state.duration));
        details.unfinished(state.duration);
        self.add_owner(&mut details, Owner::Thread(state.thread));
        if state.state == TaskState::Running {
            self.add_owner(&mut details, Owner::Cpu(state.cpu));
            details.fact("Priority", state.priority);
        }
        details.fact("Then", if state.end_state == TaskState::Unknown { "" } else { state_name(state.end_state) });
        details.fact("Blocked in", &self.recording.strings[state.blocked_function]);
        details.fact("Waiting for I/O", if state.io_wait { "yes" } else { "" });
        Some(details)
    }

    fn wall_span(&self, span: &Span) -> Details {
        let title = format!("{}: {}", thread_label(&self.recording, span.thread), wait_name(span.wait));
        let mut details = Details::new(title, self.axis.between(span.start, span.end));
        self.add_owner(&mut details, Owner::Thread(span.thread));
        details.fact("Woken by", if span.waker == Some(Waker::Interrupt) { "an interrupt" } else { "" });
        if let Some(stack) = span.stack {
            details.fact("Stack", if span.sampled { "" } else { "taken from a nearby sample of this thread" });
            details.stack = self.frames(stack);
        }
        details
    }

    fn sample(&self, mut row: usize) -> Option<Details> {
        let mut events = self.recording.profile.events.iter();
        let event = events.find(|event| row.checked_sub(event.samples.len()).map(|rest| row = rest).is_none())?;
        let sample = event.samples.get(row);
        let mut details = self.moment(format!("Sample of {}", event.name), sample.time);
        details.fact("Weight", units::amount(sample.weight, &event.unit));
        self.add_owner(&mut details, Owner::Thread(sample.thread));
        self.add_owner(&mut details, Owner::Cpu(sample.cpu));
        details.stack = self.frames(sample.stack);
        Some(details)
    }

    fn reading(&self, row: usize) -> Option<Details> {
        let (trace, strings) = (&self.recording.trace, &self.recording.strings);
        let counter = (row < trace.counters.len()).then(|| trace.counters.get(row))?;
        let track = &trace.tracks[counter.track];
        let next = (row + 1..trace.counters.len()).find(|&next| trace.counters.track[next] == counter.track);
        let end = next.map_or(self.axis.end, |next| trace.counters.time[next]);
        let mut details = Details::new(&strings[track.name], self.axis.between(counter.time, end));
        details.fact("Value", format!("{} {}", self.text(counter.value), &strings[track.unit]).trim_end());
        self.add_owner(&mut details, track.owner);
        Some(details)
    }

    fn kernel_event(&self, position: usize) -> Option<Details> {
        let kernel = &self.recording.trace.kernel;
        let event = kernel.order.get(position)?;
        let (table, row) = (&kernel.tables[event.kind], event.row as usize);
        let mut details = self.moment(&table.name, table.time[row]);
        self.add_owner(&mut details, Owner::Thread(table.thread.get(row).copied().unwrap_or(ThreadId::UNKNOWN)));
        self.add_owner(&mut details, Owner::Cpu(table.cpu[row]));
        details.arguments =
            table.fields.iter().map(|field| (field.name.clone(), self.text(field.values.get(row)))).collect();
        Some(details)
    }

    fn log(&self, row: usize) -> Option<Details> {
        let (log, strings) = (self.recording.trace.logs.get(row)?, &self.recording.strings);
        let mut details = self.moment(&strings[log.message], log.time);
        details.fact("Tag", &strings[log.tag]);
        details.fact("Priority", LOG_PRIORITIES.get(usize::from(log.priority)).unwrap_or(&""));
        self.add_owner(&mut details, Owner::Thread(log.thread));
        Some(details)
    }

    fn gap(&self, row: usize) -> Option<Details> {
        let gap = self.recording.problems.gaps.get(row)?;
        let mut details = Details::new("Lost data", self.axis.between(gap.start, gap.end.min(self.axis.end)));
        details.fact(
            "Records lost",
            if gap.count == 0 { "the file does not say".to_owned() } else { units::count(gap.count) },
        );
        self.add_owner(&mut details, Owner::Cpu(gap.cpu.unwrap_or(NO_CPU)));
        Some(details)
    }

    fn add_owner(&self, details: &mut Details, owner: Owner) {
        let recording = &*self.recording;
        match owner {
            Owner::Global | Owner::Cpu(NO_CPU) | Owner::Thread(ThreadId::UNKNOWN) => {}
            Owner::Cpu(cpu) => details.fact("CPU", cpu),
            Owner::Gpu(gpu) => details.fact("GPU", gpu),
            Owner::Process(process) => details.fact("Process", process_label(recording, process)),
            Owner::Thread(thread) => {
                details.fact("Thread", thread_label(recording, thread));
                details.fact("Process", process_label(recording, recording.tasks.threads[thread].process));
            }
        }
    }

    fn frames(&self, stack: StackId) -> Vec<String> {
        let profile = &self.recording.profile;
        let frames = profile.stacks[stack].iter().flat_map(|&location| profile.frames(location));
        frames.map(|frame| self.recording.strings[profile.functions[frame.function].name].to_owned()).collect()
    }

    fn text(&self, value: Value) -> String {
        value.display(&self.recording.strings).map_or("null".to_owned(), Into::into)
    }
}
