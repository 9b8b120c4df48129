mod checkpoints;
mod checks;
mod diffs;

use std::path::{Path, PathBuf};

use super::{Baseline, Workspace};

/// A workspace on disk, with goalpost's state beside it.
struct Project {
    dir: tempfile::TempDir,
    root: PathBuf,
}

impl Project {
    /// `setup` is a shell script.
    fn new(setup: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("project");
        std::fs::create_dir(&root).unwrap();
        let project = Self { dir, root };
        project.sh(setup);
        project
    }

    fn sh(&self, script: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).env("HOME", self.dir.path());
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Each call stands for a new process.
    async fn open(&self) -> Workspace {
        self.open_at(&self.root).await
    }

    async fn open_at(&self, root: &Path) -> Workspace {
        Workspace::open(root, &self.dir.path().join("state")).await.unwrap()
    }

    async fn baseline(&self) -> Baseline {
        self.open().await.baseline("g1").await.unwrap()
    }
}

impl Baseline {
    async fn diff(&self) -> anyhow::Result<String> {
        Ok(self.evidence(&[], std::time::Duration::ZERO).await?.diff)
    }
}

/// The path after each change, sorted.
fn paths(diff: &str) -> Vec<&str> {
    let titles = diff.lines().filter(|line| line.starts_with("diff --git "));
    let mut paths: Vec<_> =
        titles.filter_map(|line| Some(line.rsplit_once(" b/").or(line.rsplit_once(" \"b/"))?.1)).collect();
    paths.sort_unstable();
    paths
}
