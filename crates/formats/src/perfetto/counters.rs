//! The statistics that a device polls: memory, CPU times, temperatures and power.

use proftrace_model::trace::{CPU_FREQUENCY, Counter, Owner, Track, TrackKind, Value};
use proftrace_model::{Nanos, Recording};
use rustc_hash::FxHashMap;

use super::message::{Field, each, each_uint, field, pick};
use super::names;
use super::schema::{battery, pair, power_rails, process_memory, process_stats, rail, rail_energy, sys_stats};
use super::threads::process_at;
use crate::protobuf::Fields;

/// The fields of `SysStats.CpuTimes` and `SysStats.DiskStat` from the second on.
const CPU_TIMES: [&str; 8] = ["user", "user_nice", "system_mode", "idle", "io_wait", "irq", "softirq", "steal"];
const DISK_TOTALS: [&str; 8] = [
    "read_sectors",
    "read_time_ms",
    "write_sectors",
    "write_time_ms",
    "discard_sectors",
    "discard_time_ms",
    "flush_count",
    "flush_time_ms",
];

pub fn count(recording: &mut Recording, owner: Owner, name: &str, unit: &str, time: Nanos, value: Value) {
    let [name, unit] = [name, unit].map(|text| recording.strings.intern(text));
    let track = recording.trace.tracks.intern(Track { unit, ..Track::new(owner, TrackKind::Counter, name) });
    recording.trace.counters.push(Counter { time, track, value });
}

fn kibibytes(number: u64) -> Value {
    Value::unsigned(number.saturating_mul(1024))
}

pub fn read_process_stats(message: &[u8], time: Nanos, recording: &mut Recording) {
    for message in each(message, process_stats::PROCESSES) {
        let owner = Owner::Process(process_at(&mut recording.tasks, field(message, process_memory::PID).pid(), time));
        for (number, value) in Fields::new(message) {
            let mut add = |name: &str, unit, value| count(recording, owner, name, unit, time, value);
            match number {
                process_memory::OOM_SCORE_ADJ => add("oom_score_adj", "", Value::Int(value.int())),
                process_memory::USER_NANOS => add("runtime.user", "ns", Value::unsigned(value.uint())),
                process_memory::KERNEL_NANOS => add("runtime.kernel", "ns", Value::unsigned(value.uint())),
                _ if let Some(name) = names::name("memory", number) => {
                    add(&["mem.", name].concat(), "bytes", kibibytes(value.uint()));
                }
                _ => {}
            }
        }
    }
}

pub fn read_sys_stats(message: &[u8], time: Nanos, recording: &mut Recording) {
    // The kernel's own events are exact, so polled frequencies take their track only when there are none.
    let frequency =
        if recording.trace.kernel.table("cpu_frequency").is_some() { "polled cpufreq" } else { CPU_FREQUENCY };
    let mut add = |owner, name: &str, unit, value| count(recording, owner, name, unit, time, value);
    for (cpu, kilohertz) in (0..).zip(each_uint(message, sys_stats::CPU_KHZ)).filter(|reading| reading.1 != 0) {
        add(Owner::Cpu(cpu), frequency, "", Value::unsigned(kilohertz));
    }
    for (gpu, megahertz) in (0..).zip(each_uint(message, sys_stats::GPU_MHZ)) {
        add(Owner::Gpu(gpu), "polled gpufreq", "MHz", Value::unsigned(megahertz));
    }
    for (number, value) in Fields::new(message) {
        let [key, reading] = pick(value.bytes(), [pair::KEY, pair::VALUE]);
        let numbered = |kind| match names::name(kind, key.uint32()) {
            Some(name) => format!("{kind}.{name}"),
            None => format!("{kind}.{}", key.uint()),
        };
        let (total, plain) = (Value::unsigned(value.uint()), Value::unsigned(reading.uint()));
        let rest = |names: [&'static str; 8]| {
            let named = move |(number, value): (u32, crate::protobuf::Value<'_>)| {
                Some((*names.get((number as usize).checked_sub(2)?)?, Value::unsigned(value.uint())))
            };
            value.fields().filter_map(named)
        };
        match number {
            sys_stats::MEMINFO => add(Owner::Global, &numbered("meminfo"), "bytes", kibibytes(reading.uint())),
            sys_stats::VMSTAT => add(Owner::Global, &numbered("vmstat"), "", plain),
            sys_stats::PRESSURE => add(Owner::Global, &numbered("pressure"), "ns", plain),
            sys_stats::DEVFREQ => add(Owner::Global, &format!("devfreq.{}", key.text()), "", plain),
            sys_stats::THERMAL => add(Owner::Global, &format!("thermal.{}", key.text()), "°C", plain),
            sys_stats::FORKS => add(Owner::Global, "forks", "", total),
            sys_stats::IRQS => add(Owner::Global, "irqs", "", total),
            sys_stats::SOFTIRQS => add(Owner::Global, "softirqs", "", total),
            sys_stats::CPU_TIMES => rest(CPU_TIMES)
                .for_each(|(name, value)| add(Owner::Cpu(key.uint32()), &format!("cpu_time.{name}"), "ns", value)),
            sys_stats::DISKS => rest(DISK_TOTALS)
                .for_each(|(name, value)| add(Owner::Global, &format!("disk.{}.{name}", key.text()), "", value)),
            _ => {}
        }
    }
}

pub fn read_battery(message: &[u8], time: Nanos, recording: &mut Recording) {
    let battery = field(message, battery::NAME).get(|name| format!("battery.{}", name.text()));
    for (number, value) in Fields::new(message) {
        let (name, unit) = match number {
            battery::CHARGE_UAH => ("charge", "µAh"),
            battery::PERCENT => ("capacity", "%"),
            battery::CURRENT_UA => ("current", "µA"),
            battery::AVERAGE_UA => ("average_current", "µA"),
            battery::ENERGY_UWH => ("energy", "µWh"),
            battery::VOLTAGE_UV => ("voltage", "µV"),
            _ => continue,
        };
        let value = if number == battery::PERCENT { Value::Float(value.float()) } else { Value::Int(value.int()) };
        let name = format!("{}.{name}", battery.as_deref().unwrap_or("battery"));
        count(recording, Owner::Global, &name, unit, time, value);
    }
}

/// The names of the power rails, by index.
#[derive(Default)]
pub struct Rails<'a>(FxHashMap<u64, Field<'a>>);

impl<'a> Rails<'a> {
    /// `to_time` converts milliseconds of the boot clock.
    pub fn read(
        &mut self,
        message: &'a [u8],
        time: Nanos,
        mut to_time: impl FnMut(u64) -> Option<Nanos>,
        recording: &mut Recording,
    ) {
        for descriptor in each(message, power_rails::DESCRIPTORS) {
            let [index, name] = pick(descriptor, [rail::INDEX, rail::NAME]);
            self.0.insert(index.uint(), name);
        }
        for reading in each(message, power_rails::ENERGY) {
            let [index, millis, energy] =
                pick(reading, [rail_energy::INDEX, rail_energy::TIME_MS, rail_energy::ENERGY_UWS]);
            let rail = self.0.get(&index.uint()).map_or_else(|| index.uint().to_string().into(), |name| name.text());
            let time = millis.get(Field::uint).and_then(&mut to_time).unwrap_or(time);
            count(recording, Owner::Global, &format!("power.{rail}"), "µJ", time, Value::unsigned(energy.uint()));
        }
    }
}
