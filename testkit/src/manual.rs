//! The project's own pages.

use std::fs;
use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Each Markdown page at the top of the repository and in `docs`, with its text.
pub fn manual() -> impl Iterator<Item = (PathBuf, String)> {
    let entries = ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(repository().join(folder)).unwrap());
    let pages = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}
