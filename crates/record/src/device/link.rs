//! Commands on one device, repeated when the link drops.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::Write;
use std::time::{Duration, Instant};

use super::bridge::Output;
use super::error::excerpt;
use super::{Controls, Device, Error, Event, Result};

/// Precedes the exit status. hdc gives none, and adb gives 0 for a command that a lost link cut short.
const STATUS_MARK: &str = "\nproftrace-status:";
/// The slowest commands launch an app, or add up a checksum.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// For a device that is probably gone.
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often one step is tried again, on a link that keeps dropping and coming back.
pub(super) const ATTEMPTS: usize = 4;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A device, with the controls and the observer of the capture that runs on it.
pub struct Link<'a> {
    /// How long to wait for the device to come back when the link drops.
    pub patience: Duration,
    pub(super) device: &'a Device,
    pub(super) controls: &'a Controls,
    observer: &'a dyn Fn(Event<'_>),
    /// Patience ran out, so the clean-up that follows must not wait again.
    given_up: Cell<bool>,
}

/// The end of a shell command.
pub(super) struct Reply {
    pub succeeded: bool,
    /// Standard output and standard error together, without the last newline.
    pub text: String,
}

impl<'a> Link<'a> {
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

    /// The observer is called on the thread that runs the capture.
    pub fn new(device: &'a Device, controls: &'a Controls, observer: &'a dyn Fn(Event<'_>)) -> Self {
        Self { patience: Self::DEFAULT_PATIENCE, device, controls, observer, given_up: Cell::new(false) }
    }

    pub(super) fn emit(&self, event: Event<'_>) {
        (self.observer)(event);
    }

    pub(super) fn note(&self, text: impl AsRef<str>) {
        self.emit(Event::Note(text.as_ref()));
    }

    pub(super) fn warn(&self, text: impl AsRef<str>) {
        self.emit(Event::Warning(text.as_ref()));
    }

    /// Runs a shell script. It may run more than once, so that must do no harm.
    pub(super) fn shell(&self, script: &str) -> Result<Reply> {
        let mut attempts = 1..=ATTEMPTS;
        loop {
            match self.try_shell(script, COMMAND_TIMEOUT)? {
                Ok(reply) => return Ok(reply),
                Err(detail) if attempts.next().is_some() => self.reconnect(detail)?,
                Err(detail) => return Err(self.give_up(detail)),
            }
        }
    }

    /// The output of a script, or `None` if it failed.
    pub(super) fn ask(&self, script: &str) -> Result<Option<String>> {
        self.shell(script).map(|reply| reply.succeeded.then_some(reply.text))
    }

    /// The output of a script that must succeed. The action completes "cannot ...".
    pub(super) fn must(&self, action: &str, script: &str) -> Result<String> {
        match self.shell(script)? {
            Reply { succeeded: true, text } => Ok(text),
            Reply { text, .. } => Err(Error::Failed(format!("cannot {action} on the device: {}", excerpt(&text)))),
        }
    }

    /// Writes a small file on the device.
    pub(super) fn push(&self, content: &[u8], remote: &str) -> Result<()> {
        let write = || tempfile::NamedTempFile::new().and_then(|mut file| file.write_all(content).map(|()| file));
        let local = write().map_err(Error::io("write a temporary file"))?.into_temp_path();
        let mut arguments: Vec<_> = self.device.bridge.push_command().iter().map(OsStr::new).collect();
        arguments.extend([local.as_os_str(), remote.as_ref()]);
        let mut detail = String::new();
        for _ in 0..ATTEMPTS {
            detail = self.bridge(&arguments, |elapsed| elapsed > COMMAND_TIMEOUT)?.excerpt();
            if self.ask(&format!("stat -c %s {}", quote(remote)))? == Some(content.len().to_string()) {
                return Ok(());
            }
        }
        Err(Error::Failed(format!("cannot write {remote} on the device: {detail}")))
    }

    /// Runs the bridge's program for this device.
    pub(super) fn bridge(&self, arguments: &[&OsStr], give_up: impl FnMut(Duration) -> bool) -> Result<Output> {
        let Device { bridge, serial, .. } = self.device;
        bridge.run(&[&[bridge.serial_flag().as_ref(), serial.as_ref()], arguments].concat(), give_up)
    }

    /// The inner error is what the bridge said instead of a reply.
    fn try_shell(&self, script: &str, timeout: Duration) -> Result<Result<Reply, String>> {
        let script = format!("( {script} ) 2>&1; s=$?; echo; echo {}$s", STATUS_MARK.trim());
        let output = self.bridge(&["shell".as_ref(), script.as_ref()], |elapsed| {
            elapsed > if self.is_out_of_patience() { SHORT_TIMEOUT } else { timeout }
        })?;
        let reply = output.stdout.rsplit_once(STATUS_MARK).and_then(|(text, status)| {
            let succeeded = status.lines().next()?.trim().parse::<u32>().ok()? == 0;
            Some(Reply { succeeded, text: text.strip_suffix('\n').unwrap_or(text).to_owned() })
        });
        Ok(reply.ok_or_else(|| output.excerpt()))
    }

    fn reconnect(&self, mut detail: String) -> Result<()> {
        let Device { bridge, serial, .. } = self.device;
        let lost = Instant::now();
        if !self.is_out_of_patience() {
            self.note(format!("The link to {serial} dropped; waiting up to {:?} for the device.", self.patience));
        }
        let is_on_network = serial.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        while lost.elapsed() < self.patience && !self.is_out_of_patience() {
            self.controls.sleep(RETRY_INTERVAL, || self.controls.is_abandoned());
            if is_on_network {
                bridge.run(&[bridge.connect_command().as_ref(), serial.as_ref()], |elapsed| elapsed > SHORT_TIMEOUT)?;
            }
            match self.try_shell(":", SHORT_TIMEOUT)? {
                Ok(_) => {
                    self.note("The device is back.");
                    return Ok(());
                }
                Err(latest) => detail = latest,
            }
        }
        Err(self.give_up(detail))
    }

    fn is_out_of_patience(&self) -> bool {
        self.given_up.get() || self.controls.is_abandoned()
    }

    fn give_up(&self, detail: String) -> Error {
        self.given_up.set(true);
        Error::LinkLost { serial: self.device.serial.clone(), detail }
    }
}

/// Makes any text one word for the device's shell.
pub(super) fn quote(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,@+".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// A command line in which each word stays one word.
pub(super) fn join(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
