//! `goalpost checkpoint`: the files of this directory as they were after each round.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use goalpost_host::workspace::{Checkpoint, Restored, Workspace};

use crate::connection::DataDirFlag;
use crate::exit::usage;
use crate::hosting::Directory;
use crate::output::{Format, harmless, moment, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    data_dir: DataDirFlag,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List this directory's checkpoints, oldest first
    #[command(visible_alias = "ls")]
    List,
    /// Take one now
    Save {
        #[arg(default_value = "saved by hand")]
        label: String,
    },
    /// Print the diff from one checkpoint to another
    #[command(visible_alias = "compare")]
    Diff {
        from: u64,
        /// [default: the files as they are]
        to: Option<u64>,
    },
    /// Put the files back as they were, after taking a checkpoint of what that replaces
    Restore { number: u64 },
}

pub async fn run(Args { verb, data_dir, format }: Args) -> Result<ExitCode> {
    let (here, data_dir) = (Path::new("."), data_dir.resolve()?);
    let workspace = Workspace::open(here, data_dir.path()).await?;
    match verb {
        Verb::List => format.show(&workspace.checkpoints().await?, |all| list(all))?,
        Verb::Save { label } => {
            format.show(&workspace.checkpoint(&label).await?, |saved| format!("Saved checkpoint {}.", saved.number))?;
        }
        Verb::Diff { from, to } => {
            expect(&workspace, [from].into_iter().chain(to)).await?;
            super::goal::print_text(format, "diff", &workspace.compare(from, to).await?)?;
        }
        Verb::Restore { number } => {
            expect(&workspace, [number]).await?;
            // The files must not change under an agent that is working on them.
            let directory = Directory::new(&data_dir, here)?;
            let _locks = (directory.lock()?, directory.for_foreground_loops().lock()?);
            let restored = workspace.restore(number).await?;
            format.show(&restored, describe)?;
            if !restored.skipped.is_empty() {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn expect(workspace: &Workspace, numbers: impl IntoIterator<Item = u64>) -> Result<()> {
    let all = workspace.checkpoints().await?;
    match numbers.into_iter().find(|number| all.iter().all(|saved| saved.number != *number)) {
        Some(number) => {
            Err(usage(format!("this directory has no checkpoint {number}; see `goalpost checkpoint list`")))
        }
        None => Ok(()),
    }
}

fn list(all: &[Checkpoint]) -> String {
    if all.is_empty() {
        return "This directory has no checkpoints.".into();
    }
    let rows = all.iter().map(|saved| [saved.number.to_string(), moment(saved.at), harmless(&saved.label)]);
    table(["NUMBER", "TAKEN (UTC)", "LABEL"], rows)
}

fn describe(Restored { undo, changed, skipped }: &Restored) -> String {
    let done = format!("Files changed: {changed}. To undo it: goalpost checkpoint restore {}", undo.number);
    let skipped = skipped.iter().map(|path| {
        format!("\nLeft as it is (over 32 MiB, unwritable, or an ignored file is in the way): {}", path.display())
    });
    harmless(&skipped.fold(done, |text, line| text + &line))
}
