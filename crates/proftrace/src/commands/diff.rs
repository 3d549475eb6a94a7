#[derive(Debug, clap::Args)]
pub struct Diff {}

impl Diff {
    pub fn run(self) -> anyhow::Result<u8> {
        anyhow::bail!("not built yet")
    }
}
