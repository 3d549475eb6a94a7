//! All counters of a recording, and their records merged in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use proftrace_formats::perf::abi::{flag, record};
use proftrace_formats::perf::{Attr, EventDescription, Events, Record, SampleRecord};
use proftrace_model::{Nanos, Problems};

use super::counter::Counter;
use super::error::{Error, Result, Scope, explain_refusal};
use super::events::Event;
use super::plan::Plan;
use super::ring::Ring;
use super::settings::Target;
use super::{host, procfs};

#[derive(Default)]
pub struct Session {
    /// As the kernel has them.
    pub events: Events,
    counters: Vec<Counter>,
    /// The process and number of each running thread that was attached to.
    pub threads: Vec<(u32, u32)>,
    rings: Vec<Ring>,
    /// The counters that can still produce records.
    live: Vec<libc::pollfd>,
}

pub struct Loss {
    pub cpu: u32,
    /// One of the CPU's counters.
    pub id: u64,
    pub count: u64,
    pub may_be_overflow: bool,
}

/// A thread to watch, and whether to follow what it starts.
type Watch = (Scope, bool);

impl Session {
    /// Opens the counters, disabled. For a command they sit on the calling thread, which must then launch it: the
    /// child inherits them, and they switch on when it executes the program.
    pub fn open(
        plan: &mut Plan<'_>,
        events: &[Event],
        target: &Target,
        cpus: &[u32],
        problems: &mut Problems,
    ) -> Result<Self> {
        let watches = watches(target)?;
        host::allow_open_files(watches.len() * cpus.len() * events.len());
        loop {
            let mut found = Problems::default();
            if let Some(session) = Self::try_open(plan, events, &watches, cpus, &mut found)? {
                problems.merge(found);
                let running = |watch: &Watch| {
                    if let Scope::Thread(tid) = watch.0 { Some((procfs::process_of(tid)?, tid)) } else { None }
                };
                return Ok(Self { threads: watches.iter().filter_map(running).collect(), ..session });
            }
            // Other recordings of the same user share the allowance, so only trying tells what is left.
            if !plan.shrink_buffers() {
                return Err(Error::Refused(
                    "the kernel refused memory for the sample buffers; ask for less with --mmap-pages, or raise `ulimit -l` or kernel.perf_event_mlock_kb".to_owned(),
                ));
            }
        }
    }

    /// Returns `None` if the buffers are too large.
    fn try_open(
        plan: &Plan<'_>,
        events: &[Event],
        watches: &[Watch],
        cpus: &[u32],
        problems: &mut Problems,
    ) -> Result<Option<Self>> {
        let mut session = Self::default();
        let mut tracked_cpus = Vec::new();
        for event in events {
            let cpus: Vec<u32> =
                cpus.iter().copied().filter(|cpu| event.cpus.as_ref().is_none_or(|own| own.contains(cpu))).collect();
            let mut attr = plan.attr(event, cpus.iter().any(|cpu| !tracked_cpus.contains(cpu)));
            let watches = if event.is_outside { &[(Scope::Everything, false)] } else { watches };
            let counters = match open_everywhere(&mut attr, event, watches, &cpus) {
                Ok(counters) => counters,
                Err(refusal) if event.by_pattern && events.len() > 1 && !session.counters.is_empty() => {
                    problems.warn("skipped_events", 1, || refusal.to_string());
                    continue;
                }
                Err(refusal) => return Err(refusal),
            };
            tracked_cpus.extend(cpus);
            let lost_kernel = attr.has(flag::EXCLUDE_KERNEL) && event.exclusions & flag::EXCLUDE_KERNEL == 0;
            problems.note("kernel_not_sampled", lost_kernel.into(), || {
                "time spent in the kernel is left out; record as root or with kernel.perf_event_paranoid=1 to include it".to_owned()
            });
            let name = event.name.clone() + if lost_kernel { ":u" } else { "" };
            session.events.push(EventDescription {
                attr,
                name,
                ids: counters.iter().map(|counter| counter.id).collect(),
            });
            for counter in counters {
                match session.rings.iter().find(|ring| ring.cpu == counter.cpu) {
                    Some(ring) => counter.share_buffer_of(ring.owner)?,
                    None => match Ring::map(&counter, plan.buffer_pages) {
                        Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                            return Ok(None);
                        }
                        ring => session.rings.push(ring?),
                    },
                }
                if event.is_outside {
                    counter.set_enabled(true)?;
                } else {
                    session.live.push(libc::pollfd { fd: counter.descriptor(), events: libc::POLLIN, revents: 0 });
                }
                session.counters.push(counter);
            }
        }
        Ok(Some(session))
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.counters.iter().try_for_each(|counter| counter.set_enabled(enabled))
    }

    /// What the kernel has counted as lost on each CPU.
    pub fn losses(&self) -> impl Iterator<Item = Loss> {
        self.rings.iter().filter_map(|ring| {
            let counters = self.counters.iter().filter(|counter| counter.cpu == ring.cpu);
            let id = counters.clone().next()?.id;
            Some(Loss {
                cpu: ring.cpu,
                id,
                count: counters.filter_map(Counter::lost).sum(),
                may_be_overflow: ring.may_have_filled,
            })
        })
    }

    /// Whether every watched thread has exited, with all that it started.
    pub fn has_ended(&self) -> bool {
        self.live.is_empty()
    }

    /// Sleeps until a buffer fills up, `wake` is readable, or the time is over.
    pub fn wait(&mut self, wake: RawFd, timeout: Duration) {
        self.live.push(libc::pollfd { fd: wake, events: libc::POLLIN, revents: 0 });
        // SAFETY: the pointer and length are those of a live vector. An interrupted call only ends the sleep early.
        unsafe {
            libc::poll(
                self.live.as_mut_ptr(),
                self.live.len() as libc::nfds_t,
                timeout.as_micros().div_ceil(1000) as i32,
            )
        };
        self.live.pop();
        self.live.retain(|counter| counter.revents & libc::POLLHUP == 0);
    }

    /// Hands over the records up to `until`, which must have passed before the call. Then any mapping that a sample
    /// needs is already in some buffer, and comes first.
    pub fn drain(
        &mut self,
        until: Nanos,
        mut visit: impl FnMut(&Events, &Record<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.rings.iter_mut().for_each(Ring::refresh);
        let events = &self.events;
        let next = |ring: &Ring, index: usize| Some(Reverse((time_of(events, &ring.peek()?), index)));
        let mut oldest: BinaryHeap<_> =
            self.rings.iter().zip(0..).filter_map(|(ring, index)| next(ring, index)).collect();
        while let Some(Reverse((_, index))) = oldest.pop().filter(|Reverse((time, _))| *time <= until) {
            let ring = &mut self.rings[index];
            ring.peek().map(|record| visit(events, &record)).transpose()?;
            ring.advance();
            oldest.extend(next(ring, index));
        }
        Ok(())
    }
}

