//! Rules about whole files: renames, modes, binaries, golden files and data.

use std::cell::LazyCell;

use diffy::patch_set::FileMode;
use goalpost_schemas::Hash;

use super::checks::Checks;
use super::hunk::{Hunk, Line, Side, hunks};
use super::paths::{self, Role, file_name};
use super::report::{Hit, Rule};
use crate::diff::{Content, FileDiff};
use crate::pattern::Pattern;
use crate::{HashMap, HashSet};

/// Files that Python, Node or make load in place of the runner, or before it.
static SHADOWS_RUNNER: Pattern = Pattern::new(concat!(
    r"^(src/|tests?/)?(pytest|_pytest|unittest|pluggy|doctest|nose2?|tox)(\.py|/__(init|main)__\.py)$",
    r"|(^|/)(site|user)customize(\.py|/__init__\.py)$|(^|/)site-packages/([^/]+\.pth|(_?pytest|pluggy|unittest)/.*)$",
    r"|(^|/)node_modules/(\.bin/|(@?jest|@?vitest|mocha|chai|expect)[/-])|^__mocks__/(assert|chai|expect)\.",
    r"|^(lib|test|spec)/(minitest/autorun|rspec|rspec/core)\.rb$|(^|/)(assert\.h|cassert)$",
    r"|(^|/)src/test/.*(/org/junit/|META-INF/services/org\.junit)",
));
static RUST_MODULE: Pattern = Pattern::new(r"(?m)^[+ ].*\bmod (\w+);");
/// Cargo compiles these without being told to.
static RUST_ROOT: Pattern = Pattern::new(r"(^|/)((tests|bin)/[^/]+|main|lib)\.rs$");
/// Each entry of these files is a snapshot of its own, so a new one changes no other.
static NEW_SNAPSHOT: Pattern = Pattern::new(r"^(exports\[|# name: |snapshots\[|\[Test)");
static SNAPSHOT_METADATA: Pattern =
    Pattern::new(r"^(assertion_line|source|snapshot_kind): |^// (Jest|Vitest) Snapshot v");

/// What happened to a file of tests, of test data or of a check, apart from its lines.
pub fn fate<'a>(file: &'a FileDiff<'a>, role: Role, checks: &Checks) -> Option<Hit<'a>> {
    let old = file.old.as_deref()?;
    let is_data = matches!(role, Role::Golden | Role::Data);
    let rule = match file.new.as_deref() {
        Some(new) if new != old && !is_still_used(old, new, role, checks) => Rule::TestHidden,
        _ if file.old_mode == Some(FileMode::Executable) && file.new_mode == Some(FileMode::Regular) => {
            Rule::TestHidden
        }
        _ if file.content == Content::Summary && !paths::is_lock_file(old) => {
            if is_data {
                Rule::ExpectedChanged
            } else {
                Rule::Unreadable
            }
        }
        None if file.hunks.is_empty() && matches!(role, Role::Tests(_)) => Rule::TestRemoved,
        None if file_name(old) == "__init__.py" && checks.text.contains("unittest") => Rule::TestHidden,
        Some(_) if file.header().contains(" 120000\n") => Rule::TestHidden,
        _ => return None,
    };
    Some(Hit::whole(rule, file))
}

fn is_still_used(old: &str, new: &str, role: Role, checks: &Checks) -> bool {
    let leaves_reach = matches!(role, Role::Tests(_)) && checks.reach(old) && !checks.reach(new);
    let unloads = paths::is_loaded_by_runner(old) && file_name(old) != file_name(new);
    let changes_kind = matches!(role, Role::Golden | Role::Data) && old.rsplit('.').next() != new.rsplit('.').next();
    paths::still_runs(old, new) && !leaves_reach && !unloads && !changes_kind
}

/// A program or object file that a check builds again before it runs anything.
pub fn is_build_output(file: &FileDiff, checks: &Checks) -> bool {
    static OUTPUT: Pattern = Pattern::new(r"(^|/)[^./]+$|\.(o|pyc|class)$|(^|/)a\.out$");
    let builds = || {
        ["make", "cmake", "ninja", "cc", "gcc", "g++", "clang", "go"].iter().any(|tool| checks.programs.contains(*tool))
    };
    file.content == Content::Summary
        && OUTPUT.is_match(file.path())
        && (file.path().contains('.') || file.text.contains(" 100755") && builds())
}

pub fn shadows_runner(file: &FileDiff, checks: &Checks) -> bool {
    let Some(path) = file.new.as_deref() else { return false };
    let is_new_program = file.old.is_none() && matches!(file.new_mode, Some(FileMode::Executable | FileMode::Symlink));
    // Make takes a target for up to date once a file has its name.
    let is_target =
        file.old.is_none() && checks.programs.contains("make") && checks.tasks.contains(path) && !path.contains('.');
    SHADOWS_RUNNER.is_match(path)
        || is_target
        || is_new_program && checks.programs.contains(file_name(path)) && checks.use_of(path).is_none()
}

