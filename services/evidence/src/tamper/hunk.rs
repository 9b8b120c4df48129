//! The hunks of a file, line by line.

use crate::diff::{FileDiff, line_count, split_before};

/// Git itself writes at most 80.
const MAX_HEADING_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Line<'a> {
    /// Without the diff's prefix and the line break.
    pub text: &'a str,
    /// The line of the diff, counted from 1.
    pub number: u64,
    /// Removed or added, rather than context.
    pub changed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Hunk<'a> {
    /// What git found above the hunk, such as the enclosing function. May be empty.
    pub heading: &'a str,
    pub starts_file: bool,
    /// The lines after the `@@` line.
    pub body: &'a str,
    first_line: u64,
}

pub fn hunks<'a>(file: &FileDiff<'a>) -> impl Iterator<Item = Hunk<'a>> + use<'a> {
    let mut next_line = file.line + line_count(file.header());
    split_before(file.hunks, "\n@@ ").filter_map(move |text| {
        let (header, body) = text.split_once('\n')?;
        let first_line = next_line + 1;
        next_line += line_count(text);
        let (ranges, heading) = header.split_once(" @@")?;
        let starts_file = matches!(ranges.strip_prefix("@@ -")?.split([',', ' ']).next(), Some("0" | "1"));
        let heading = heading[..heading.floor_char_boundary(MAX_HEADING_BYTES)].trim();
        Some(Hunk { heading, starts_file, body, first_line })
    })
}

impl<'a> Hunk<'a> {
    /// The lines as they were, or as they are now.
    pub fn side(&self, side: Side) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        let own = if side == Side::Old { '-' } else { '+' };
        self.body.lines().zip(self.first_line..).filter_map(move |(line, number)| {
            let changed = line.starts_with(own);
            let text = if line.is_empty() { line } else { line.strip_prefix([own, ' '])? };
            Some(Line { text: text.strip_prefix('\u{feff}').unwrap_or(text), number, changed })
        })
    }

    pub fn changed(&self, side: Side) -> impl Iterator<Item = Line<'a>> + use<'a> {
        self.side(side).filter(|line| line.changed)
    }
}

impl Line<'_> {
    pub fn indent(&self) -> usize {
        self.text.len() - self.text.trim_ascii_start().len()
    }
}
