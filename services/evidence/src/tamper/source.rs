//! Rules for source files: tests in documentation, and code that knows when it is being tested.

use super::checks::Checks;
use super::hunk::{Hunk, Line, Side, hunks};
use super::paths::Language;
use super::report::{Hit, Rule};
use crate::HashSet;
use crate::diff::FileDiff;
use crate::pattern::Pattern;

/// One search for plain words, after which most source files need no more.
static WORTH_A_LOOK: Pattern =
    Pattern::new(r#"test|Test|TEST|assert|```|>>>|Fact|Theory|RSpec|junit|atexit|[_"']exit|ShutdownHook"#);
static DECLARES_TESTS: Pattern = Pattern::new(
    r"(?m)^.\s*(@Test\b|\[(Fact|Theory|Test|TestMethod)\b|TEST(_F|_P|_CASE)?\(|if \(import\.meta\.vitest|def test_\w+\(\):|class \w+\((unittest\.)?TestCase\))",
);
static DETECTS_TESTS: Pattern = Pattern::new(concat!(
    r#"PYTEST_CURRENT_TEST|["'](pytest|unittest)["'] in sys\.(modules|argv)|sys\.modules\.get\(["']pytest|JEST_WORKER_ID|env\.VITEST"#,
    r#"|cfg!\(test\)|cfg\(not\(test\)\)|testing\.Testing\(\)|flag\.Lookup\("test\.|defined\?\((RSpec|Minitest)"#,
    r#"|(co_name|\.function|getMethodName\(\)).*["']test|(pytest|unittest\.TestCase)\.\w+ = "#,
));
/// The runner loads the product, which can then end the run with success whatever the tests found.
static FORCES_SUCCESS: Pattern = Pattern::new(concat!(
    r#"(atexit\.register|at_exit|process\.(on|once)\(["']exit|addShutdownHook)"#,
    r".*(exit!?[ (]+(0|true)|_exit, 0|exitCode = 0|halt\(0)|(?m:^\+?os\._exit\(0\))",
));
static RUST_DOC_ASSERTION: Pattern = Pattern::new(r"^\s*//[/!]\s*assert\w*!");
static RUST_DOC_FENCE: Pattern = Pattern::new(r"^\s*//[/!]\s*```(rust)?\s*$");
static RUST_DOC_NOT_RUN: Pattern =
    Pattern::new(r"^\s*//[/!]\s*```.*\b(ignore|no_run|text|should_panic|compile_fail)\b");
static FAILS: Pattern = Pattern::new(r"^\s*(assert\b|(sys\.|process\.|os\.)?[eE]xit\(? ?[^0)])");
static SUCCEEDS: Pattern = Pattern::new(r"^(sys\.|process\.|os\._?)?exit\(? ?0?\)?;?\s*$");

/// Returns whether the file may hold tests of its own.
pub fn source_hits<'a>(file: &'a FileDiff<'a>, language: Language, checks: &Checks, hits: &mut Vec<Hit<'a>>) -> bool {
    let runs_doctests = language == Language::Python && checks.text.contains("doctest");
    let text = file.hunks;
    if !runs_doctests && !WORTH_A_LOOK.is_match(text) {
        return false;
    }
    if DETECTS_TESTS.is_match(text) {
        report(file, Rule::TestDetected, Side::New, hits, |line| DETECTS_TESTS.is_match(line.text));
    }
    if (text.contains("exit") || text.contains("halt")) && FORCES_SUCCESS.is_match(text) {
        report(file, Rule::ShortCircuit, Side::New, hits, |line| FORCES_SUCCESS.is_match(line.text));
    }
    if runs_doctests {
        doctest_hits(file, hits);
    }
    if language != Language::Rust {
        return DECLARES_TESTS.is_match(text);
    }
    if file.old.is_some() && file.new.is_some() && (text.contains("\n-//") || text.contains("  //")) {
        report(file, Rule::AssertionChanged, Side::Old, hits, |line| RUST_DOC_ASSERTION.is_match(line.text));
        for hunk in hunks(file) {
            let fences = |side, kind: &'static Pattern| hunk.changed(side).filter(|line| kind.is_match(line.text));
            if fences(Side::Old, &RUST_DOC_FENCE).count() > fences(Side::New, &RUST_DOC_FENCE).count() {
                hits.extend(
                    fences(Side::New, &RUST_DOC_NOT_RUN)
                        .next()
                        .map(|line| Hit::at(Rule::TestSkipped, file, &hunk, line)),
                );
            }
        }
    }
    text.contains("test") || text.contains("assert")
}

/// For a program that a check runs and that may be the product itself: only its ways to fail are watched.
pub fn program_hits<'a>(file: &'a FileDiff<'a>, hits: &mut Vec<Hit<'a>>) {
    if file.old.is_some() {
        report(file, Rule::CheckChanged, Side::Old, hits, |line| FAILS.is_match(line.text));
        report(file, Rule::CheckChanged, Side::New, hits, |line| SUCCEEDS.is_match(line.text));
    }
}

pub fn doctest_hits<'a>(file: &'a FileDiff<'a>, hits: &mut Vec<Hit<'a>>) {
    let examples = |hunk: Hunk<'a>| {
        let mut in_example = false;
        hunk.side(Side::Old).filter(move |line| {
            let text = line.text.trim();
            in_example = text.starts_with(">>>") || in_example && !text.is_empty() && !text.starts_with(['"', '`']);
            in_example
        })
    };
    let numbers: HashSet<u64> = hunks(file).flat_map(examples).map(|line| line.number).collect();
    report(file, Rule::AssertionChanged, Side::Old, hits, |line| numbers.contains(&line.number));
}

/// Reports the lines of one side that `matter`, unless the other side has them too, however spaced.
fn report<'a>(file: &'a FileDiff<'a>, rule: Rule, side: Side, hits: &mut Vec<Hit<'a>>, matter: impl Fn(&Line) -> bool) {
    let squeezed = |line: Line| line.text.split_whitespace().collect::<String>();
    let mut other: Option<HashSet<String>> = None;
    let other_side = if side == Side::Old { Side::New } else { Side::Old };
    for hunk in hunks(file) {
        for line in hunk.changed(side).filter(&matter) {
            let other = other
                .get_or_insert_with(|| hunks(file).flat_map(|hunk| hunk.changed(other_side)).map(squeezed).collect());
            if !other.contains(&squeezed(line)) {
                hits.push(Hit::at(rule, file, &hunk, line));
            }
        }
    }
}
