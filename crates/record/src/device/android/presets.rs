//! Builds a system trace's config from a few words.

use std::collections::BTreeSet;

use super::config_text::TextWriter;
use super::gpu::RENDER_STAGES;
use super::perfetto::FTRACE_SOURCE;
use super::{DataSource, GpuCounter, TraceConfig};
use crate::device::{Error, Result};

const GPU_COUNTERS: &str = "gpu.counters";
const GPU_COUNTER_PERIOD_NS: u64 = 1_000_000;
const EVENT_BUFFER: u32 = 0;
/// Names of processes get their own buffer, so that a flood of events cannot overwrite them.
const NAME_BUFFER: u32 = 1;
const LARGEST_FILE_BYTES: u64 = 2 << 30;
const DEFAULT_CATEGORIES: [&str; 4] = ["sched", "freq", "gfx", "frames"];
/// Every trace needs these to know its threads.
const TASK_EVENTS: [&str; 3] = ["task/task_newtask", "task/task_rename", "sched/sched_process_free"];

/// What a category adds to a trace.
#[derive(Clone, Copy, Default)]
struct Parts<'a> {
    ftrace: &'a [&'a str],
    atrace: &'a [&'a str],
    sources: &'a [&'a str],
}

fn preset(name: &str) -> Option<Parts<'static>> {
    let none = Parts::default();
    Some(match name {
        "sched" => Parts {
            ftrace: &[
                "sched/sched_switch",
                "sched/sched_waking",
                "sched/sched_wakeup_new",
                "sched/sched_blocked_reason",
                "sched/sched_process_exit",
            ],
            ..none
        },
        "freq" => Parts {
            ftrace: &["power/cpu_frequency", "power/cpu_idle", "power/suspend_resume"],
            atrace: &["freq"],
            ..none
        },
        "gfx" => Parts { atrace: &["gfx", "view", "input", "wm", "am"], ..none },
        "gpu" => Parts {
            ftrace: &["power/gpu_frequency", "gpu_mem/gpu_mem_total"],
            sources: &["android.gpu.memory"],
            ..none
        },
        "memory" => Parts {
            ftrace: &["kmem/rss_stat", "oom/oom_score_adj_update", "oom/mark_victim"],
            atrace: &["memory", "memreclaim"],
            ..none
        },
        "frames" => Parts { sources: &["android.surfaceflinger.frametimeline"], ..none },
        _ => return None,
    })
}

/// A system trace, described by what should be in it.
#[derive(Clone, Debug)]
pub struct Presets {
    /// Each is a preset (`sched`, `freq`, `gfx`, `gpu`, `memory`, `frames`), an ftrace event as `group/name`, or else an
    /// atrace category. With none: `sched`, `freq`, `gfx` and `frames`.
    pub categories: Vec<String>,
    /// Names or numbers of GPU counters. With none, `gpu` takes those that the driver suggests.
    pub gpu_counters: Vec<String>,
    pub buffer_kb: u32,
}

impl Default for Presets {
    fn default() -> Self {
        Self { categories: Vec::new(), gpu_counters: Vec::new(), buffer_kb: 64 << 10 }
    }
}

impl Presets {
    /// Whether the config depends on what the device offers.
    pub fn needs_device(&self) -> bool {
        self.has("gpu") || !self.gpu_counters.is_empty()
    }

