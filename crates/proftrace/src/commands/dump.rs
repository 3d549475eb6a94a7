#[derive(Debug, clap::Args)]
pub struct Dump {}

impl Dump {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
