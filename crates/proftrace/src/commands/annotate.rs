#[derive(Debug, clap::Args)]
pub struct Annotate {}

impl Annotate {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
