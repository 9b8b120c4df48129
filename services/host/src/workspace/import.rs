//! Stores files as a git tree. `git fast-import` takes the bytes as they are: no index, filter or attribute is involved.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use goalpost_schemas::Hash;

use super::git::Git;
use super::scan::Content;

/// No ref points to the last tree, so it is built upon only for a small part of the day that git keeps it.
const MAX_TREE_AGE: Duration = Duration::from_secs(3600);

/// The tree that was stored last. The next one costs only what differs from it.
#[derive(Default)]
pub struct Importer {
    tree: Option<(String, SystemTime)>,
    files: HashMap<OsString, Hash>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// A baseline or a checkpoint, which must survive a power cut.
    Lasting,
    Passing,
}

impl Importer {
    /// Returns the id of a tree that holds `files`.
    pub fn store(&mut self, git: &Git, root: &Path, files: &HashMap<&OsStr, Hash>, keep: Durability) -> Result<String> {
        // Taken, so that after an error the next call starts from nothing.
        let last = self.tree.take().filter(|(_, at)| at.elapsed().is_ok_and(|age| age < MAX_TREE_AGE));
        if last.is_none() {
            self.files.clear();
        }
        let gone: Vec<_> = self.files.extract_if(|path, _| !files.contains_key(path.as_os_str())).collect();
        let changed: Vec<_> = files.iter().filter(|(path, id)| self.files.get(**path) != Some(id)).collect();
        if let Some(last) = last.as_ref().filter(|_| gone.is_empty() && changed.is_empty()) {
            return Ok(self.tree.insert(last.clone()).0.clone());
        }
        let feed = |git: &mut dyn Write| {
            git.write_all(b"commit refs/import\nmark :1\ncommitter goalpost <> 0 +0000\ndata 0\n\n")?;
            last.iter().try_for_each(|(tree, _)| writeln!(git, "M 040000 {tree} \"\""))?;
            gone.iter().try_for_each(|(path, _)| writeln!(git, "D {}", quoted(path)))?;
            for (path, _) in changed {
                match write_file(git, root, path)? {
                    Some(id) => self.files.insert(path.into(), id),
                    None => self.files.remove(*path),
                };
            }
            // Only the tree is wanted. The reset leaves no ref for two processes to fight over.
            git.write_all(b"\nls :1 \"\"\nreset refs/import\n")
        };
        let fsync = if keep == Durability::Lasting { "core.fsync=objects" } else { "core.fsync=none" };
        let tree = git.stream(&["-c", fsync, "fast-import", "--quiet", "--depth=0"], feed, read_tree_id)?;
        Ok(self.tree.insert((tree, SystemTime::now())).0.clone())
    }
}

fn write_file(git: &mut dyn Write, root: &Path, path: &OsStr) -> std::io::Result<Option<Hash>> {
    let Some(file) = Content::read(root, Path::new(path)) else {
        return writeln!(git, "D {}", quoted(path)).map(|()| None);
    };
    writeln!(git, "M {} inline {}\ndata {}", file.mode, quoted(path), file.bytes.len())?;
    git.write_all(&file.bytes)?;
    git.write_all(b"\n")?;
    Ok(Some(file.id))
}

fn read_tree_id(answer: &mut dyn BufRead) -> Result<String> {
    let answer = std::io::read_to_string(answer)?;
    Ok(answer.split_whitespace().nth(2).context("it named no tree")?.to_owned())
}

fn quoted(path: &OsStr) -> String {
    let mut text = String::from('"');
    for &byte in path.as_bytes() {
        if byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\') {
            text.push(byte.into());
        } else {
            text += &format!("\\{byte:03o}");
        }
    }
    text + "\""
}
