//! What is kept about a working directory, outside it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use goalpost_host::workspace::{create_private, replace_file};
use goalpost_local::DataDir;
use goalpost_schemas::text::one_line;
use goalpost_schemas::{Hash, SessionId};
use serde::{Deserialize, Serialize};

use crate::connection::Target;
use crate::exit::usage;

/// The reports and patches of older goals are deleted.
const MAX_RESULTS: usize = 100;

pub struct Directory {
    folder: PathBuf,
}

/// The session that last had a goal in a directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct LastSession {
    pub session: SessionId,
    /// As `--agent` names it. Absent when the session lives in the agent's own interface.
    pub agent: Option<String>,
    pub conversation: Option<String>,
}

impl Directory {
    pub fn new(data_dir: &DataDir, path: &Path) -> Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { folder: data_dir.path().join("directories").join(short_name(path.as_os_str().as_bytes())) })
    }

    /// The current directory.
    pub fn here(target: &Target) -> Result<Self> {
        Self::new(&target.data_dir.resolve()?, Path::new("."))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the session of the last loop is kept, so that a loop does not hide an unfinished goal.
    pub fn for_loops(&self) -> Self {
        Self { folder: self.folder.join("loops") }
    }

    /// The same for the last loop that ran in the foreground, with a lock of its own.
    pub fn for_foreground_loops(&self) -> Self {
        Self { folder: self.for_loops().folder.join("foreground") }
    }

    /// Holds the directory for one run, until the file is closed.
    pub fn lock(&self) -> Result<File> {
        let busy = "goalpost is already running in this directory; `goalpost goal status` or `goalpost loop status` \
                    shows what it does";
        self.try_lock()?.ok_or_else(|| usage(busy))
    }

    /// `None` while another process holds it.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let lock = File::create(create_private(&self.folder)?.join("run.lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock this directory"),
        }
    }

    pub fn last_session(&self) -> Result<Option<LastSession>> {
        let path = self.folder.join("session.json");
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Ok(serde_json::from_slice(&text.with_context(|| format!("cannot read {}", path.display()))?).ok()),
        }
    }

    /// Whether the last goal was `run`'s, and that run is over.
    pub fn run_has_ended(&self) -> Result<bool> {
        Ok(self.last_session()?.is_some_and(|last| last.agent.is_some()) && self.try_lock()?.is_some())
    }

    pub fn remember(&self, last: &LastSession) -> Result<()> {
        replace_file(&create_private(&self.folder)?.join("session.json"), &serde_json::to_vec(last)?)
    }

    /// The folder for a goal's report and patch.
    pub fn results(&self, goal: &str) -> Result<PathBuf> {
        let results = self.folder.join("results");
        let folder = results.join(short_name(goal.as_bytes()));
        create_private(&folder)?;
        let mut others: Vec<_> = results.read_dir()?.flatten().filter(|entry| entry.path() != folder).collect();
        others.sort_by_cached_key(|entry| std::cmp::Reverse(entry.metadata().and_then(|data| data.modified()).ok()));
        others.iter().skip(MAX_RESULTS - 1).try_for_each(|entry| fs::remove_dir_all(entry.path()))?;
        Ok(folder)
    }
}

/// Named after the directory, so that people can tell their sessions apart in a list.
pub fn new_session(command: &str, root: &Path) -> Result<SessionId> {
    let name = one_line(&root.file_name().unwrap_or_default().to_string_lossy(), 100);
    format!("{command}-{name}-{:08x}", rand::random::<u32>()).parse().map_err(anyhow::Error::msg)
}

/// People read and copy these paths.
fn short_name(of: &[u8]) -> String {
    Hash::of([of]).to_string()[..12].to_owned()
}
