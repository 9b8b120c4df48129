//! What a runtime must still know after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use goalpost_schemas::Usage;
use serde::{Deserialize, Serialize};

use super::loops::{Run, Sighting};
use crate::workspace::{create_private, replace_file};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    pub turn: Option<Turn>,
    pub inbox: BTreeSet<String>,
    pub holds: BTreeSet<String>,
    /// The `seq` of the last notice shown.
    pub noticed: u64,
    /// A runtime has read the commands that were waiting, so any other notice is new.
    pub has_caught_up: bool,
    /// By loop.
    pub sightings: BTreeMap<String, Sighting>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Turn {
    pub id: String,
    /// The `seq` of its round, unless a person began it.
    pub command: Option<u64>,
    /// What the server has been told of. A turn that is rejoined counts from the start again.
    pub reported: Usage,
    /// Its number, if it is a round.
    pub round: Option<u64>,
    pub run: Option<Run>,
}

/// A session's folder, which one runtime holds at a time.
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: PathBuf) -> Result<Self> {
        create_private(&path)?;
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!("another goalpost process serves this session"),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn load(&self) -> Result<Memory> {
        match fs::read(self.path.join("memory.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Memory::default()),
            // Only a power cut spoils the file, and then the turn that it may have named is lost too.
            text => Ok(serde_json::from_slice(&text?).unwrap_or_else(|_| Memory {
                turn: Some(Turn { id: super::new_id(), command: Some(0), ..Turn::default() }),
                ..Memory::default()
            })),
        }
    }

    pub fn save(&self, memory: &Memory) -> Result<()> {
        replace_file(&self.path.join("memory.json"), &serde_json::to_vec(memory)?)
    }

    pub fn remove(&self) -> Result<()> {
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
