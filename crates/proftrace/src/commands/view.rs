#[derive(Debug, clap::Args)]
pub struct View {}

impl View {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
