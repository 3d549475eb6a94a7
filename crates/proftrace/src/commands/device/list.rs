use anyhow::{Result, bail, ensure};
use proftrace_record::device::{self, Bridge, Device, Error};
use proftrace_report::TextTable;

use super::capture::DeviceOptions;
use crate::output::{self, tell};

/// List the Android and OpenHarmony devices that are attached
#[derive(Debug, clap::Args)]
pub struct Devices {
    /// Also undo what killed or disconnected captures left on them, as the next capture would
    #[arg(long)]
    restore: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceOptions,
}

#[derive(serde::Serialize)]
struct Listing {
    devices: Vec<Device>,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let mut devices = attached()?;
        if let Some(serial) = self.device.serial() {
            let others: Vec<_> = devices.extract_if(.., |device| device.serial != serial).map(|it| it.serial).collect();
            let others =
                if others.is_empty() { String::new() } else { format!("; also attached: {}", others.join(", ")) };
            ensure!(!devices.is_empty(), "there is no device {serial}, which -s or ANDROID_SERIAL names{others}");
            if !others.is_empty() {
                tell(&format!("-s or ANDROID_SERIAL selects {serial}{others}"));
            }
        }
        if devices.is_empty() {
            tell("There is no device; plug one in and turn on USB debugging in its settings.");
        }
        for device in devices.iter().filter(|device| self.restore && device.advice().is_none()) {
            self.device.with_link_to(device, device::restore)?;
        }
        output::print(&Listing { devices }, self.json)
    }
}

/// Most people have only one of the two programs, so it takes both to fail.
fn attached() -> Result<Vec<Device>> {
    match [Bridge::Adb, Bridge::Hdc].map(Device::list) {
        [Ok(android), Ok(ohos)] => Ok([android, ohos].concat()),
        [Ok(devices), Err(error)] | [Err(error), Ok(devices)] => {
            if devices.is_empty() || !matches!(error, Error::NoBridge(_)) {
                tell(&format!("warning: {error}"));
            }
            Ok(devices)
        }
        [Err(adb), Err(hdc)] => bail!("{adb}. Also, {hdc}"),
    }
}

impl std::fmt::Display for Listing {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut table = TextTable::new(&["Serial", "Through", "State", "Model", ""]);
        for device in &self.devices {
            let advice = device.advice().unwrap_or_default();
            table
                .row([&device.serial, device.bridge.program(), &device.state, &device.model, advice].map(String::from));
        }
        if self.devices.is_empty() { Ok(()) } else { table.fmt(out) }
    }
}
