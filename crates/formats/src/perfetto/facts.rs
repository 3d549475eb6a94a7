//! What a trace says about itself: the machine, and the data that its recorder lost.

use std::collections::BTreeMap;

use proftrace_model::{Problems, Recording};

use super::message::{Field, each, field, pick};
use super::schema::{
    buffer_stats, flush_outcome, ftrace_cpu_stats, ftrace_phase, ftrace_stats, system_info, trace_stats, utsname,
};

const SHOWN_NAMES: usize = 8;

/// The most that Linux supports.
const MAX_CPUS: u32 = 8192;

/// A trace repeats its statistics as running totals, so only the first and the last count.
#[derive(Default)]
pub struct Facts<'a> {
    pub system_info: &'a [u8],
    pub trace_stats: &'a [u8],
    ftrace_start: &'a [u8],
    ftrace_end: &'a [u8],
}

impl<'a> Facts<'a> {
    pub fn add_ftrace_stats(&mut self, message: &'a [u8]) {
        match field(message, ftrace_stats::PHASE).uint32() {
            ftrace_phase::END => self.ftrace_end = message,
            ftrace_phase::START if !self.ftrace_start.is_empty() => {}
            _ => self.ftrace_start = message,
        }
    }

    pub fn finish(self, recording: &mut Recording) {
        use system_info::*;
        let [uname, fingerprint, soc, cpus, version] =
            pick(self.system_info, [UTSNAME, FINGERPRINT, SOC, CPUS, SERVICE_VERSION]);
        let [system, release, machine] =
            pick(uname.bytes(), [utsname::SYSTEM, utsname::RELEASE, utsname::MACHINE]).map(Field::text);
        recording.describe("kernel", format!("{system} {release}").trim());
        recording.describe("architecture", machine);
        recording.describe("android build", fingerprint.text());
        recording.describe("cpu", soc.text());
        recording.describe("cpus", cpus.get(|cpus| cpus.uint().to_string()).unwrap_or_default());
        recording.describe("recorder", version.text());
        recording.trace.cpu_count = cpus.uint32().min(MAX_CPUS);
        self.report_buffers(&mut recording.problems);
        self.report_ftrace(&mut recording.problems);
    }

    fn report_buffers(&self, problems: &mut Problems) {
        use buffer_stats::*;
        for (index, buffer) in each(self.trace_stats, trace_stats::BUFFERS).enumerate() {
            let [overwritten, discarded, writer_loss, unpatched, invalid] =
                pick(buffer, [CHUNKS_OVERWRITTEN, CHUNKS_DISCARDED, WRITER_LOSS, PATCHES_FAILED, ABI_VIOLATIONS])
                    .map(Field::uint);
            problems.warn("overwritten_chunks", overwritten, || {
                format!("buffer {index} wrapped around, so its earliest data is gone; raise its size_kb")
            });
            problems.warn("discarded_chunks", discarded, || {
                format!("buffer {index} filled up, so its latest data is missing; raise its size_kb")
            });
            problems.warn("writer_packet_losses", writer_loss, || {
                "a producer wrote faster than the tracing service read; raise its shm_size_kb or trace less".to_owned()
            });
            problems.warn("unusable_chunks", unpatched.saturating_add(invalid), || {
                format!("data in buffer {index} was incomplete and the service dropped it; raise its size_kb")
            });
        }
        let flush_failed = field(self.trace_stats, trace_stats::FINAL_FLUSH).uint32() == flush_outcome::FAILED;
        problems.warn("failed_flushes", flush_failed.into(), || {
            "a producer did not hand over its last data in time; raise flush_timeout_ms".to_owned()
        });
    }

    fn report_ftrace(&self, problems: &mut Problems) {
        let before = losses_by_cpu(self.ftrace_start);
        // Without the first statistics, the last ones may count what was lost before this trace began.
        for (cpu, after) in losses_by_cpu(self.ftrace_end) {
            problems.warn("lost_events", before.get(&cpu).map_or(0, |&before| after.saturating_sub(before)), || {
                "the kernel's buffer overflowed; raise buffer_size_kb or lower drain_period_ms in ftrace_config"
                    .to_owned()
            });
        }
        for (number, kind, cause) in [
            (ftrace_stats::UNKNOWN_EVENTS, "unknown_ftrace_events", "the device's kernel does not have"),
            (ftrace_stats::FAILED_EVENTS, "failed_ftrace_events", "the recorder was not allowed to enable"),
        ] {
            let names: Vec<_> = each(self.ftrace_start, number).map(String::from_utf8_lossy).collect();
            problems.warn(kind, names.len() as u64, || {
                let more = if names.len() > SHOWN_NAMES { " and more" } else { "" };
                format!(
                    "the config asked for events that {cause}: {}{more}; check their names",
                    names[..names.len().min(SHOWN_NAMES)].join(", ")
                )
            });
        }
        let atrace = field(self.ftrace_start, ftrace_stats::ATRACE_ERRORS).text();
        problems.warn("atrace_errors", u64::from(!atrace.trim().is_empty()), || {
            format!("atrace said \"{}\"; check the config's atrace_categories", atrace.trim().replace('\n', "; "))
        });
    }
}

fn losses_by_cpu(stats: &[u8]) -> BTreeMap<u64, u64> {
    use ftrace_cpu_stats::*;
    let read = |message| {
        let [cpu, overrun, commit_overrun, dropped] =
            pick(message, [CPU, OVERRUN, COMMIT_OVERRUN, DROPPED]).map(Field::uint);
        (cpu, overrun.saturating_add(commit_overrun).saturating_add(dropped))
    };
    each(stats, ftrace_stats::CPUS).map(read).collect()
}