    /// `app` is the package whose own trace sections are wanted; without one, those of all apps are.
    pub(super) fn config(&self, offered: &[DataSource], app: Option<&str>) -> Result<TraceConfig> {
        let mut ftrace = BTreeSet::from(TASK_EVENTS);
        let mut atrace: BTreeSet<_> = self.atrace_categories().collect();
        let mut sources = BTreeSet::new();
        ftrace.extend(self.words().filter(|word| word.contains('/')));
        for parts in self.words().filter_map(preset) {
            ftrace.extend(parts.ftrace);
            atrace.extend(parts.atrace);
            sources.extend(parts.sources.iter().copied());
        }
        if self.has("gpu") {
            let stages: Vec<_> = offered.iter().filter(|it| it.is_kind(RENDER_STAGES)).map(|it| &*it.name).collect();
            sources.extend(if stages.is_empty() { vec![RENDER_STAGES] } else { stages });
        }

        let mut config = TextWriter::default();
        config.buffer(self.buffer_kb).buffer(4096);
        config.source(FTRACE_SOURCE, EVENT_BUFFER, |source| {
            source.message("ftrace_config", |events| {
                events.strings("ftrace_events", &ftrace).strings("atrace_categories", &atrace);
                events.strings("atrace_apps", app.or((!atrace.is_empty()).then_some("*")))
            })
        });
        config.source("linux.process_stats", NAME_BUFFER, |source| {
            source.message("process_stats_config", |stats| {
                stats.value("scan_all_processes_on_start", true).value("record_thread_names", true);
                if self.has("memory") { stats.value("proc_stats_poll_ms", 1000) } else { stats }
            })
        });
        if self.has("memory") {
            config.source("linux.sys_stats", EVENT_BUFFER, |source| {
                source.message("sys_stats_config", |stats| stats.value("meminfo_period_ms", 500))
            });
        }
        for name in sources {
            config.source(name, EVENT_BUFFER, |source| source);
        }
        if self.needs_device() {
            self.write_gpu_counters(&mut config, offered)?;
        }
        // Emptying the buffers into the file as the trace runs keeps its beginning, however long it gets.
        config.value("write_into_file", true).value("file_write_period_ms", 2000);
        config.value("max_file_size_bytes", LARGEST_FILE_BYTES).value("flush_period_ms", 5000);
        Ok(TraceConfig::Text(config.text))
    }

    /// The words that are neither presets nor ftrace events.
    pub(super) fn atrace_categories(&self) -> impl Iterator<Item = &str> {
        self.words().filter(|word| !word.contains('/') && preset(word).is_none())
    }

    fn write_gpu_counters(&self, config: &mut TextWriter, offered: &[DataSource]) -> Result<()> {
        let sources: Vec<_> = offered.iter().filter(|source| source.is_kind(GPU_COUNTERS)).collect();
        let exists = |wanted: &str| sources.iter().flat_map(|it| &it.gpu_counters).any(|counter| counter.is(wanted));
        if let Some(missing) = self.gpu_counters.iter().find(|wanted| !exists(wanted)) {
            return Err(Error::Failed(format!("the device has no GPU counter {missing}; --list shows those it has")));
        }
        if sources.is_empty() {
            // Asking for it anyway gets the user the same warning as any other missing source.
            config.source(GPU_COUNTERS, EVENT_BUFFER, |source| source);
        }
        for source in sources {
            let has_suggestions = source.gpu_counters.iter().any(|counter| counter.suggested);
            let is_wanted = |counter: &&GpuCounter| match &*self.gpu_counters {
                [] => counter.suggested || !has_suggestions,
                wanted => wanted.iter().any(|wanted| counter.is(wanted)),
            };
            let ids: Vec<_> = source.gpu_counters.iter().filter(is_wanted).map(|counter| counter.id).collect();
            if !ids.is_empty() || self.gpu_counters.is_empty() {
                config.source(&source.name, EVENT_BUFFER, |options| {
                    options.message("gpu_counter_config", |counters| {
                        counters.value("counter_period_ns", source.nearest_period_ns(GPU_COUNTER_PERIOD_NS));
                        ids.iter().fold(counters, |counters, id| counters.value("counter_ids", id))
                    })
                });
            }
        }
        Ok(())
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let defaults = DEFAULT_CATEGORIES.into_iter().filter(|_| self.categories.is_empty());
        self.categories.iter().map(String::as_str).chain(defaults)
    }

    fn has(&self, preset: &str) -> bool {
        self.words().any(|word| word == preset)
    }
}
