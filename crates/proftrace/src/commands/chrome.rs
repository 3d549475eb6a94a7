#[derive(Debug, clap::Subcommand)]
pub enum ChromeCommand {
    Chrome,
}

impl ChromeCommand {
    pub fn run(self) -> anyhow::Result<u8> {
        anyhow::bail!("not built yet")
    }
}
