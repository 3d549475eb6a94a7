//! Everything that one file holds.

use std::borrow::Cow;
use std::ops::Range;

use crate::trace::Trace;
use crate::{
    Clocks, Nanos, Problems, ProcessId, Profile, Sample, Selection, StringId, Strings, Tasks, ThreadId, Wall, covering,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    LinuxPerf,
    Simpleperf,
    SimpleperfProto,
    Hiperf,
    HiperfProto,
    Pprof,
    Folded,
    PerfScript,
    Perfetto,
    ChromeJson,
    FtraceText,
    SystraceHtml,
    AtraceZ,
    TraceDat,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::LinuxPerf => "linux-perf",
            Self::Simpleperf => "simpleperf",
            Self::SimpleperfProto => "simpleperf-proto",
            Self::Hiperf => "hiperf",
            Self::HiperfProto => "hiperf-proto",
            Self::Pprof => "pprof",
            Self::Folded => "folded",
            Self::PerfScript => "perf-script",
            Self::Perfetto => "perfetto",
            Self::ChromeJson => "chrome-json",
            Self::FtraceText => "ftrace-text",
            Self::SystraceHtml => "systrace-html",
            Self::AtraceZ => "atrace-z",
            Self::TraceDat => "trace-dat",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub format: Format,
    /// Facts for people, such as the command line and the kernel version, in the order to show them.
    pub metadata: Vec<(String, String)>,
    pub clocks: Clocks,
    /// From the first recorded moment to the last, both included. A reader sets it when the file states it.
    pub span: Option<Range<Nanos>>,
    pub strings: Strings,
    pub tasks: Tasks,
    pub profile: Profile,
    pub trace: Trace,
    pub wall: Wall,
    pub problems: Problems,
}

impl Recording {
    pub fn new(format: Format) -> Self {
        Self { format, ..Self::default() }
    }

    /// Adds a line of metadata, unless it is empty.
    pub fn describe(&mut self, key: &str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() {
            self.metadata.push((key.to_owned(), value));
        }
    }

    /// Establishes what reports rely on, once a reader is done: every location has a frame, and the span covers
    /// every sample and event.
    pub fn finish(&mut self) {
        self.profile.mark_unnamed(&mut self.strings);
        let timed = self.profile.events.iter().filter(|event| event.timed);
        let sampled =
            timed.filter_map(|event| Some(*event.samples.time.iter().min()?..*event.samples.time.iter().max()?));
        let spans = sampled.chain(self.trace.span()).chain(self.span.take());
        self.span = spans.reduce(covering);
    }

    /// Drops what lies outside the selection, so that reports and exports need no filters of their own.
    pub fn narrow(&mut self, selection: &Selection) {
        if selection.is_everything() {
            return;
        }
        for event in &mut self.profile.events {
            let within = |sample: Sample| match event.derived {
                true => selection.clip(sample.time..sample.time.saturating_add(sample.weight)).map(|kept| Sample {
                    time: kept.start,
                    weight: kept.end - kept.start,
                    ..sample
                }),
                false => selection.has_time(sample.time).then_some(sample),
            };
            event.samples =
                event.samples.iter().filter(|sample| selection.has_thread(sample.thread)).filter_map(within).collect();
        }
        self.wall.narrow(selection);
        self.trace.narrow(selection, &self.tasks);
        if let (Some(span), Some(window)) = (&mut self.span, &selection.window) {
            *span = window.start.clamp(span.start, span.end)..window.end.clamp(span.start, span.end);
        }
    }

    /// The thread's name, or a stand-in made from its number.
    pub fn thread_name(&self, thread: ThreadId) -> Cow<'_, str> {
        let thread = &self.tasks.threads[thread];
        self.name_or_number(thread.name, "thread", thread.tid)
    }

    /// The process's name, or a stand-in made from its number.
    pub fn process_name(&self, process: ProcessId) -> Cow<'_, str> {
        self.name_or_number(self.tasks.process_name(process), "process", self.tasks.processes[process].pid)
    }

    fn name_or_number(&self, name: StringId, kind: &str, number: i64) -> Cow<'_, str> {
        match (name, number) {
            (StringId::EMPTY, -1) => "[unknown]".into(),
            (StringId::EMPTY, _) => format!("[{kind} {number}]").into(),
            _ => self.strings[name].into(),
        }
    }
}
