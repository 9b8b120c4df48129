//! Files that only their owner may read, and locks on them.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Opens a file for appending, and creates it if need be.
pub(crate) fn open(path: &Path) -> Result<File> {
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// Readers see the old content or the new, never a part. The file stays locked until the result is dropped.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<File> {
    let write = || -> io::Result<File> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.as_file().lock()?;
        Ok(file.persist(path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The secret that the file holds, made on first use.
pub(crate) fn secret(path: &Path) -> Result<String> {
    if let Some(secret) = read(path)?.filter(|secret| !secret.is_empty()) {
        return Ok(secret);
    }
    let secret = hex::encode(rand::random::<[u8; 24]>());
    replace(path, secret.as_bytes())?;
    Ok(secret)
}

/// Whether the lock was had within `patience`.
pub(crate) async fn lock(attempt: impl Fn() -> Result<(), TryLockError>, patience: Duration) -> Result<bool> {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the data folder"),
        }
    }
}
