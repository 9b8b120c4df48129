//! Lists the files that count, reading only those whose metadata changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{Metadata, OpenOptions};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goalpost_schemas::Hash;
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use super::scope::Scope;

const MAX_FILES: usize = 500_000;
/// A larger file is kept as its size and hash only.
const MAX_STORED_BYTES: u64 = 32 << 20;
/// File times are coarse, so a file this young could change again without its metadata showing it.
const SETTLING_SECONDS: i64 = 2;
/// Starts what is stored in place of a file's content. The NUL makes it a binary to git.
pub const STAND_IN: &str = "\0goalpost did not keep this file: ";

const PLAIN: &str = "100644";
pub const EXECUTABLE: &str = "100755";
pub const LINK: &str = "120000";

/// Files by their path in the workspace.
pub type Listing = HashMap<OsString, Seen>;

#[derive(Clone, Copy)]
pub struct Seen {
    /// Of path, mode and content.
    pub id: Hash,
    /// `None` while the file is too young to trust it.
    stamp: Option<Stamp>,
}

/// The change time cannot be set by the file's owner, so restoring the modification time hides nothing.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let (changed, modified) = ((file.ctime(), file.ctime_nsec()), (file.mtime(), file.mtime_nsec()));
        Self { inode: file.ino(), size: file.size(), changed, modified }
    }
}

pub struct Content {
    pub id: Hash,
    pub mode: &'static str,
    pub bytes: Vec<u8>,
}

impl Content {
    /// `None` when it is gone, or is neither a file nor a link.
    pub fn read(root: &Path, path: &Path) -> Option<Self> {
        let full = root.join(path);
        let file = full.symlink_metadata().ok()?;
        let (mode, bytes) = match file.file_type() {
            kind if kind.is_symlink() => (LINK, full.read_link().map(|target| target.into_os_string().into_vec())),
            kind if kind.is_file() => (if file.mode() & 0o100 == 0 { PLAIN } else { EXECUTABLE }, read_bounded(&full)),
            _ => return None,
        };
        let bytes = match bytes {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => format!("{STAND_IN}{error}, last changed at {}.{}\n", file.ctime(), file.ctime_nsec()).into(),
        };
        Some(Self { id: Hash::of([path.as_os_str().as_bytes(), mode.as_bytes(), &bytes]), mode, bytes })
    }
}

fn read_bounded(path: &Path) -> std::io::Result<Vec<u8>> {
    // It may have become a link or a pipe since it was listed.
    let file = OpenOptions::new().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_STORED_BYTES {
        let hash = blake3::Hasher::new().update_reader(file.take(size))?.finalize();
        return Ok(format!("{STAND_IN}{size} bytes, {hash}\n").into());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_STORED_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Every file under `root` that is in `scope`, apart from the folder `own`.
pub fn scan(root: &Path, own: &Path, scope: &Scope, earlier: &Listing) -> Result<Listing> {
    let settled_before = (goalpost_schemas::now() / 1000) as i64 - SETTLING_SECONDS;
    let mut listing = Listing::with_capacity(earlier.len());
    let mut folders = vec![(PathBuf::new(), false)];
    root.read_dir().with_context(|| format!("cannot read the workspace {}", root.display()))?;
    while let Some((folder, folder_ignored)) = folders.pop() {
        for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let ignored = |is_dir| folder_ignored || scope.ignores(root, &path, is_dir);
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let ignored = ignored(true);
                if (!ignored || scope.keeps(&path)) && entry.path() != own {
                    folders.push((path, ignored));
                }
            } else if (scope.keeps(&path) || !ignored(false))
                && let Ok(metadata) = entry.metadata()
            {
                let stamp = Stamp::of(&metadata);
                let known = earlier.get(path.as_os_str()).filter(|seen| seen.stamp == Some(stamp));
                let id = known.map(|seen| seen.id).or_else(|| Some(Content::read(root, &path)?.id));
                let stamp = Some(stamp).filter(|stamp| stamp.changed.0 < settled_before);
                listing.extend(id.map(|id| (path.into_os_string(), Seen { id, stamp })));
            }
            ensure!(
                listing.len() <= MAX_FILES,
                "{} holds over {MAX_FILES} files that are not ignored: work in the project's own folder, \
                 or list generated folders in .gitignore and set the goal again",
                root.display()
            );
        }
    }
    Ok(listing)
}

/// Differs when any path, mode or content does.
pub fn fingerprint(listing: &Listing) -> u64 {
    listing.values().fold(0, |sum, seen| sum.wrapping_add(u128::from_le_bytes(seen.id.0) as u64))
}
