//! A goal's baseline, and the evidence measured against it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use goalpost_schemas::{CheckResult, Hash};

use super::Workspace;
use super::check::run_all;
use super::files::{Files, Snapshot};
use super::import::Durability::Passing;
use super::patch::Patch;
use super::scan::{Listing, fingerprint};
use super::scope::Scope;

/// Per workspace. Only goals whose end the host never heard of leave one behind.
const MAX_BASELINES: usize = 1000;
const BASELINES: &str = "refs/baselines";

/// What a successful turn is judged on.
#[derive(Debug)]
pub struct Evidence {
    pub diff: String,
    pub checks: Vec<CheckResult>,
}

/// The files as they were when a goal was set.
#[derive(Clone)]
pub struct Baseline {
    workspace: Workspace,
    snapshot: Arc<Snapshot>,
    last_seen: Arc<AtomicU64>,
}

impl Workspace {
    /// Takes the goal's baseline, or finds the one that was taken before.
    pub async fn baseline(&self, goal: &str) -> Result<Baseline> {
        let name = ref_name(goal);
        let snapshot = self.with_files(move |files| files.load(&name)?.map_or_else(|| take(files, &name), Ok)).await?;
        let baseline = Baseline { workspace: self.clone(), snapshot: Arc::new(snapshot), last_seen: Arc::default() };
        baseline.changed().await?;
        Ok(baseline)
    }

    /// Lets go of the baseline of a goal that ended.
    pub async fn forget(&self, goal: &str) -> Result<()> {
        let name = ref_name(goal);
        self.with_files(move |files| files.git.text(&["update-ref", "-d", &name], "").map(drop)).await
    }
}

fn ref_name(goal: &str) -> String {
    format!("{BASELINES}/{}", Hash::of([goal]))
}

fn take(files: &mut Files, name: &str) -> Result<Snapshot> {
    files.prune(BASELINES, "--sort=-creatordate", MAX_BASELINES - 1)?;
    files.save(name, "baseline", &Scope::discover(&files.root)?)?;
    files.load(name)?.context("the baseline was removed while it was taken")
}

impl Baseline {
    /// The same for the same files.
    pub fn id(&self) -> &str {
        &self.snapshot.tree
    }

    /// Whether any file changed since the last call of this or of [`Self::evidence`]. Starts no process.
    pub async fn changed(&self) -> Result<bool> {
        self.with_files(|this, files| Ok(this.note(&*files.scan(&this.snapshot.scope)?))).await
    }

    /// The whole change for `git apply`: unmasked, with binaries, so it stays on this machine.
    pub async fn patch(&self) -> Result<Vec<u8>> {
        self.with_files(|this, files| {
            let tree = files.current_tree(&this.snapshot.scope, Passing)?;
            files.git.bytes(&["diff-tree", "-r", "--patch", "--binary", "-M", this.id(), &tree], "")
        })
        .await
    }

    /// Runs the checks, each for at most `limit`, and takes the diff.
    ///
    /// Drop the future when another turn starts. That kills the running check, and keeps the agent's new files from
    /// being taken for the checks' byproducts.
    pub async fn evidence(&self, checks: &[String], limit: Duration) -> Result<Evidence> {
        let (before, checked_tree) = self
            .with_files(|this, files| {
                let listing = files.scan(&this.snapshot.scope)?;
                let tree = files.store(&this.snapshot.scope, &listing, Passing)?;
                Ok((listing, tree))
            })
            .await?;
        let checks = run_all(self.workspace.root(), checks, limit).await;
        let ran_any = !checks.is_empty();
        let diff = self.with_files(move |this, files| {
            let Snapshot { tree: base, scope } = &*this.snapshot;
            let mut after = before.clone();
            if ran_any {
                after = files.scan(scope)?;
                files.byproducts.learn(&before, &after)?;
            }
            this.note(&after);
            let is_same = fingerprint(&after) == fingerprint(&before);
            let tree = if is_same { checked_tree.clone() } else { files.store(scope, &after, Passing)? };
            let mut patch = Patch::between(&files.git, base, &tree)?;
            if tree != checked_tree {
                // A change that undoes or disguises itself while the checks run still decided their result.
                patch.merge(Patch::between(&files.git, base, &checked_tree)?);
            }
            Ok(patch.into_text())
        });
        Ok(Evidence { diff: diff.await?, checks })
    }

    /// Remembers the listing, and tells whether it differs from the last.
    fn note(&self, listing: &Listing) -> bool {
        let now = fingerprint(listing);
        self.last_seen.swap(now, Ordering::Relaxed) != now
    }

    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        self.workspace.with_files(move |files| work(&this, files)).await
    }
}
