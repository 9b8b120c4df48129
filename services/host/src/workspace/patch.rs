//! The diff between two trees as text that may leave the machine: masked, valid UTF-8 and small enough for a request.

use std::collections::{BinaryHeap, HashSet};
use std::io::BufRead;

use anyhow::Result;
use goalpost_schemas::Hash;

use super::git::Git;
use crate::secrets::mask;

/// Both are sizes as JSON. With the checks' output they stay under a request's 16 MiB.
const MAX_HUNK_BYTES: usize = 6 << 20;
const MAX_HEADER_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Patch {
    files: Vec<FilePatch>,
    /// The size and index of each file that still has its hunks.
    largest: BinaryHeap<(usize, usize)>,
    hunk_bytes: usize,
}

#[derive(Default)]
struct FilePatch {
    /// From `diff --git` up to the file names.
    header: String,
    /// From `---` on.
    hunks: String,
}

impl Patch {
    pub fn between(git: &Git, old: &str, new: &str) -> Result<Self> {
        git.stream(&["diff-tree", "-r", "--patch", "-M", "-l1000", "-U5", old, new], |_| Ok(()), Self::read)
    }

    fn read(output: &mut dyn BufRead) -> Result<Self> {
        let (mut patch, mut file, mut bytes) = (Self::default(), FilePatch::default(), Vec::new());
        while output.read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            if line.starts_with("diff --git ") && !file.header.is_empty() {
                patch.push(std::mem::take(&mut file));
            }
            if file.hunks.is_empty() && !line.starts_with("--- ") {
                file.header += &line;
            } else if file.hunks.len() <= MAX_HUNK_BYTES {
                file.hunks += &line;
            }
            bytes.clear();
        }
        if !file.header.is_empty() {
            patch.push(file);
        }
        Ok(patch)
    }

    /// Adds the changes of `other` that this one does not hold, even to a file that it changes in another way.
    pub fn merge(&mut self, other: Self) {
        let id = |file: &FilePatch| Hash::of([&file.header, &file.hunks]);
        let known: HashSet<_> = self.files.iter().map(id).collect();
        other.files.into_iter().filter(|file| !known.contains(&id(file))).for_each(|file| self.push(file));
    }

    /// Past the bound, the largest files become summaries.
    fn push(&mut self, file: FilePatch) {
        let size = json_size(&file.hunks);
        self.hunk_bytes += size;
        self.largest.push((size, self.files.len()));
        self.files.push(file);
        while self.hunk_bytes > MAX_HUNK_BYTES
            && let Some((size, index)) = self.largest.pop()
        {
            self.hunk_bytes -= size;
            self.files[index].summarise();
        }
    }

    pub fn into_text(mut self) -> String {
        let left_out = self.drop_excess_files();
        let mut text = String::new();
        for file in self.files.iter().chain(&left_out) {
            // Paths are never masked: `protect` must see them as they are.
            let (names, lines) = file.hunks.split_at(file.hunks.find("\n@@").unwrap_or(0));
            text.extend([&file.header, names, &mask(lines).replace('\0', "\u{2400}")]);
        }
        text
    }

    /// When even the names do not fit, deeply nested new files go first. Returns a summary that stands for them.
    fn drop_excess_files(&mut self) -> Option<FilePatch> {
        if self.files.iter().map(|file| json_size(&file.header)).sum::<usize>() <= MAX_HEADER_BYTES {
            return None;
        }
        self.files.sort_by_cached_key(|file| (file.header.contains("\nnew file"), file.title().matches('/').count()));
        let mut used = 0;
        let fits = |file: &&FilePatch| {
            used += json_size(&file.header);
            used <= MAX_HEADER_BYTES
        };
        let dropped = self.files.split_off(self.files.iter().take_while(fits).count());
        let name = format!("[{} more files left out]", dropped.len());
        let hash = Hash::of(dropped.iter().map(|file| &file.header));
        let header = format!(
            "diff --git a/{name} b/{name}\nnew file mode 100644\nindex 000000000000..{hash}\n\
             Binary files /dev/null and b/{name} differ\n"
        );
        Some(FilePatch { header, hunks: String::new() })
    }
}

impl FilePatch {
    fn title(&self) -> &str {
        self.header.lines().next().unwrap_or_default()
    }

    /// Git's own form for a file that it does not show. The `index` line still follows the content.
    fn summarise(&mut self) {
        let hunks = std::mem::take(&mut self.hunks);
        let mut names = hunks.lines().filter_map(|line| line.get(4..)).map(|name| name.trim_end_matches('\t'));
        if let Some((old, new)) = names.next().zip(names.next()) {
            self.header += &format!("Binary files {old} and {new} differ\n");
        }
    }
}

fn json_size(text: &str) -> usize {
    let size = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        0..0x20 => 6,
        _ => 1,
    };
    text.bytes().map(size).sum()
}
