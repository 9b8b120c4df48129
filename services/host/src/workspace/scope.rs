//! Which files count. The ignore rules are read once and kept, so that a later rule hides nothing.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::git::{ask_repository, fields};

const CACHES: &[&str] = &[
    ".DS_Store",
    ".eslintcache",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nyc_output",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".terraform",
    ".tox",
    ".turbo",
    ".venv",
    "__pycache__",
    "node_modules",
];
/// Names that projects also use for their own folders, and the file that marks one as a cache.
const MARKED_CACHES: &[(&str, &str)] = &[("target", "CACHEDIR.TAG"), ("venv", "pyvenv.cfg"), ("env", "pyvenv.cfg")];
const VERSION_CONTROL: &[&str] = &[".git", ".hg", ".jj", ".svn"];

/// The text of one ignore file, and where it applies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleFile {
    /// The folder of the workspace that it covers.
    covers: String,
    /// For a file above the workspace: the workspace, as seen from there.
    prefix: String,
    text: String,
}

#[derive(Default)]
pub struct Scope {
    pub rules: Vec<RuleFile>,
    /// By the folder they cover. A later one wins.
    matchers: HashMap<OsString, Vec<(PathBuf, Gitignore)>>,
    /// Files that count whatever the rules say, and the folders above them.
    kept: HashSet<OsString>,
}

impl Scope {
    pub fn new(rules: Vec<RuleFile>) -> Result<Self> {
        let mut scope = Self::default();
        rules.into_iter().try_for_each(|file| scope.add(file))?;
        Ok(scope)
    }

    /// The rules as they are now. Files that a repository tracks are kept, ignored or not.
    pub fn discover(root: &Path) -> Result<Self> {
        let mut scope = Self::default();
        scope.read_repository(root, Path::new(""))?;
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let here = root.join(&folder);
            if here != root && here.join(".git").exists() {
                scope.read_repository(root, &folder)?;
            }
            scope.read(&here.join(".gitignore"), &folder, Path::new(""))?;
            let entries = std::fs::read_dir(&here).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let inner = inner.map(|entry| folder.join(entry.file_name()));
            folders.extend(inner.filter(|path| scope.keeps(path) || !scope.ignores(root, path, true)));
        }
        Ok(scope)
    }

    pub fn keep(&mut self, file: &Path) {
        for path in file.ancestors() {
            if !self.kept.insert(path.into()) {
                break;
            }
        }
    }

    pub fn keeps(&self, path: &Path) -> bool {
        self.kept.contains(path.as_os_str())
    }

    /// Whether `path` itself is ignored; the folders above it are the caller's business.
    pub fn ignores(&self, root: &Path, path: &Path, is_dir: bool) -> bool {
        let name = path.file_name().unwrap_or_default();
        let marked = |(cache, mark): &(&str, &str)| is_dir && name == *cache && root.join(path).join(mark).exists();
        CACHES.iter().chain(VERSION_CONTROL).any(|known| name == *known)
            || MARKED_CACHES.iter().any(marked)
            || self.ruled_out(path, is_dir)
    }

    fn ruled_out(&self, path: &Path, is_dir: bool) -> bool {
        let verdict = |folder: &Path| {
            let matchers = self.matchers.get(folder.as_os_str())?;
            let inside = path.strip_prefix(folder).ok()?;
            let mut matches = matchers.iter().rev().map(|(prefix, rules)| rules.matched(prefix.join(inside), is_dir));
            matches.find(|matched| !matched.is_none()).map(|matched| matched.is_ignore())
        };
        path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
    }

    /// Takes what the repository around `folder` tracks, and the rules that it applies from outside the folder.
    fn read_repository(&mut self, root: &Path, folder: &Path) -> Result<()> {
        let here = root.join(folder);
        let ask_path = |args: &[&str]| {
            ask_repository(&here, args).map(|answer| here.join(OsStr::from_bytes(answer.trim_ascii_end())))
        };
        let Some(top) = ask_path(&["rev-parse", "--show-toplevel"]) else { return Ok(()) };
        let Ok(from_top) = here.strip_prefix(&top) else { return Ok(()) };
        for file in fields(&ask_repository(&here, &["ls-files", "-z"]).unwrap_or_default()) {
            self.keep(&folder.join(OsStr::from_bytes(file)));
        }
        // A repository that ignores the whole workspace, as one of dotfiles does, has no say in it.
        if here != top && ask_repository(&here, &["check-ignore", "--quiet", "--no-index", "."]).is_some() {
            return Ok(());
        }
        if let Some(exclude) = ask_path(&["rev-parse", "--git-path", "info/exclude"]) {
            self.read(&exclude, folder, from_top)?;
        }
        let above: Vec<_> = from_top.ancestors().skip(1).collect();
        for outer in above.into_iter().rev() {
            self.read(&top.join(outer).join(".gitignore"), folder, from_top.strip_prefix(outer)?)?;
        }
        Ok(())
    }

    fn read(&mut self, file: &Path, covers: &Path, prefix: &Path) -> Result<()> {
        let Some(bytes) = file.is_file().then(|| std::fs::read(file).ok()).flatten() else { return Ok(()) };
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
        self.add(RuleFile { covers: covers.to_string_lossy().into(), prefix: prefix.to_string_lossy().into(), text })
    }

    fn add(&mut self, file: RuleFile) -> Result<()> {
        let mut builder = GitignoreBuilder::new(".");
        for line in file.text.lines() {
            // Git, too, passes over a pattern that it cannot read.
            builder.add_line(None, line).ok();
        }
        self.matchers
            .entry(file.covers.clone().into())
            .or_default()
            .push((file.prefix.clone().into(), builder.build()?));
        self.rules.push(file);
        Ok(())
    }
}
