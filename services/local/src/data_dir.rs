//! The folder of one local stack: who owns it, where its gateway is, and who is using it.
//!
//! Each of those is a file lock, which the system gives up however its holder ends. Nothing here goes stale.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::programs::user_folder;
use crate::{Nats, Postgres, files};

/// How long a user waits for a stack that is stopping.
const STOP_TIMEOUT: Duration = Duration::from_secs(120);
const UNUSED_CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

/// How to reach a running stack. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub url: String,
    /// Serves `/metrics`.
    pub operations_url: String,
    pub admin_token: String,
    /// An owner of the tenant `local`.
    pub owner_token: String,
    pub database_url: String,
    pub nats_url: String,
    /// The verifier, in words for people.
    pub verifier: Option<String>,
    /// Whether it stops when its last user leaves.
    pub until_unused: bool,
}

/// A lock that lasts until it is dropped.
pub struct Hold {
    _file: File,
}

impl Hold {
    /// Whoever waits for this lock then knows that the process has gone.
    pub fn keep_until_exit(self) {
        std::mem::forget(self);
    }
}

/// One process's use of the stack.
pub struct Use(File);

impl DataDir {
    /// The given folder, or else the user's own.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let path = path.map(Path::to_owned).or_else(|| user_folder("XDG_DATA_HOME", ".local/share"));
        let path = path.context("there is no home folder to keep data in; set GOALPOST_DATA_DIR")?;
        Ok(Self(std::path::absolute(path).context("the data folder has no name")?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn has_data(&self) -> bool {
        self.0.join("postgres").exists()
    }

    pub fn postgres(&self) -> Result<Postgres> {
        Postgres::new(&self.0.join("postgres"))
    }

    pub fn nats(&self) -> Result<Nats> {
        Nats::new(&self.0.join("nats"))
    }

    /// The admin token of a stack that is given none.
    pub fn admin_token(&self) -> Result<String> {
        files::secret(&self.0.join("admin.token"))
    }

    pub fn owner_token(&self) -> Result<Option<String>> {
        files::read(&self.owner_token_path())
    }

    pub fn save_owner_token(&self, token: &str) -> Result<()> {
        files::replace(&self.owner_token_path(), token.as_bytes()).map(drop)
    }

    pub fn owner_token_path(&self) -> PathBuf {
        self.0.join("owner.token")
    }

    /// An empty log for a stack that runs in the background.
    pub fn new_log(&self) -> Result<File> {
        let log = self.open("stack.log")?;
        log.set_len(0)?;
        Ok(log)
    }

    pub fn last_log_line(&self) -> Result<Option<String>> {
        Ok(files::read(&self.0.join("stack.log"))?.and_then(|log| Some(log.lines().last()?.to_owned())))
    }

    fn open(&self, name: &str) -> Result<File> {
        files::create_folder(&self.0)?;
        files::open(&self.0.join(name))
    }

    /// Takes the folder for one stack.
    pub async fn own(&self, patience: Duration) -> Result<Hold> {
        let file = self.open("stack.lock")?;
        if !files::lock(|| file.try_lock(), patience).await? {
            let other = self.running()?.map(|other| format!(" (process {}, at {})", other.pid, other.url));
            let (path, other) = (self.0.display(), other.unwrap_or_default());
            bail!("the data folder {path} is locked by another goalpost{other}; stop it, or choose another --data-dir");
        }
        Ok(Hold { _file: file })
    }

    /// Lets other commands find the stack.
    pub fn announce(&self, running: &Running) -> Result<Hold> {
        Ok(Hold { _file: files::replace(&self.0.join("stack.json"), &serde_json::to_vec_pretty(running)?)? })
    }

    /// The stack that is ready in this folder now.
    pub fn running(&self) -> Result<Option<Running>> {
        let path = self.0.join("stack.json");
        let unreadable = || format!("cannot read {}", path.display());
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.with_context(unreadable)?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                serde_json::from_reader(std::io::BufReader::new(file)).with_context(unreadable)
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unreadable),
        }
    }

    /// Keeps a stack that runs until it is unused from stopping. If it is stopping already, waits for its end.
    pub async fn join(&self) -> Result<Use> {
        let file = self.open("users.lock")?;
        if !files::lock(|| file.try_lock_shared(), STOP_TIMEOUT).await? {
            bail!("the local stack in {} has not stopped for two minutes", self.0.display());
        }
        Ok(Use(file))
    }

    /// Waits until the last user has left, and keeps new ones waiting.
    pub async fn until_unused(&self) -> Result<Hold> {
        let file = self.open("users.lock")?;
        while !files::lock(|| file.try_lock(), Duration::ZERO).await? {
            tokio::time::sleep(UNUSED_CHECK_INTERVAL).await;
        }
        Ok(Hold { _file: file })
    }
}

impl Use {
    /// Leaves and, as the last user of a stack that runs until it is unused, blocks until that has stopped.
    pub fn leave(self, data_dir: &DataDir) -> Result<()> {
        self.0.unlock()?;
        let start = std::time::Instant::now();
        let owner = data_dir.open("stack.lock")?;
        while owner.try_lock_shared().is_err() && start.elapsed() < STOP_TIMEOUT {
            // Each probe ends with its file. A lock that readers can share is held by other users, not by the stack.
            let is_busy = data_dir.open("users.lock")?.try_lock().is_err();
            let has_users = is_busy && data_dir.open("users.lock")?.try_lock_shared().is_ok();
            if has_users || data_dir.running()?.is_some_and(|running| !running.until_unused) {
                break;
            }
            std::thread::sleep(files::POLL_INTERVAL);
        }
        Ok(())
    }
}
