//! `goalpost migrate`

use std::process::ExitCode;

use crate::database::Database;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// How many partitions the drivers share [default: as it is, and 32 at first]
    #[arg(long, env = "GOALPOST_PARTITIONS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    partitions: Option<u16>,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let partitions = args.database.connect().await?.migrate(args.partitions).await?;
    say(format_args!("The database is up to date, with {partitions} partitions."))?;
    Ok(ExitCode::SUCCESS)
}
