//! Has simpleperf record what a Perfetto config asks of the `linux.perf` source.

use std::collections::BTreeSet;

use super::config::path;
use super::{COUNTERS, TraceConfig, app, processes};
use crate::device::fetch::Destination;
use crate::device::job::{Recorder, StopSignal};
use crate::device::session::Session;
use crate::device::settings::{self, Key};
use crate::device::{Error, Link, Result, Saved};

/// What Perfetto takes when a config states no rate.
const DEFAULT_FREQUENCY: &str = "10";
const WAITING: &str = "Waiting for";

enum Target {
    Flags(Vec<String>),
    /// The package of an app that has no process yet.
    FutureApp(String),
}

pub(super) fn record(session: &Session<'_>, config: &TraceConfig, destination: Destination) -> Result<Saved> {
    let link = session.link;
    let output = format!("{}.data", session.id.folder());
    let mut command = ["simpleperf", "record", "-o", &output, "-g"].map(String::from).to_vec();
    // A rate applies to the events that follow it.
    command.extend(match (config.values(path::PERIOD).pop(), config.values(path::FREQUENCY).pop()) {
        (Some(period), None) => ["-c".to_owned(), period],
        (_, frequency) => ["-f".to_owned(), frequency.unwrap_or_else(|| DEFAULT_FREQUENCY.to_owned())],
    });
    command.extend(["-e".to_owned(), events(config)?.join(",")]);
    let duration = config.duration();
    if let Some(duration) = duration {
        command.extend(["--duration".to_owned(), duration.as_secs_f64().to_string()]);
    }
    match target(link, config)? {
        Target::Flags(flags) => command.extend(flags),
        Target::FutureApp(package) => {
            link.note(format!("{package} is not running yet; start it now."));
            // simpleperf can wait for an app too, but cannot be stopped while it does.
            let wait =
                format!("echo {WAITING} \"$0\"; until pidof \"$0\" >/dev/null; do sleep 0.02; done; exec \"$@\"");
            command.splice(..0, ["sh".to_owned(), "-c".to_owned(), wait, package.clone()]);
            command.extend(["--app".to_owned(), package]);
        }
    }
    // simpleperf would clear this itself, and leave it so. If it cannot be set, simpleperf says whether that matters.
    match settings::change(session, &[(Key::property("security.perf_harden"), "0")]) {
        Ok(()) | Err(Error::Failed(_)) => {}
        Err(error) => return Err(error),
    }
    // It creates its file once it has found its target.
    let is_ready = |log: &str| Ok(log.contains(WAITING) || link.shell(&format!("[ -e {output} ]"))?.succeeded);
    let signal = StopSignal::Terminate;
    let recorder =
        Recorder { name: "simpleperf", command, input: &[], output: &output, signal, duration, is_ready: &is_ready };
    recorder.run(session, destination, || Ok(()))
}

fn events(config: &TraceConfig) -> Result<Vec<String>> {
    let unsupported = |event: &str| Error::Failed(format!("the config's event {event} needs Perfetto's own sampler"));
    if let Some(raw) = config.values(path::RAW_EVENT).first() {
        return Err(unsupported(raw));
    }
    let with_kernel = config.values(path::KERNEL_FRAMES).iter().any(|value| value == "true" || value == "1");
    let mut events: Vec<_> = config.values(path::TRACEPOINT).iter().map(|name| name.replace('/', ":")).collect();
    let mut counters = config.values(path::COUNTER);
    if events.is_empty() && counters.is_empty() {
        counters.push(COUNTERS[0].name.to_owned());
    }
    for value in counters {
        let known = COUNTERS.iter().find(|counter| counter.name == value || value.parse() == Ok(counter.number));
        let name = known.ok_or_else(|| unsupported(&value))?.simpleperf_name;
        events.push(if with_kernel { name.to_owned() } else { format!("{name}:u") });
    }
    Ok(events)
}

/// One app is profiled with its own rights, and is waited for. Other processes must be running, and within reach.
fn target(link: &Link<'_>, config: &TraceConfig) -> Result<Target> {
    let (names, mut pids) = (config.values(path::TARGET_NAME), config.values(path::TARGET_PID));
    if names.is_empty() && pids.is_empty() {
        return Ok(Target::Flags(vec!["-a".to_owned()]));
    }
    let (running, mut packages, mut absent) = (processes::list(link)?, BTreeSet::new(), Vec::new());
    for name in &names {
        let matching: Vec<_> = running.iter().filter(|process| process.matches(name)).collect();
        pids.extend(matching.iter().map(|process| process.pid.to_string()));
        packages.extend(matching.iter().map(|process| app::package_of(&process.name)));
        if matching.is_empty() {
            packages.insert(app::package_of(name));
            absent.push(&**name);
        }
    }
    let mut apps = Vec::new();
    for &package in &packages {
        apps.extend(app::apk_path(link, package)?.map(|_| package));
    }
    let is_root = link.ask("id -u")?.as_deref() == Some("0");
    match *apps {
        [package] if packages.len() == 1 => {
            if !is_root && let Some(refusal) = app::profiling_refusal(link, package)? {
                return Err(Error::Failed(refusal));
            }
            if !running.iter().any(|process| app::package_of(&process.name) == package) {
                return Ok(Target::FutureApp(package.to_owned()));
            }
            return Ok(Target::Flags(vec!["--app".to_owned(), package.to_owned()]));
        }
        [_, ..] if !is_root => {
            let cure = "profile them one by one, or run `adb root`";
            return Err(Error::Failed(format!("simpleperf can profile an app only on its own; {cure}")));
        }
        _ => {}
    }
    if !absent.is_empty() {
        let message =
            format!("no process named {} is running, and simpleperf cannot wait for one", absent.join(" or "));
        if pids.is_empty() {
            return Err(Error::Failed(message));
        }
        link.warn(message);
    }
    pids.sort();
    pids.dedup();
    Ok(Target::Flags(vec!["-p".to_owned(), pids.join(",")]))
}
