//! The hunks of a file, line by line.

use crate::diff::{FileDiff, line_count, split_before};

/// Git itself writes at most 80.
const MAX_HEADING_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Line<'a> {
    /// Without the diff's prefix and the line break.
    pub text: &'a str,
    pub indent: usize,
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
    /// How many lines the old and the new side have.
    lengths: [usize; 2],
}

pub fn hunks<'a>(file: &FileDiff<'a>) -> impl Iterator<Item = Hunk<'a>> + use<'a> {
    let mut next_line = file.line + line_count(file.header());
    split_before(file.hunks, "\n@@ ").filter_map(move |text| {
        let (header, body) = text.split_once('\n')?;
        let first_line = next_line + 1;
        next_line += line_count(text);
        let (ranges, heading) = header.split_once(" @@")?;
        let (old, new) = ranges.strip_prefix("@@ -")?.split_once(' ')?;
        let starts_file = matches!(old.split(',').next(), Some("0" | "1"));
        let lengths =
            [old, new].map(|range| range.split_once(',').map_or(1, |(_, length)| length.parse().unwrap_or(1)));
        let heading = heading[..heading.floor_char_boundary(MAX_HEADING_BYTES)].trim();
        Some(Hunk { heading, starts_file, body, first_line, lengths })
    })
}

impl<'a> Hunk<'a> {
    /// Each line with its side. Context is on both, and has none.
    pub fn lines(&self) -> impl Iterator<Item = (Option<Side>, Line<'a>)> + Clone + use<'a> {
        lines(self.body).zip(self.first_line..).filter_map(|(line, number)| {
            let side = match line.as_bytes().first() {
                None | Some(b' ') => None,
                Some(b'-') => Some(Side::Old),
                Some(b'+') => Some(Side::New),
                Some(_) => return None,
            };
            let text = line.get(1..).unwrap_or_default();
            let text = text.strip_prefix('\u{feff}').unwrap_or(text);
            let indent = text.len() - text.trim_ascii_start().len();
            Some((side, Line { text, indent, number, changed: side.is_some() }))
        })
    }

    /// The lines as they were, or as they are now.
    pub fn side(&self, side: Side) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        let has_lines = self.lines_on(side) > 0;
        let lines = self.lines().take_while(move |_| has_lines);
        lines.filter_map(move |(own, line)| own.is_none_or(|own| own == side).then_some(line))
    }

    pub fn lines_on(&self, side: Side) -> usize {
        self.lengths[side as usize]
    }

    pub fn changed(&self, side: Side) -> impl Iterator<Item = Line<'a>> + use<'a> {
        self.side(side).filter(|line| line.changed)
    }
}

/// As `str::lines`, with a vectorised search.
fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes())
        .chain((!text.is_empty() && !text.ends_with('\n')).then_some(text.len()));
    ends.scan(0, |start, end| {
        let line = &text[std::mem::replace(start, end + 1)..end];
        Some(line.strip_suffix('\r').unwrap_or(line))
    })
}
