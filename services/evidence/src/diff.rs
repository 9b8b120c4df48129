//! Splits a diff into its files.

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};
use memchr::{memchr, memchr_iter, memmem};

/// The parser tries each space of a `diff --git` line as the gap between the paths, in quadratic time.
const MAX_SPACES_IN_HEADER: usize = 100;
pub const MAX_PATH_BYTES: usize = 4096;

/// One file's part of a diff.
#[derive(Debug, Default)]
pub struct FileDiff<'a> {
    /// Absent for a new file.
    pub old: Option<String>,
    /// Absent for a deleted file.
    pub new: Option<String>,
    pub content: Content,
    pub old_mode: Option<FileMode>,
    pub new_mode: Option<FileMode>,
    /// Header and hunks.
    pub text: &'a str,
    /// The end of `text`, from the first `@@` line.
    pub hunks: &'a str,
    /// Where `text` starts in the diff, counted from 1.
    pub line: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Content {
    Text,
    /// A binary or a lock file: only that it changed is known.
    Summary,
    /// Not a diff that git would write. The paths are a guess.
    #[default]
    Unreadable,
}

impl<'a> FileDiff<'a> {
    /// The path that it has now, or last had.
    pub fn path(&self) -> &str {
        self.new.as_deref().or(self.old.as_deref()).unwrap_or_default()
    }

    /// Both sides of a rename; otherwise the one path.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.old.iter().chain(self.new.iter().filter(|_| self.new != self.old)).map(String::as_str)
    }

    pub fn header(&self) -> &'a str {
        &self.text[..self.text.len() - self.hunks.len()]
    }
}

/// Every line that is not blank belongs to exactly one of the files.
pub fn files(diff: &str) -> Vec<FileDiff<'_>> {
    let mut files = Vec::new();
    let mut line = 1;
    for mut rest in split_before(diff, "\ndiff --git ") {
        while !rest.trim_start().is_empty() {
            let file = first_file(rest).unwrap_or_else(|| unreadable(rest));
            rest = &rest[file.text.len()..];
            let lines = line_count(file.text);
            files.push(FileDiff { line, ..file });
            line += lines;
        }
        line += line_count(rest);
    }
    files
}

/// Cuts `text` after the line break that begins each `marker`.
pub fn split_before<'a>(text: &'a str, marker: &'static str) -> impl Iterator<Item = &'a str> {
    let ends = memmem::find_iter(text.as_bytes(), marker).map(|at| at + 1).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]))
}

pub fn line_count(text: &str) -> u64 {
    memchr_iter(b'\n', text.as_bytes()).count() as u64
}

fn first_file(text: &str) -> Option<FileDiff<'_>> {
    let is_git = text.starts_with("diff --git ");
    let spaces = || text.bytes().take_while(|&byte| byte != b'\n').filter(|&byte| byte == b' ').count();
    // The parser would take `From ` for the start of an email, and skip ahead.
    if text.starts_with("From ") || is_git && spaces() > MAX_SPACES_IN_HEADER {
        return None;
    }
    let options = if is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    // As bytes, because a quoted path need not be UTF-8.
    let patch = PatchSet::parse_bytes(text.as_bytes(), options).next()?.ok()?;
    let (old, new) = paths(patch.operation());
    let hunks = patch.patch().as_text().map(diffy::Patch::hunks);
    let start = header_bytes(text)?;
    let (rest, lines) = (&text[start..], hunks.into_iter().flatten().map(|hunk| 1 + hunk.lines().len()).sum());
    // Git's hunks usually run up to the next file, and lines are counted much faster than they are walked.
    let takes_all = is_git && rest.ends_with('\n') && line_count(rest) == lines as u64;
    let length = if takes_all { rest.len() } else { hunk_bytes(rest, lines) };
    let is_sound = (length > 0 || is_git && start == text.len())
        && old.iter().chain(&new).all(|path| (1..=MAX_PATH_BYTES).contains(&path.len()));
    is_sound.then(|| FileDiff {
        old,
        new,
        content: if hunks.is_some() { Content::Text } else { Content::Summary },
        old_mode: patch.old_mode().copied(),
        new_mode: patch.new_mode().copied(),
        text: &text[..start + length],
        hunks: &text[start..start + length],
        line: 0,
    })
}

fn paths(operation: &FileOperation<[u8]>) -> (Option<String>, Option<String>) {
    let plain = |path: &[u8]| Some(String::from_utf8_lossy(path).into_owned());
    let without = |prefix: &[u8], path: &[u8]| plain(path.strip_prefix(prefix).unwrap_or(path));
    match operation {
        FileOperation::Delete(path) => (without(b"a/", path), None),
        FileOperation::Create(path) => (None, without(b"b/", path)),
        FileOperation::Modify { original, modified } => (without(b"a/", original), without(b"b/", modified)),
        FileOperation::Rename { from, to } => (plain(from), plain(to)),
        FileOperation::Copy { to, .. } => (None, plain(to)),
    }
}

/// The length of what precedes the first hunk, unless changed lines hide there.
fn header_bytes(text: &str) -> Option<usize> {
    let mut names = ["--- ", "+++ "].into_iter();
    let mut length = 0;
    for line in text.split_inclusive('\n').take_while(|line| !line.starts_with("@@ ")) {
        if line.starts_with(['+', '-']) && !line.starts_with(names.next()?) {
            return None;
        }
        length += line.len();
    }
    (length > 0).then_some(length)
}

/// The length of the first `lines` lines, with the `\ No newline` notes among and after them.
fn hunk_bytes(text: &str, mut lines: usize) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while let Some(&first) = bytes.get(at).filter(|&&first| lines > 0 || first == b'\\') {
        lines -= usize::from(first != b'\\');
        at = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |end| at + end + 1);
    }
    at
}

fn unreadable(text: &str) -> FileDiff<'_> {
    let named = |prefix: &str| {
        let path = text.lines().take(8).find_map(|line| line.strip_prefix(prefix))?.trim_end();
        (path.len() <= MAX_PATH_BYTES).then(|| path.to_owned())
    };
    FileDiff { old: named("--- a/"), new: named("+++ b/"), text, hunks: &text[text.len()..], ..FileDiff::default() }
}
