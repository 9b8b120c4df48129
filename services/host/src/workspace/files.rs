//! The blocking half of a workspace: its files as last seen, and the snapshots kept of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::byproducts::Byproducts;
use super::git::{Git, fields};
use super::import::{Durability, Importer};
use super::scan::{Listing, scan};
use super::scope::{RuleFile, Scope};

pub struct Files {
    pub root: PathBuf,
    pub git: Git,
    pub byproducts: Byproducts,
    /// goalpost's own state, in case it lies inside the workspace.
    own: PathBuf,
    seen: Arc<Listing>,
    importer: Importer,
}

/// The files at one time, with the rules that chose them.
pub struct Snapshot {
    pub tree: String,
    pub scope: Scope,
}

/// The second paragraph of a snapshot's commit message. The first is its label.
#[derive(Serialize, Deserialize)]
struct Note {
    rules: Vec<RuleFile>,
}

impl Files {
    pub fn open(root: PathBuf, own: PathBuf, private_dir: &Path) -> Result<Self> {
        let git = Git::open(private_dir.join("git"))?;
        let byproducts = Byproducts::load(private_dir.join("byproducts.json"));
        Ok(Self { root, git, byproducts, own, seen: Arc::default(), importer: Importer::default() })
    }

    pub fn scan(&mut self, scope: &Scope) -> Result<Arc<Listing>> {
        self.seen = Arc::new(scan(&self.root, &self.own, scope, &self.seen)?);
        Ok(self.seen.clone())
    }

    /// Stores the listed files, without the checks' byproducts, and returns their tree.
    pub fn store(&mut self, scope: &Scope, listing: &Listing, keep: Durability) -> Result<String> {
        let wanted =
            listing.iter().filter(|(path, seen)| !self.byproducts.contains(&seen.id) || scope.keeps(path.as_ref()));
        let files = wanted.map(|(path, seen)| (path.as_os_str(), seen.id)).collect();
        self.importer.store(&self.git, &self.root, &files, keep)
    }

    pub fn current_tree(&mut self, scope: &Scope, keep: Durability) -> Result<String> {
        let listing = self.scan(scope)?;
        self.store(scope, &listing, keep)
    }

    /// Keeps the files as they are under the ref `name`, which must not exist yet. `label` is one line.
    pub fn save(&mut self, name: &str, label: &str, scope: &Scope) -> Result<()> {
        let tree = self.current_tree(scope, Durability::Lasting)?;
        let message = format!("{label}\n\n{}", serde_json::to_string(&Note { rules: scope.rules.clone() })?);
        let commit = self.git.text(&["-c", "core.fsync=all", "commit-tree", &tree], &message)?;
        self.git.text(&["-c", "core.fsync=all", "update-ref", name, &commit, ""], "").map(drop)
    }

    pub fn load(&self, name: &str) -> Result<Option<Snapshot>> {
        let found = self.git.text(&["for-each-ref", "--format=%(tree) %(contents:body)", name], "")?;
        let Some((tree, note)) = found.split_once(' ') else { return Ok(None) };
        let note: Note = serde_json::from_str(note).with_context(|| format!("the snapshot {name} is damaged"))?;
        let mut scope = Scope::new(note.rules)?;
        for path in fields(&self.git.bytes(&["ls-tree", "-r", "-z", "--name-only", tree], "")?) {
            scope.keep(OsStr::from_bytes(path).as_ref());
        }
        Ok(Some(Snapshot { tree: tree.to_owned(), scope }))
    }

    /// Drops all but the first `most` refs under `prefix` in the order `sort`, and lets git reclaim the space.
    pub fn prune(&self, prefix: &str, sort: &str, most: usize) -> Result<()> {
        let all = self.git.text(&["for-each-ref", sort, "--format=delete %(refname)", prefix], "")?;
        let excess: String = all.lines().skip(most).flat_map(|line| [line, "\n"]).collect();
        self.git.text(&["update-ref", "--stdin"], &excess)?;
        if let Err(error) = self.git.text(&["gc", "--auto", "--quiet"], "") {
            tracing::warn!("could not reclaim space: {error:#}");
        }
        Ok(())
    }
}
