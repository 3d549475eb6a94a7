#[derive(Debug, clap::Subcommand)]
pub enum DeviceCommand {
    Devices,
}

impl DeviceCommand {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
