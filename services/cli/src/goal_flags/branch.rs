//! `--branch`, for goals and loops alike.

use std::path::Path;

use anyhow::{Context, Result};
use goalpost_host::secrets::own_variables;
use tokio::process::Command;

use crate::exit::usage;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Branch {
    /// Switch to this git branch first, and create it if there is none. Nothing is committed
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Branch {
    /// Uncommitted changes come along. Where they would be lost, git refuses.
    pub async fn switch_in(&self, directory: &Path) -> Result<()> {
        let Some(name) = &self.branch else { return Ok(()) };
        let full_name = format!("refs/heads/{name}");
        if name.starts_with('-') || git(directory, &["check-ref-format", &full_name]).await?.is_err() {
            return Err(usage(format!("--branch {name:?} is not a name that git allows")));
        }
        // Without --create, git also finds a branch that only a remote has.
        let on_remotes = format!("refs/remotes/*/{name}");
        let found = git(directory, &["for-each-ref", "--count=1", &full_name, &on_remotes]).await?;
        let how = if found.is_ok_and(|found| !found.is_empty()) { "--guess" } else { "--create" };
        let switched = git(directory, &["switch", "--quiet", how, name]).await?;
        switched.map(drop).map_err(|cause| usage(format!("--branch {name}: {cause}")))
    }

    /// For a session whose files may be on another machine.
    pub fn refuse(&self) -> Result<()> {
        let refusal = "--branch switches the directory that you are in, so it cannot be given with --session";
        if self.branch.is_some() { Err(usage(refusal)) } else { Ok(()) }
    }
}

/// What git printed, or its complaint.
async fn git(directory: &Path, args: &[&str]) -> Result<Result<Vec<u8>, String>> {
    let mut command = Command::new("git");
    own_variables().fold(&mut command, Command::env_remove).current_dir(directory).args(args);
    let output = command.output().await.context("cannot run `git`")?;
    Ok(if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) })
}