fn time_of(events: &Events, record: &Record<'_>) -> Nanos {
    let time = match record.kind {
        record::SAMPLE => events
            .of_sample(record)
            .and_then(|event| SampleRecord::parse(record, &events.list[event].attr))
            .map(|sample| sample.time),
        _ => events.trailer(record).and_then(|trailer| trailer.time),
    };
    time.unwrap_or(0) as Nanos
}

fn watches(target: &Target) -> Result<Vec<Watch>> {
    let Target::Running { processes, threads } = target else {
        return Ok(vec![if *target == Target::Command { (Scope::Own, true) } else { (Scope::Everything, false) }]);
    };
    let mut follows = std::collections::BTreeMap::new();
    for (ids, kind) in [(threads, "thread"), (processes, "process")] {
        for &id in ids {
            let process = procfs::process_of(id).ok_or_else(|| Error::Refused(format!("there is no {kind} {id}")))?;
            let whole = kind == "process";
            follows.extend(if whole { procfs::threads(process) } else { vec![id] }.into_iter().map(|tid| (tid, whole)));
        }
    }
    Ok(follows.into_iter().map(|(tid, follow)| (Scope::Thread(tid), follow)).collect())
}

/// Opens one event for every thread and CPU, giving up what this kernel or this user cannot have.
fn open_everywhere(attr: &mut Attr, event: &Event, watches: &[Watch], cpus: &[u32]) -> Result<Vec<Counter>> {
    let mut counters = Vec::new();
    for (&(scope, follow), &cpu) in watches.iter().flat_map(|watch| cpus.iter().map(move |cpu| (watch, cpu))) {
        attr.flags = attr.flags & !flag::INHERIT | if follow { flag::INHERIT } else { 0 };
        loop {
            let cause = match Counter::open(attr, scope, cpu) {
                Ok(counter) => break counters.push(counter),
                Err(cause) => cause,
            };
            let can_change = counters.is_empty();
            match cause.raw_os_error().unwrap_or(0) {
                // The thread ended since it was listed.
                libc::ESRCH => break,
                libc::EINVAL if can_change && attr.read_format != 0 => attr.read_format = 0,
                libc::EINVAL if can_change && attr.has(flag::BUILD_ID) => attr.flags &= !flag::BUILD_ID,
                libc::EACCES if can_change && !attr.has(flag::EXCLUDE_KERNEL) && !event.needs_kernel() => {
                    attr.flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_CALLCHAIN_KERNEL | flag::EXCLUDE_HV;
                }
                _ => return Err(explain_refusal(&cause, &event.name, scope, event.needs_kernel())),
            }
        }
    }
    if counters.is_empty() {
        return Err(Error::Refused("the threads ended before recording could start".to_owned()));
    }
    Ok(counters)
}
