//! A recorder that runs detached on the device, from its start to its file on this computer.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::error::excerpt;
use super::fetch::{self, Destination};
use super::link::{join, quote};
use super::session::{Id, Session};
use super::{Error, Event, Link, Result, Saved};

/// Each look at the recorder starts a few processes on the device, which show in the recording.
const SLOW_POLL: Duration = Duration::from_secs(1);
const FAST_POLL: Duration = Duration::from_millis(50);
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a recorder that nobody waits for gets to write its file.
const SHUT_DOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// The status of a recorder that was stopped before it had anything to record.
const ENDED_BY_SIGTERM: u32 = 128 + 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum StopSignal {
    /// Sent once: a second one could kill the recorder while it writes.
    Terminate,
    /// Sent until the recorder ends: a background process ignores it whenever it has no handler.
    Interrupt,
}

pub(super) struct Recorder<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// One of its words must hold the session's id, by which its process is told from one that got its number later.
    pub command: Vec<String>,
    pub input: &'a [u8],
    pub output: &'a str,
    pub signal: StopSignal,
    /// When it is expected to end by itself.
    pub duration: Option<Duration>,
    /// Tells from what it has printed whether it is recording.
    pub is_ready: &'a dyn Fn(&str) -> Result<bool>,
}

impl Recorder<'_> {
    /// Records and fetches the file. `when_ready` runs once recording has begun; if it fails, recording stops.
    pub fn run(
        &self,
        session: &Session<'_>,
        destination: Destination,
        when_ready: impl FnOnce() -> Result<()>,
    ) -> Result<Saved> {
        let link = session.link;
        let job = Job { link, id: session.id, output: self.output, signal: self.signal };
        if !self.input.is_empty() {
            link.push(self.input, &format!("{}/input", session.id.folder()))?;
        }
        session.unless_cancelled()?;
        session.update(|record| record.recorder = Some((self.output.to_owned(), self.signal)))?;
        let left_behind = |cause, is_finished| Error::LeftOnDevice {
            cause: Box::new(cause),
            path: self.output.to_owned(),
            fetch_command: fetch::command(link.device, self.output),
            is_finished,
        };
        let (end, accompaniment) = self.supervise(&job, when_ready).map_err(|cause| match cause {
            Error::LinkLost { .. } | Error::Abandoned => left_behind(cause, false),
            other => other,
        })?;
        let status = end.status.map_or("it was killed, or the device restarted".into(), |it| format!("status {it}"));
        if end.bytes == 0 && end.status == Some(ENDED_BY_SIGTERM) && link.controls.is_stopped() {
            return Err(Error::Cancelled);
        }
        if end.bytes == 0 {
            return Err(Error::Failed(format!("{} recorded nothing ({status}): {}", self.name, excerpt(&end.log))));
        }
        if end.status != Some(0) {
            let log = excerpt(&end.log);
            link.warn(format!("{} did not end cleanly ({status}), so the recording may be cut: {log}", self.name));
        }
        let saved = destination.fetch(link, self.output, end.bytes).map_err(|cause| left_behind(cause, true))?;
        if let Err(error) = accompaniment {
            link.note(format!("What was recorded until then is in {}.", saved.path.display()));
            return Err(error);
        }
        Ok(saved)
    }

    /// Returns how the recorder ended, and how `when_ready` did.
    fn supervise(&self, job: &Job<'_>, when_ready: impl FnOnce() -> Result<()>) -> Result<(State, Result<()>)> {
        let (link, controls) = (job.link, job.link.controls);
        job.start(&self.command)?;
        let mut state = self.await_readiness(job)?;
        let began = Instant::now();
        if state.is_running {
            link.emit(Event::Started);
        }
        let accompaniment = if state.is_running && !controls.is_stopped() { when_ready() } else { Ok(()) };
        while state.is_running && accompaniment.is_ok() && !controls.is_stopped() {
            link.emit(Event::Recording { elapsed: began.elapsed(), bytes: state.bytes });
            let remaining = self.duration.map_or(SLOW_POLL, |duration| duration.saturating_sub(began.elapsed()));
            controls.sleep(remaining.clamp(FAST_POLL, SLOW_POLL), || controls.is_stopped());
            state = job.state()?;
        }
        if state.is_running {
            link.emit(Event::Stopping);
            state = job.stop(|| controls.is_abandoned())?;
        }
        if state.is_running { Err(Error::Abandoned) } else { Ok((state, accompaniment)) }
    }

    /// A stop does not end this wait, because a recorder that is signalled too early dies without a file.
    fn await_readiness(&self, job: &Job<'_>) -> Result<State> {
        let began = Instant::now();
        loop {
            let state = job.state()?;
            if !state.is_running || (self.is_ready)(&state.log)? || job.link.controls.is_abandoned() {
                return Ok(state);
            }
            if began.elapsed() > START_TIMEOUT {
                job.link.warn(format!("{} has not confirmed that it is recording; going on", self.name));
                return Ok(state);
            }
            std::thread::sleep(FAST_POLL);
        }
    }
}

