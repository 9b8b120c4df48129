//! Reads the command line and the environment.

pub fn parse<Cli: clap::Parser>() -> anyhow::Result<Cli> {
    Ok(Cli::parse())
}
