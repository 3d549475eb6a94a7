//! The standard feature sections: facts about the machine, event names and build ids.

use std::time::{Duration, SystemTime};

use proftrace_model::{Arch, BuildId, Clock, Nanos, Recording};

use super::abi::{feature, misc};
use super::file::PerfFile;
use super::records::HEADER_BYTES;
use crate::bytes::{Cursor, until_nul};

/// A length and that many bytes, with any padding after a NUL.
pub fn string(fields: &mut Cursor<'_>) -> Option<String> {
    let length = fields.u32()?;
    Some(String::from_utf8_lossy(until_nul(fields.take(length)?)).into_owned())
}

/// A feature that is one string.
pub fn text(file: &PerfFile<'_>, id: u32) -> Option<String> {
    string(&mut file.feature(id)?)
}

pub fn arch(file: &PerfFile<'_>) -> Option<Arch> {
    Arch::from_machine(&text(file, feature::ARCH)?)
}

/// For a file that lost its features: each tool asks for all of an architecture's registers, and their sets differ.
pub fn arch_of_registers(file: &PerfFile<'_>) -> Option<Arch> {
    file.events.list.iter().find_map(|event| match event.attr.sample_regs_user {
        0xff_0fff => Some(Arch::X86_64),
        0x1_ffff_ffff | 0x4001_ffff_ffff => Some(Arch::Aarch64),
        _ => None,
    })
}

/// The recorder's own arguments. hiperf writes one string where the others write a list.
pub fn command_line(file: &PerfFile<'_>) -> Vec<String> {
    let list = || {
        let mut fields = file.feature(feature::CMDLINE)?;
        (0..fields.u32()?).map(|_| string(&mut fields)).collect::<Option<Vec<_>>>()
    };
    list().unwrap_or_else(|| text(file, feature::CMDLINE).into_iter().collect())
}

/// The name of each event, in the order of the attributes.
pub fn event_names(file: &PerfFile<'_>) -> Option<Vec<String>> {
    let mut fields = file.feature(feature::EVENT_DESC)?;
    let (count, attr_size) = (fields.u32()?, fields.u32()?);
    let mut next = || {
        fields.take(attr_size)?;
        let (id_count, name) = (fields.u32()?, string(&mut fields)?);
        fields.take_array(id_count.into(), 8).and(Some(name))
    };
    (0..count).map(|_| next()).collect()
}

/// The paths that have a build id.
pub fn build_ids(file: &PerfFile<'_>) -> Vec<(String, BuildId)> {
    let Some(mut entries) = file.feature(feature::BUILD_ID) else { return Vec::new() };
    let next = || {
        let (_kind, misc, size) = (entries.u32()?, entries.u16()?, entries.u16()?);
        let mut fields = entries.split(usize::from(size).checked_sub(HEADER_BYTES)?)?;
        let (_pid, id) = (fields.i32()?, fields.take(24)?);
        let length = if misc & misc::BUILD_ID_SIZE != 0 { id[20].min(20) } else { 20 };
        let path = String::from_utf8_lossy(until_nul(fields.rest())).into_owned();
        Some(BuildId::new(&id[..length.into()]).map(|id| (path, id)))
    };
    std::iter::from_fn(next).flatten().collect()
}

/// The calendar time and the recording's clock at one moment.
fn clock_readings(file: &PerfFile<'_>) -> Option<(Nanos, Nanos)> {
    let mut fields = file.feature(feature::CLOCK_DATA)?;
    let _version_and_clock = fields.u64()?;
    Some((fields.u64()? as Nanos, fields.u64()? as Nanos))
}

/// The calendar time of a moment in the recording, if the file ties its clock to the calendar.
pub fn calendar_time(recording: &Recording, time: Nanos) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(recording.clocks.to_realtime(time)?.try_into().ok()?))
}

/// Whether this machine has the host name and kernel that the file names.
pub fn recorded_here(file: &PerfFile<'_>) -> bool {
    [(feature::HOSTNAME, "hostname"), (feature::OSRELEASE, "osrelease")].iter().all(|&(id, setting)| {
        let here = std::fs::read_to_string(format!("/proc/sys/kernel/{setting}"));
        here.is_ok_and(|here| text(file, id).is_some_and(|there| there == here.trim_end()))
    })
}

pub fn describe(file: &PerfFile<'_>, recording: &mut Recording) {
    recording.describe("command", command_line(file).join(" "));
    let strings = [
        ("recorder", feature::VERSION),
        ("recorded", feature::HIPERF_RECORD_TIME),
        ("workload", feature::HIPERF_WORKLOAD),
        ("host", feature::HOSTNAME),
        ("kernel", feature::OSRELEASE),
        ("architecture", feature::ARCH),
        ("processor", feature::CPUDESC),
    ];
    for (key, id) in strings {
        recording.describe(key, text(file, id).unwrap_or_default().trim());
    }
    if let Some(online) = file.feature(feature::NRCPUS).and_then(|mut counts| counts.u32().and(counts.u32())) {
        recording.describe("cpus", online.to_string());
    }
    recording.clocks.primary = file.events.list.first().map_or(Clock::Unknown, |event| event.attr.clock());
    if let Some((realtime, primary)) = clock_readings(file) {
        recording.clocks.sync(Clock::Realtime, realtime, primary);
    }
    for id in file.features.keys().filter(|&&id| !feature::is_known(id)) {
        recording.problems.note("unknown_sections", 1, || {
            format!("feature section {id} is from a newer or another recorder and was stepped over; samples are not affected")
        });
    }
}
