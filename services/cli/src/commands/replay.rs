//! `goalpost replay`

use std::process::ExitCode;

use goalpost_driver::Replayed;

use crate::database::Database;
use crate::output::{harmless, say};

#[derive(clap::Args)]
pub struct Args {
    /// Only compare, which is safe on a live system; exits 1 if a row differs
    #[arg(long)]
    check: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let store = args.database.connect().await?;
    store.check_schema().await?;
    let replayed = goalpost_driver::replay(&store, args.check).await?;
    let Replayed { sessions, entries, differing, rebuilt, differences } = &replayed;
    if args.json {
        say(serde_json::to_string(&replayed)?)?;
    } else {
        for difference in differences {
            say(harmless(&format!("{}: {}", difference.session, difference.cause)))?;
        }
        let rebuilt = if args.check { String::new() } else { format!(", {rebuilt} rebuilt") };
        say(format_args!("Replayed {entries} entries of {sessions} sessions: {differing} differ{rebuilt}."))?;
    }
    Ok(if differing == rebuilt { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
