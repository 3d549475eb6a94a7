#[derive(Debug, clap::Args)]
pub struct Query {}

impl Query {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
