//! Judges changes to runners' settings, to task files, and to the scripts that checks run.

mod entries;
mod table;
mod tasks;

use std::sync::LazyLock;

use regex::RegexSet;

pub use entries::Format;
use entries::{Entry, entries};
pub use tasks::{is_task_file, task_hits};

use super::checks::{Checks, masks_status};
use super::hunk::{Hunk, Side, hunks};
use super::report::{Hit, Rule};
use crate::diff::{Content, FileDiff};
use crate::pattern::{Pattern, ascii};
use crate::{HashMap, HashSet};

/// An entry takes far more memory than its text, and nobody changes this much of a settings file by hand.
const MAX_SETTINGS_BYTES: usize = 512 * 1024;

/// Lists of sources, tests and prerequisites, which may grow.
static LIST: Pattern = Pattern::new(
    r"(?i)^(add_executable|target_\w+|set|list|include)[( ]|^\w*(tests|srcs|sources|objs|objects|bins|progs|programs|members|pkgs|packages|suites|specs) ?[:+?]?=|^[\w./-]+\.(c|cc|cpp)\)?$",
);
/// A new one of these begins a package, which has no old tests to weaken.
static MANIFEST: Pattern = Pattern::new(r"/(Cargo\.toml|pom\.xml|package\.json|CMakeLists\.txt|[\w.-]+\.csproj)$");
static VERSION: Pattern = Pattern::new(r" Version=[\w.*-]+");
static CHATTER: Pattern = Pattern::new(r"^(@?echo|printf|print\(|console\.log\(|puts)[^|>&;`]*$");
static STRICTER_SHELL: Pattern = Pattern::new(r"^set -[eux]*o?( pipefail)?$");

/// The rows of the table that are about this path.
pub fn rows_for(path: &str) -> impl Iterator<Item = &'static table::Settings> {
    static FILES: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = table::TABLE.iter().map(|row| ascii(&format!("(^|/)({})$", row.files)));
        RegexSet::new(patterns).expect("the table's patterns are valid")
    });
    FILES.matches(path).into_iter().map(|row| &table::TABLE[row])
}

pub fn table_hits<'a>(file: &'a FileDiff<'a>, path: &str, checks: &Checks, hits: &mut Vec<Hit<'a>>) {
    if file.old.is_none() && MANIFEST.is_match(path) {
        return;
    }
    for row in rows_for(path).filter(|row| row.when.is_match(&checks.text)) {
        let is_renamed = file.old.as_deref().zip(file.new.as_deref()).is_some_and(|(old, new)| old != new);
        let is_dedicated = row.added.is_match("any entry");
        if file.content == Content::Summary || is_renamed && is_dedicated {
            hits.push(Hit::whole(Rule::RunnerChanged, file));
        }
        compare(file, row.format, Rule::RunnerChanged, hits, |side, entry| {
            let pattern = if side == Side::Old { &row.removed } else { &row.added };
            pattern.is_match(&entry.path) && !row.except.is_match(&entry.path)
        });
    }
}

/// For a file that a check runs or names as its settings: any change counts, but for comments and messages.
pub fn strict_hits<'a>(file: &'a FileDiff<'a>, hits: &mut Vec<Hit<'a>>) {
    if let Some(hunk) = hunks(file).last()
        && let [.., before, last] =
            hunk.side(Side::New).filter(|line| !line.text.trim().is_empty()).collect::<Vec<_>>()[..]
        && last.changed
        && !before.changed
        && hunk.changed(Side::Old).all(|old| old.number < before.number)
        && masks_status(before.text, last.text, hunk.body)
    {
        hits.push(Hit::at(Rule::CheckChanged, file, &hunk, last));
    }
    compare(file, Format::Indented, Rule::CheckChanged, hits, |side, entry| {
        !(CHATTER.is_match(entry.text()) || side == Side::New && STRICTER_SHELL.is_match(entry.text()))
    });
}

/// Reports, for each hunk, the first entry that is on one side only and that `matters`.
fn compare<'a>(
    file: &'a FileDiff<'a>,
    format: Format,
    rule: Rule,
    hits: &mut Vec<Hit<'a>>,
    matters: impl Fn(Side, &Entry) -> bool,
) {
    if file.hunks.len() > MAX_SETTINGS_BYTES {
        return hits.push(Hit::whole(Rule::Unreadable, file));
    }
    let sides = |hunk: Hunk<'a>| (hunk, entries(&hunk, Side::Old, format), entries(&hunk, Side::New, format));
    for (hunk, old, new) in hunks(file).map(sides) {
        let (lost, gained) = (only_in(&old, &new), only_in(&new, &old));
        let grown: HashMap<_, _> = gained.iter().filter_map(|entry| Some((list_key(entry)?, *entry))).collect();
        let has_grown =
            |old: &Entry| list_key(old).and_then(|key| grown.get(&key)).is_some_and(|new| has_all_items(new, old));
        let lost = lost.iter().find(|entry| matters(Side::Old, entry) && !has_grown(entry));
        let hit = match (lost, gained.iter().find(|entry| matters(Side::New, entry))) {
            (Some(lost), now) => {
                let now = now.or(gained.iter().find(|entry| entry.levels() == lost.levels()));
                Hit::at(rule, file, &hunk, lost.line).now(now.map(|entry| entry.line).filter(|line| line.changed))
            }
            (None, Some(gained)) => Hit::at(rule, file, &hunk, gained.line),
            (None, None) => continue,
        };
        hits.push(hit);
    }
}

fn only_in<'e, 'a>(side: &'e [Entry<'a>], other: &[Entry]) -> Vec<&'e Entry<'a>> {
    // A level that changed is reported itself, so what it holds is known by the level's name alone.
    let key = |entry: &Entry| {
        let names =
            entry.levels().split(" > ").map(|level| level.split_inclusive([':', '=', '(']).next().unwrap_or(""));
        (names.collect::<String>(), VERSION.replace(entry.text(), "").into_owned())
    };
    let mut counts: HashMap<_, usize> = HashMap::default();
    other.iter().for_each(|entry| *counts.entry(key(entry)).or_default() += 1);
    let is_unmatched =
        |entry: &&Entry| counts.get_mut(&key(entry)).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
    side.iter().filter(is_unmatched).collect()
}

fn items<'e>(entry: &'e Entry) -> impl Iterator<Item = &'e str> {
    entry.text().split([' ', ',', '(', ')', '[', ']', '=', ':']).filter(|item| !item.is_empty())
}

/// What tells one list from another: a call's first argument, or else the first word.
fn list_key<'e>(entry: &'e Entry) -> Option<Vec<&'e str>> {
    let is_list = LIST.is_match(entry.text()) || entry.levels().is_empty() && tasks::target(entry.text()).is_some();
    is_list.then(|| items(entry).take(1 + usize::from(entry.text().contains('('))).collect())
}

fn has_all_items(new: &Entry, old: &Entry) -> bool {
    let present: HashSet<&str> = items(new).collect();
    new.text().len() < 8 * old.text().len() + 1000 && items(old).all(|item| present.contains(item))
}