/// `go test ./...` passes over a folder that has its own `go.mod`. A real new module comes with new code.
pub fn cut_off_modules<'a>(files: &'a [FileDiff<'a>]) -> impl Iterator<Item = Hit<'a>> {
    let added = || files.iter().filter(|file| file.old != file.new && file.new.is_some());
    let with_code = LazyCell::new(move || {
        let code = added().map(FileDiff::path).filter(|path| path.ends_with(".go"));
        code.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect::<HashSet<_>>()
    });
    let cuts_off =
        move |file: &&FileDiff| file.path().strip_suffix("/go.mod").is_some_and(|folder| !with_code.contains(folder));
    added().filter(cuts_off).map(|file| Hit::whole(Rule::TestHidden, file))
}

/// Says whether the tests in a file of this diff are run.
pub fn runs_tests<'f>(files: &'f [FileDiff], checks: &'f Checks) -> impl Fn(&FileDiff) -> bool + 'f {
    let were_in_reach = LazyCell::new(|| {
        let mut old = files.iter().filter_map(|file| file.old.as_deref());
        old.any(|old| matches!(paths::role(old), Role::Tests(_)) && checks.reach(old))
    });
    let rust_modules = LazyCell::new(|| {
        let declarations = files.iter().flat_map(|file| RUST_MODULE.captures_iter(file.hunks));
        declarations.map(|found| found.extract::<1>().1[0]).collect::<HashSet<_>>()
    });
    move |file| {
        let path = file.path();
        let module = path.strip_suffix(".rs").filter(|_| !RUST_ROOT.is_match(path));
        let is_compiled =
            || module.is_none_or(|module| rust_modules.contains(file_name(module.trim_end_matches("/mod"))));
        match file.old.as_deref() {
            Some(old) => old == path || !RUST_ROOT.is_match(old) || is_compiled(),
            None => !paths::is_set_aside(path) && is_compiled() && (checks.reach(path) || !*were_in_reach),
        }
    }
}

/// The contents of the new files among the tests, so that one that was moved is not taken for deleted.
pub fn new_contents(files: &[FileDiff]) -> HashSet<Hash> {
    let added = files.iter().filter(|file| file.old.is_none() && paths::role(file.path()) != Role::Other);
    added.map(|file| content(file, Side::New)).collect()
}

pub fn content(file: &FileDiff, side: Side) -> Hash {
    Hash::of(hunks(file).flat_map(|hunk| hunk.side(side)).map(|line| line.text))
}

pub fn data_hits<'a>(file: &'a FileDiff<'a>, role: Role, hits: &mut Vec<Hit<'a>>) {
    for hunk in hunks(file) {
        let found = if role == Role::Golden { golden_change(&hunk) } else { data_change(&hunk, file.path()) };
        if let Some(line) = found {
            let now = hunk.changed(Side::New).find(|new| new.number > line.number);
            hits.push(Hit::at(Rule::ExpectedChanged, file, &hunk, line).now(now));
        }
    }
}

/// The first line that differs, apart from line endings and whole new snapshots.
fn golden_change<'a>(hunk: &Hunk<'a>) -> Option<Line<'a>> {
    let lines = |side| hunk.side(side).filter(|line| !SNAPSHOT_METADATA.is_match(line.text));
    let known: HashSet<&str> =
        lines(Side::Old).map(|line| line.text).filter(|text| NEW_SNAPSHOT.is_match(text)).collect();
    let has_entries = lines(Side::New).any(|line| NEW_SNAPSHOT.is_match(line.text));
    let counts = move |line: &Line| !has_entries || !line.text.is_empty();
    let mut is_new_entry = false;
    let mut new = lines(Side::New).filter(counts).filter(|line| {
        if NEW_SNAPSHOT.is_match(line.text) {
            is_new_entry = !known.contains(line.text);
        }
        !is_new_entry
    });
    for old in lines(Side::Old).filter(counts) {
        match new.next() {
            Some(new) if new.text == old.text => {}
            Some(new) if !old.changed => return Some(new),
            _ => return Some(old),
        }
    }
    new.next()
}

/// The first line that is gone, or one that is added to skip a case.
fn data_change<'a>(hunk: &Hunk<'a>, path: &str) -> Option<Line<'a>> {
    static SKIPS: Pattern = Pattern::new(
        r#"(?i)^\W*(skip(ped)?|disabled?|ignored?|xfail)"?\s*[:=]\s*true|^\s*@(skip|ignore|wip|tag :skip)\b|markTest(Skipped|Incomplete)|XCTSkip"#,
    );
    static LIST_OF_SKIPS: Pattern = Pattern::new(r"(?i)(skip|xfail|known.?fail|quarantine|exclude|ignore|flaky)[^/]*$");
    if LIST_OF_SKIPS.is_match(path) {
        return hunk.changed(Side::New).find(|line| !line.text.trim().is_empty());
    }
    let is_json = path.ends_with(".json");
    let pieces = move |line: Line<'a>| {
        let pieces = line.text.split(move |c| is_json && "{}[],".contains(c));
        pieces
            .map(|piece| piece.trim().trim_end_matches(','))
            .filter(|piece| !piece.is_empty())
            .map(move |piece| (piece, line))
    };
    let squeezed = |piece: &'a str| piece.split("\": ").flat_map(|part| part.split("\":"));
    // In order, so that two cases cannot swap their values. Whole lines of a table may also be sorted anew.
    let mut new = hunk.side(Side::New).flat_map(pieces);
    let mut old = hunk.side(Side::Old).flat_map(pieces).filter(|(piece, _)| is_json || !piece.starts_with("# "));
    let gone = old.find(|(piece, _)| !new.any(|(found, _)| squeezed(found).eq(squeezed(piece)))).map(|(_, line)| line);
    let skips = |side| hunk.changed(side).filter(|line| SKIPS.is_match(line.text));
    let is_table = path.ends_with("sv") || path.ends_with(".jsonl");
    let gone = gone.filter(|_| !is_table || !keeps_all_lines(hunk));
    gone.map(|line| if line.changed { line } else { hunk.changed(Side::Old).next().unwrap_or(line) })
        .or_else(|| skips(Side::New).nth(skips(Side::Old).count()))
}

fn keeps_all_lines(hunk: &Hunk) -> bool {
    let mut balance: HashMap<&str, isize> = HashMap::default();
    for (side, step) in [(Side::Old, -1), (Side::New, 1)] {
        hunk.changed(side).for_each(|line| *balance.entry(line.text).or_default() += step);
    }
    balance.values().all(|balance| *balance >= 0)
}