/// The processes and files of one capture's recorder.
pub(super) struct Job<'a> {
    pub link: &'a Link<'a>,
    pub id: Id,
    pub output: &'a str,
    pub signal: StopSignal,
}

struct State {
    is_running: bool,
    /// `None` while it runs, and if it vanished together with the shell that watched it.
    status: Option<u32>,
    bytes: u64,
    log: String,
}

impl Job<'_> {
    fn start(&self, command: &[String]) -> Result<()> {
        let folder = self.id.folder();
        let recorder = format!("sh -c 'echo $$ >{folder}/recorder; exec \"$@\"' sh {}", join(command));
        // SELinux lets perfetto use the shell's pipes, but not its files.
        let watcher = format!(
            "echo $$ >{folder}/watcher; {{ cat {folder}/input | {recorder}; echo $? >{folder}/exit; }} 2>&1 \
             | cat >{folder}/log; mv {folder}/exit {folder}/status"
        );
        // Creating `once` fails when the script is repeated after a dropped link.
        let script = format!(
            "if mkdir {folder}/once 2>/dev/null; then : >>{folder}/input; \
             setsid sh -c {} </dev/null >/dev/null 2>&1 & fi; n=0; \
             until [ -s {folder}/recorder ]; do [ $((n += 1)) -lt 1000 ] || exit 1; sleep 0.01; done",
            quote(&watcher)
        );
        self.link.must("start the recorder", &script).map(drop)
    }

    /// A shell condition: the process whose number is in that file exists and is ours. It leaves the number in `p`.
    fn is_alive(&self, file: &str) -> String {
        let (id, folder) = (self.id, self.id.folder());
        format!(
            "{{ read p <{folder}/{file} && case \"$(tr '\\0' ' ' </proc/$p/cmdline)\" in *{id}*) ;; *) false;; esac; }} \
             2>/dev/null"
        )
    }

    fn state(&self) -> Result<State> {
        let (folder, heartbeat, output) = (self.id.folder(), self.id.heartbeat(), quote(self.output));
        // The watcher writes the status before it ends, so it must be looked at first.
        let script = format!(
            "exec 2>/dev/null; {heartbeat}; s=gone; {} || {} && s=running; read s2 <{folder}/status && s=$s2; \
             echo $s $(stat -c %s {output}); tail -c 4000 {folder}/log",
            self.is_alive("watcher"),
            self.is_alive("recorder")
        );
        let text = self.link.shell(&script)?.text;
        let (head, log) = text.split_once('\n').unwrap_or((&text, ""));
        let (state, bytes) = head.split_once(' ').unwrap_or((head, ""));
        Ok(State {
            is_running: state == "running",
            status: state.parse().ok(),
            bytes: bytes.parse().unwrap_or(0),
            log: log.to_owned(),
        })
    }

    /// Signals the recorder and waits for its end, or until `give_up`.
    fn stop(&self, give_up: impl Fn() -> bool) -> Result<State> {
        let (folder, is_alive) = (self.id.folder(), self.is_alive("recorder"));
        let signal = match self.signal {
            StopSignal::Terminate => {
                format!("[ ! -e {folder}/told ] && {is_alive} && kill -TERM $p && : >{folder}/told")
            }
            StopSignal::Interrupt => format!("{is_alive} && kill -INT $p"),
        };
        let mut signalled: Option<Instant> = None;
        loop {
            if signalled.is_none_or(|time| time.elapsed() > 2 * SLOW_POLL) {
                self.link.shell(&signal)?;
                signalled = Some(Instant::now());
            }
            let state = self.state()?;
            if !state.is_running || give_up() {
                return Ok(state);
            }
            std::thread::sleep(FAST_POLL);
        }
    }

    /// Stops the recorder if it still runs, and removes its file if that is empty. Returns whether a file is left.
    pub fn shut_down(&self) -> Result<bool> {
        let began = Instant::now();
        let end = self.stop(|| began.elapsed() > SHUT_DOWN_TIMEOUT || self.link.controls.is_abandoned())?;
        if !end.is_running && end.bytes == 0 {
            self.link.shell(&format!("[ -s {0} ] || rm -f {0}", quote(self.output)))?;
        }
        Ok(end.is_running || end.bytes > 0)
    }
}
