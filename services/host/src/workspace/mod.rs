//! The directory that an agent works in: baselines, diffs, checks and checkpoints.
//!
//! Snapshots live in a private git directory outside the workspace. The user's repository, if there is one, is only
//! asked which files it tracks and where its ignore rules are.

mod baseline;
mod byproducts;
mod check;
mod checkpoint;
mod files;
mod git;
mod import;
mod patch;
mod scan;
mod scope;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use goalpost_schemas::{CheckResult, Hash};
use tokio::sync::Mutex;

pub use baseline::{Baseline, Evidence};
pub use check::{CHECK_TIME_LIMIT, run_shell};
pub use checkpoint::{Checkpoint, Restored};
use files::Files;
use scope::Scope;

/// Open one for each directory and clone it: the clones share what is known of the files.
#[derive(Clone)]
pub struct Workspace {
    root: Arc<Path>,
    files: Arc<Mutex<Files>>,
}

impl Workspace {
    /// Keeps its own data in a folder under `state_dir`.
    pub async fn open(root: &Path, state_dir: &Path) -> Result<Self> {
        let (root, state_dir) = (root.to_owned(), state_dir.to_owned());
        tokio::task::spawn_blocking(move || {
            let root = root.canonicalize().with_context(|| format!("cannot open the workspace {}", root.display()))?;
            ensure!(root.is_dir(), "the workspace {} is not a directory", root.display());
            let state_dir = create_private(&state_dir)?;
            ensure!(root != state_dir, "{} holds goalpost's own data, and cannot be a workspace", root.display());
            let name = Hash::of([root.as_os_str().as_bytes()]).to_string();
            let private_dir = create_private(&state_dir.join("workspaces").join(name))?;
            let files = Files::open(root.clone(), state_dir, &private_dir)?;
            Ok(Self { root: root.into(), files: Arc::new(Mutex::new(files)) })
        })
        .await?
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Runs the checks with no goal. The new files that they write stay out of later baselines and diffs.
    pub async fn run_checks(&self, checks: &[String], limit: Duration) -> Result<Vec<CheckResult>> {
        if checks.is_empty() {
            return Ok(Vec::new());
        }
        let (before, scope) = self
            .with_files(|files| {
                let scope = Scope::discover(&files.root)?;
                Ok((files.scan(&scope)?, scope))
            })
            .await?;
        let results = check::run_all(&self.root, checks, limit).await;
        self.with_files(move |files| {
            let after = files.scan(&scope)?;
            files.byproducts.learn(&before, &after)?;
            Ok(results)
        })
        .await
    }

    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut files = self.files.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut files)).await?
    }
}

/// Creates a folder that only the user can enter, and gives its real path.
pub fn create_private(dir: &Path) -> Result<PathBuf> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.and_then(|()| dir.canonicalize()).with_context(|| format!("cannot create {}", dir.display()))
}

/// Writes a file so that a reader finds either the old content or the new.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.persist(path).map_err(|failed| failed.error)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
