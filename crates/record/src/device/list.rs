//! Which devices are attached, and which one is meant.

use std::ffi::OsStr;
use std::time::Duration;

use super::{Bridge, Error, Result};

/// Long enough for the program to start its server.
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Device {
    pub bridge: Bridge,
    pub serial: String,
    /// In the bridge's own words, in lower case: `device` and `connected` are the ones that can record.
    pub state: String,
    /// The model or name, or empty.
    pub model: String,
}

impl Device {
    /// Every device that the bridge knows, in any state.
    pub fn list(bridge: Bridge) -> Result<Vec<Self>> {
        let arguments: &[&str] = match bridge {
            Bridge::Adb => &["devices", "-l"],
            Bridge::Hdc => &["list", "targets", "-v"],
        };
        let arguments: Vec<_> = arguments.iter().map(OsStr::new).collect();
        let output = bridge.run(&arguments, |elapsed| elapsed > LIST_TIMEOUT)?;
        if output.failed {
            return Err(Error::Failed(format!("{} cannot list devices: {}", bridge.program(), output.excerpt())));
        }
        Ok(match bridge {
            Bridge::Adb => parse_adb(&output.stdout),
            Bridge::Hdc => parse_hdc(&output.stdout),
        })
    }

    /// The device with that serial, or else the only one. It must be ready to record.
    pub fn choose(bridge: Bridge, serial: Option<&str>) -> Result<Self> {
        pick(bridge, &Self::list(bridge)?, serial).map_err(Error::NoDevice)
    }

    /// What to do before the device can record, if anything.
    pub fn advice(&self) -> Option<&'static str> {
        Some(match &*self.state {
            "device" | "connected" => return None,
            "unauthorized" | "authorizing" => "unlock it and accept the prompt that asks to allow debugging",
            "no permissions" => "give your user access to its USB port with a udev rule, and plug it in again",
            "offline" | "connecting" | "ready" => "plug it in again, or connect to it again",
            _ => "start its operating system",
        })
    }

    /// The bridges remember devices that have left, and hdc lists every serial port as `ready`.
    fn is_present(&self) -> bool {
        !matches!(&*self.state, "offline" | "ready")
    }
}

fn pick(bridge: Bridge, devices: &[Device], serial: Option<&str>) -> Result<Device, String> {
    let any_present = devices.iter().any(Device::is_present);
    let is_meant = |device: &&Device| serial.map_or(device.is_present() || !any_present, |it| it == device.serial);
    let all = devices.iter().map(|device| format!("{} ({})", device.serial, device.state)).collect::<Vec<_>>();
    let (program, all) = (bridge.program(), all.join(", "));
    match (&*devices.iter().filter(is_meant).collect::<Vec<_>>(), serial) {
        ([device], _) => match device.advice() {
            None => Ok((*device).clone()),
            Some(advice) => Err(format!("device {} is not ready ({}); {advice}", device.serial, device.state)),
        },
        ([], Some(serial)) if !devices.is_empty() => {
            Err(format!("{program} sees no device {serial}; set -s or ANDROID_SERIAL to one of: {all}"))
        }
        ([], _) => Err(format!("{program} sees no device; plug one in and turn on USB debugging in its settings")),
        _ => Err(format!("{program} sees several devices; choose one with -s or ANDROID_SERIAL: {all}")),
    }
}

/// Lines like `R58M12  device usb:1-2 product:a52 model:SM_A525F`, below a heading.
fn parse_adb(text: &str) -> Vec<Device> {
    let rows = text.lines().skip_while(|line| !line.starts_with("List of devices")).skip(1);
    let parse = |line: &str| {
        let (serial, rest) = line.split_once(char::is_whitespace).filter(|_| !line.starts_with('*'))?;
        let state = if rest.contains("no permissions") { "no permissions" } else { rest.split_whitespace().next()? };
        let model = rest.split_whitespace().find_map(|word| word.strip_prefix("model:")).unwrap_or_default();
        Some(Device { bridge: Bridge::Adb, serial: serial.into(), state: state.into(), model: model.replace('_', " ") })
    };
    rows.filter_map(parse).collect()
}

/// Lines of key, link, state and name, between tabs.
fn parse_hdc(text: &str) -> Vec<Device> {
    let parse = |line: &str| {
        let mut columns = line.split('\t').map(str::trim).filter(|column| !column.is_empty());
        let (serial, state) = (columns.next()?.to_owned(), columns.nth(1)?.to_lowercase());
        Some(Device { bridge: Bridge::Hdc, serial, state, model: columns.next().unwrap_or_default().to_owned() })
    };
    text.lines().filter_map(parse).collect()
}
