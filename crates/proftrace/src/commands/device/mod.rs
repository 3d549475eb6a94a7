//! The commands that work with a phone or a board.

mod android_profile;
mod android_trace;
mod capture;
mod list;
mod ohos;

use anyhow::Result;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub enum DeviceCommand {
    Devices(list::Devices),
    /// Record on an Android device, through adb
    #[command(subcommand)]
    Android(Android),
    /// Record on an OpenHarmony device, through hdc
    #[command(subcommand)]
    Ohos(Ohos),
}

#[derive(Debug, Subcommand)]
pub enum Android {
    Profile(android_profile::Profile),
    Trace(android_trace::Trace),
}

#[derive(Debug, Subcommand)]
pub enum Ohos {
    Record(ohos::Record),
}

impl DeviceCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Devices(command) => command.run(),
            Self::Android(Android::Profile(command)) => command.run(),
            Self::Android(Android::Trace(command)) => command.run(),
            Self::Ohos(Ohos::Record(command)) => command.run(),
        }
    }
}
