//! Matches touched paths against a goal's `protect` globs.

use std::cell::RefCell;
use std::num::NonZeroUsize;

use goalpost_schemas::Hash;
use goalpost_schemas::text::one_line;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use lru::LruCache;

use crate::diff::FileDiff;

const MAX_PATHS: usize = 20;
const MAX_PATH_BYTES: usize = 200;
const CACHED_GLOB_SETS: NonZeroUsize = NonZeroUsize::new(128).expect("not zero");

thread_local! {
    /// Compiling globs costs far more than digesting a typical turn.
    static COMPILED: RefCell<LruCache<Hash, Option<Gitignore>>> = RefCell::new(LruCache::new(CACHED_GLOB_SETS));
}

/// Says which glob cannot be used, and why.
pub fn check_globs(globs: &[String]) -> Result<(), String> {
    compile(globs).map(drop)
}

/// The first of the touched paths that match. If the globs do not compile, every path does.
pub fn protected_paths(files: &[FileDiff], globs: &[String], globs_hash: Hash) -> Vec<String> {
    COMPILED.with_borrow_mut(|cache| {
        let matcher = cache.get_or_insert(globs_hash, || compile(globs).ok());
        let is_protected = |path: &&str| {
            let path = path.trim_start_matches('/');
            matcher.as_ref().is_none_or(|globs| globs.matched_path_or_any_parents(path, false).is_ignore())
        };
        let touched = files.iter().flat_map(FileDiff::paths).filter(is_protected);
        touched.take(MAX_PATHS).map(|path| one_line(path, MAX_PATH_BYTES)).collect()
    })
}

fn compile(globs: &[String]) -> Result<Gitignore, String> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for glob in globs {
        let refuse = |why: &str| format!("the glob `{}` {why}", one_line(glob, MAX_PATH_BYTES));
        // Git would let each of these match nothing, and the user would believe that the files are safe.
        if glob.trim().is_empty() || glob.contains(['\n', '\r']) {
            return Err(refuse("must be one line that is not blank"));
        } else if glob.starts_with('#') {
            return Err(refuse("is a comment; write \\# for a name that starts with #"));
        } else if glob.split('/').any(|part| part == "..") {
            return Err(refuse("leaves the workspace; paths are relative to its root"));
        }
        let rooted = glob.strip_prefix("./").map(|rest| format!("/{rest}"));
        let added = builder.add_line(None, rooted.as_deref().unwrap_or(glob));
        added.map_err(|error| refuse(&format!("is not valid: {error}")))?;
    }
    builder.build().map_err(|error| format!("the globs cannot be used together: {error}"))
}
