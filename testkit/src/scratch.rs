//! Folders that go away.

use std::io::PipeWriter;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// A static is never dropped, so a shell removes this folder once every copy of `lifeline` has closed.
struct Root {
    path: PathBuf,
    lifeline: PipeWriter,
}

static ROOT: LazyLock<Root> = LazyLock::new(|| {
    let path = tempfile::Builder::new().prefix("goalpost-test.").tempdir().unwrap().keep();
    let (reader, lifeline) = std::io::pipe().unwrap();
    #[expect(clippy::zombie_processes, reason = "it ends after this process does")]
    Command::new("/bin/sh")
        .args(["-c", r#"read -r _; rm -rf "$0" || { sleep 2; rm -rf "$0"; }"#])
        .arg(&path)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    Root { path, lifeline }
});

/// A new empty folder.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("t").tempdir_in(&ROOT.path).unwrap()
}

/// An unused standard input for a server, which keeps the folders until that server has stopped.
pub(crate) fn lifeline() -> Stdio {
    ROOT.lifeline.try_clone().unwrap().into()
}
