//! Folders that go away.

use std::process::Stdio;
use std::sync::LazyLock;

use goalpost_local::Scratch;
use tempfile::TempDir;

static ROOT: LazyLock<Scratch> = LazyLock::new(|| Scratch::new("goalpost-test.").unwrap());

/// A new empty folder.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("t").tempdir_in(ROOT.path()).unwrap()
}

/// An unused standard input for a server, which keeps the folders until that server has stopped.
pub(crate) fn lifeline() -> Stdio {
    ROOT.lifeline().unwrap()
}
