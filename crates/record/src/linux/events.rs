//! From event names, as perf spells them, to what the kernel calls them.

use std::fs;

use proftrace_formats::perf::abi::{event_type, flag};
use proftrace_formats::perf::{Attr, OUTSIDE_WAKING_EVENT, generic_events};

use super::counter::Counter;
use super::error::{Error, Result, Scope};
use super::host;
use super::settings::Target;
use super::tracefs::{Tracefs, Tracepoint};

const DEFAULT_EVENT: &str = "cpu-clock";
/// They give the stack of each wait, and who ended it.
const WALL_TRACEPOINTS: [&str; 2] = ["sched:sched_switch", WAKING_TRACEPOINT];
pub const WAKING_TRACEPOINT: &str = "sched:sched_waking";
const ALIASES: [(&str, &str); 5] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];
const CORE_TYPES: [&str; 2] = ["cpu_core", "cpu_atom"];

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    pub kind: u32,
    pub config: u64,
    /// What `:u` or `:k` excludes.
    pub exclusions: u64,
    /// The only CPUs that have the event, on a machine with several types of core.
    pub cpus: Option<Vec<u32>>,
    pub tracepoint: Option<Tracepoint>,
    /// Whether a pattern chose it, so that the user did not ask for this very one.
    pub by_pattern: bool,
    /// Whether it is watched on the whole machine and without stacks, whatever the target.
    pub is_outside: bool,
}

impl Event {
    pub fn is_clock(&self) -> bool {
        self.kind == event_type::SOFTWARE && self.name.contains("-clock")
    }

    /// Whether it occurs only in kernel code, so that recording user code alone would give nothing.
    pub fn needs_kernel(&self) -> bool {
        let scheduling = ["context-switches", "cpu-migrations"].iter().any(|name| self.name.starts_with(name));
        self.tracepoint.is_some() || self.exclusions == flag::EXCLUDE_USER || scheduling
    }
}

/// The events for `--wall`: those named, and the scheduler's where this user may have them.
pub fn resolve_for_wall(names: &[String], target: &Target) -> Result<(Vec<Event>, Option<Tracefs>)> {
    let mut all = vec![DEFAULT_EVENT.to_owned()];
    all.extend(names.iter().cloned());
    let without_scheduler = resolve(&all)?;
    all.extend(WALL_TRACEPOINTS.map(str::to_owned));
    let in_kernel = Attr { kind: event_type::SOFTWARE, flags: flag::DISABLED, ..Attr::default() };
    let may_trace = |scope| Counter::open(&in_kernel, scope, 0).is_ok();
    let Some((mut events, tracefs)) = resolve(&all).ok().filter(|_| may_trace(Scope::Own)) else {
        return Ok(without_scheduler);
    };
    let waking = events
        .iter()
        .find(|event| event.name == WAKING_TRACEPOINT)
        .filter(|_| *target != Target::Everything && may_trace(Scope::Everything));
    events.extend(waking.map(|waking| Event {
        name: OUTSIDE_WAKING_EVENT.to_owned(),
        is_outside: true,
        ..waking.clone()
    }));
    Ok((events, tracefs))
}

/// Also returns tracefs, if a name needed it.
pub fn resolve(names: &[String]) -> Result<(Vec<Event>, Option<Tracefs>)> {
    let mut names: Vec<&str> = names.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    if names.is_empty() {
        names.push(DEFAULT_EVENT);
    }
    let (mut events, mut tracefs) = (Vec::<Event>::new(), None);
    for spelled in names {
        let (name, exclusions) = match spelled.rsplit_once(':') {
            Some((name, "u")) => (name, flag::EXCLUDE_KERNEL | flag::EXCLUDE_CALLCHAIN_KERNEL),
            Some((name, "k")) => (name, flag::EXCLUDE_USER),
            _ => (spelled, 0),
        };
        let found = match name.split_once(':') {
            Some((system, pattern)) if counter(system).is_none() => {
                let opened = tracefs.take().map_or_else(Tracefs::open, Ok)?;
                tracepoints(tracefs.insert(opened), system, pattern)
            }
            _ => counter(name).map(on_each_core_type).unwrap_or_default(),
        };
        if found.is_empty() {
            return Err(Error::Refused(format!(
                "there is no event named {spelled}; try cpu-clock, cycles, instructions, page-faults, context-switches, a raw event such as r1a8 or a tracepoint such as sched:sched_switch, with :u or :k for user or kernel code only"
            )));
        }
        for event in found {
            let event = Event { name: event.name + &spelled[name.len()..], exclusions, ..event };
            if events.iter().all(|earlier| earlier.name != event.name) {
                events.push(event);
            }
        }
    }
    Ok((events, tracefs))
}

fn counter(name: &str) -> Option<Event> {
    let name = ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
    let raw = || Some((name.to_owned(), event_type::RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?));
    let (name, kind, config) = generic_events().find(|event| event.0 == name).or_else(raw)?;
    Some(Event { name, kind, config, ..Event::default() })
}

/// On a hybrid CPU each type of core has its own counters, chosen by the upper half of the config.
fn on_each_core_type(event: Event) -> Vec<Event> {
    let on_core_type = |core_type: &str| {
        let folder = format!("/sys/bus/event_source/devices/{core_type}");
        let pmu: u64 = fs::read_to_string(format!("{folder}/type")).ok()?.trim().parse().ok()?;
        let cpus = Some(host::cpu_list(&format!("{folder}/cpus")).ok()?);
        Some(Event {
            name: format!("{core_type}/{}/", event.name),
            config: event.config | pmu << 32,
            cpus,
            ..event.clone()
        })
    };
    let is_generic_hardware = matches!(event.kind, event_type::HARDWARE | event_type::HW_CACHE);
    let split: Vec<_> = CORE_TYPES.into_iter().filter(|_| is_generic_hardware).filter_map(on_core_type).collect();
    if split.is_empty() { vec![event] } else { split }
}

fn tracepoints(tracefs: &Tracefs, system: &str, pattern: &str) -> Vec<Event> {
    let event = |tracepoint: Tracepoint| Event {
        name: format!("{}:{}", tracepoint.system, tracepoint.name),
        kind: event_type::TRACEPOINT,
        config: tracepoint.id,
        tracepoint: Some(tracepoint),
        by_pattern: system.contains('*') || pattern.contains('*'),
        ..Event::default()
    };
    tracefs.find(system, pattern).into_iter().map(event).collect()
}
