//! Numbered snapshots of the files, which a person can compare and go back to.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{MAX_NAME_BYTES, Timestamp};
use serde::Serialize;

use super::Workspace;
use super::files::{Files, Snapshot};
use super::git::fields;
use super::import::Durability::Passing;
use super::patch::Patch;
use super::scan::{EXECUTABLE, LINK, STAND_IN};
use super::scope::Scope;

/// Per workspace. The oldest go first.
const MAX_CHECKPOINTS: usize = 200;
const CHECKPOINTS: &str = "refs/checkpoints";
const ABSENT: &str = "000000";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Checkpoint {
    pub number: u64,
    pub at: Timestamp,
    pub label: String,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    /// The files as they were just before.
    pub undo: Checkpoint,
    pub changed: usize,
    /// Left as they are: too large for a checkpoint, unwritable, or something that no checkpoint holds is in the way.
    pub skipped: Vec<PathBuf>,
}

impl Workspace {
    pub async fn checkpoint(&self, label: &str) -> Result<Checkpoint> {
        let label = one_line(label, MAX_NAME_BYTES);
        self.with_files(move |files| {
            let checkpoint = save(files, &label, &Scope::discover(&files.root)?)?;
            files.prune(CHECKPOINTS, "--sort=-version:refname", MAX_CHECKPOINTS)?;
            Ok(checkpoint)
        })
        .await
    }

    /// Takes none when the newest holds the same files, so that idle runs do not push the others out.
    pub async fn checkpoint_if_changed(&self, label: &str) -> Result<()> {
        let is_same = self.with_files(|files| {
            let newest = ["for-each-ref", "--sort=-version:refname", "--count=1", "--format=%(tree)", CHECKPOINTS];
            let tree = files.current_tree(&Scope::discover(&files.root)?, Passing)?;
            Ok(files.git.text(&newest, "")? == tree)
        });
        if is_same.await? { Ok(()) } else { self.checkpoint(label).await.map(drop) }
    }

    /// Oldest first.
    pub async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        self.with_files(|files| list(files)).await
    }

    /// The diff from one checkpoint to another, or to the files as they are.
    pub async fn compare(&self, from: u64, to: Option<u64>) -> Result<String> {
        self.with_files(move |files| {
            let from = load(files, from)?;
            let to = match to {
                Some(to) => load(files, to)?.tree,
                None => files.current_tree(&from.scope, Passing)?,
            };
            Ok(Patch::between(&files.git, &from.tree, &to)?.into_text())
        })
        .await
    }

    /// Puts the files back as they were, after taking a checkpoint of all that this replaces.
    /// What that checkpoint's ignore rules ignore is left alone.
    pub async fn restore(&self, number: u64) -> Result<Restored> {
        self.with_files(move |files| {
            let target = load(files, number)?;
            let undo = save(files, &format!("before restoring {number}"), &target.scope)?;
            let raw =
                files.git.bytes(&["diff-tree", "-r", "-z", "--no-abbrev", &ref_name(undo.number), &target.tree], "")?;
            let fields: Vec<_> = fields(&raw).collect();
            let mut changes: Vec<_> = fields.chunks(2).filter_map(Change::parse).collect();
            // Removals go first, since a file may take the place of a folder.
            changes.sort_by_key(|change| change.new.mode != ABSENT);
            let failed = changes.iter().filter(|change| change.apply(files).is_err());
            let skipped: Vec<_> = failed.map(|change| change.path.to_owned()).collect();
            Ok(Restored { undo, changed: changes.len() - skipped.len(), skipped })
        })
        .await
    }
}

fn ref_name(number: u64) -> String {
    format!("{CHECKPOINTS}/{number}")
}

fn save(files: &mut Files, label: &str, scope: &Scope) -> Result<Checkpoint> {
    let number = list(files)?.last().map_or(1, |last| last.number + 1);
    // With the dash, an empty label is still a paragraph to git.
    files.save(&ref_name(number), &format!("- {label}"), scope)?;
    list(files)?.into_iter().find(|saved| saved.number == number).context("the checkpoint was removed at once")
}

fn load(files: &Files, number: u64) -> Result<Snapshot> {
    files.load(&ref_name(number))?.with_context(|| format!("{} has no checkpoint {number}", files.root.display()))
}

fn list(files: &Files) -> Result<Vec<Checkpoint>> {
    let format = "--format=%(refname:lstrip=2) %(creatordate:unix) %(contents:subject)";
    let parse = |line: &str| {
        let (number, rest) = line.split_once(' ')?;
        let (seconds, label) = rest.split_once(" -")?;
        let at = Timestamp(seconds.parse::<u64>().ok()? * 1000);
        Some(Checkpoint { number: number.parse().ok()?, at, label: label.trim().to_owned() })
    };
    let lines = files.git.text(&["for-each-ref", "--sort=version:refname", format, CHECKPOINTS], "")?;
    Ok(lines.lines().filter_map(parse).collect())
}

struct Change<'a> {
    path: &'a Path,
    old: Side<'a>,
    new: Side<'a>,
}

struct Side<'a> {
    mode: &'a str,
    blob: &'a str,
}

impl Side<'_> {
    /// Fails for a file that was not kept, which can be neither brought back nor safely replaced.
    fn content(&self, files: &Files) -> Result<Option<Vec<u8>>> {
        if self.mode == ABSENT {
            return Ok(None);
        }
        let bytes = files.git.bytes(&["cat-file", "blob", self.blob], "")?;
        ensure!(!bytes.starts_with(STAND_IN.as_bytes()), "its content was not kept");
        Ok(Some(bytes))
    }
}

impl<'a> Change<'a> {
    fn parse(fields: &[&'a [u8]]) -> Option<Self> {
        let [record, path] = fields else { return None };
        let words: Vec<_> = std::str::from_utf8(record).ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_blob, new_blob, _] = words[..] else { return None };
        let (old, new) = (Side { mode: old_mode, blob: old_blob }, Side { mode: new_mode, blob: new_blob });
        Some(Self { path: OsStr::from_bytes(path).as_ref(), old, new })
    }

    fn apply(&self, files: &Files) -> Result<()> {
        let full = files.root.join(self.path);
        let folders = || full.ancestors().skip(1).take_while(|folder| *folder != files.root);
        ensure!(!folders().any(Path::is_symlink), "a link leads out of the workspace");
        let replaces = self.old.content(files)?.is_some();
        let Some(bytes) = self.new.content(files)? else {
            std::fs::remove_file(&full)?;
            folders().try_for_each(std::fs::remove_dir).ok();
            return Ok(());
        };
        if !replaces && full.symlink_metadata().is_ok() {
            // Only an empty folder gives way.
            std::fs::remove_dir(&full)?;
        }
        write(&full, self.new.mode, &bytes)
    }
}

fn write(path: &Path, mode: &str, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().context("a file has a folder")?;
    std::fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    if mode == LINK {
        builder.make_in(folder, |link| std::os::unix::fs::symlink(OsStr::from_bytes(bytes), link))?.persist(path)?;
        return Ok(());
    }
    // Git keeps only the executable bit. A private file stays private.
    let present = path.symlink_metadata().ok().filter(|file| file.is_file());
    let access = present.map_or(0o666, |file| file.permissions().mode() & 0o666);
    let execute = if mode == EXECUTABLE { (access & 0o444) >> 2 } else { 0 };
    let mut file = builder.permissions(Permissions::from_mode(access | execute)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
