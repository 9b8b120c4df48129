//! A temporary folder that cannot outlive this process.

use std::fs::Permissions;
use std::io::PipeWriter;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::server::bare_command;

/// A child that is still stopping may write during the first attempt.
const SWEEPER: &str = r#"read -r _; rm -rf "$0" || { sleep 2; rm -rf "$0"; }"#;

/// Private to the user, and removed when it is dropped.
///
/// A shell reads a pipe from us. However else we end, `kill -9` included, the pipe closes and the shell removes it.
pub struct Scratch {
    folder: TempDir,
    lifeline: PipeWriter,
    _sweeper: Child,
}

impl Scratch {
    pub fn new(prefix: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot create a temporary folder")?;
        let (reader, lifeline) = std::io::pipe()?;
        let mut sweeper = bare_command("/bin/sh").into_std();
        sweeper.args(["-c", SWEEPER]).arg(folder.path()).stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { folder, lifeline, _sweeper: sweeper.process_group(0).spawn().context("cannot start /bin/sh")? })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// An unused standard input for a child. If this process dies, the folder stays until that child has ended too.
    pub fn lifeline(&self) -> Result<Stdio> {
        Ok(self.lifeline.try_clone()?.into())
    }
}
