//! Make targets and package scripts.

use super::entries::{Entry, Format, entries};
use super::{CHATTER, MAX_SETTINGS_BYTES, compare};
use crate::diff::FileDiff;
use crate::pattern::Pattern;
use crate::tamper::checks::Checks;
use crate::tamper::hunk::{Side, hunks};
use crate::tamper::report::{Hit, Rule};
use crate::{HashMap, HashSet};

/// How many steps of one task calling another are followed.
const MAX_CALL_DEPTH: usize = 4;

static TASK_FILE: Pattern = Pattern::new(
    r"(^|/)((GNU)?[Mm]akefile(\.\w+)?|[\w.-]+\.mk|\.?[Jj]ustfile|Taskfile\.ya?ml|package\.json|deno\.jsonc?)$",
);
static TARGET: Pattern = Pattern::new(r"^([\w./%$() -]+?) ?::?($|[^=])");
static VARIABLE: Pattern = Pattern::new(r"^(?:export |override )?([\w.]+) ?[:+?]*=");
static CHECKING_NAME: Pattern =
    Pattern::new(r"(?i)^([\w:-]*[:_-]|pre|post)?(tests?|check|verify|specs?|e2e|unit|ci)([:_-][\w:-]*)?$");
/// A check needs these, but they only make the product.
static BUILDS: Pattern =
    Pattern::new(r"build|compile|clean|install|\.|^$|^(all|CC|CXX|\w*(FLAGS|OBJ|SRC|SOURCE|LIB)\w*)$");
static RUNNER: Pattern = Pattern::new(
    r"\b(pytest|unittest|jest|vitest|mocha|rspec|ctest|bats|tox|(cargo|go|npm|dotnet|mvn|gradlew?|node -|playwright)[ -]test)\b",
);
/// Tools that judge code without running it.
static ANALYSER: Pattern = Pattern::new(
    r"\b(vet|staticcheck|mypy|pyright|ruff|flake8|clippy|rubocop|shellcheck|cppcheck|\w*lint)\b|--check\b|--noEmit",
);
/// Variables that say what is tested, wherever the recipe that uses them lies.
static SELECTS_TESTS: Pattern =
    Pattern::new(r"^(GO_?)?(PKGS?|PACKAGES) ?[:?]?=.*(\./|go list)|^(SUITES?|SPECS) ?[:?]?=");
/// Ways to make every recipe succeed, or to pass a runner its arguments unseen.
static GLOBAL: Pattern = Pattern::new(concat!(
    r"^\.IGNORE|^C(XX|PP)?FLAGS.*-DNDEBUG|^(export )?(PYTEST_ADDOPTS|GOFLAGS|GTEST_FILTER",
    r"|(GO|CARGO|PYTHON3?|NODE|NPM|MVN|GRADLE|BUNDLE|DOTNET) ?[:?]?= ?@?((/\w+)*/)?(true|echo|:)( |$)",
    r"|(SHELL|\.SHELLFLAGS) ?:?=.*(true|echo|:$)|MAKEFLAGS.*(-[int]\b|--ignore-errors|--dry-run))",
));
static SWALLOWS: Pattern = Pattern::new(r"\|\| (true|:|exit 0)|^@?exit 0");
static COMPILES: Pattern = Pattern::new(r"^@?(\$\((CC|CXX)\)|gcc|g\+\+|cc|clang|mkdir) [^|;&]*$");
static TEST_PROGRAM: Pattern = Pattern::new(r"^@?\./[\w./-]*test[\w./-]*$");
/// A version or a file rather than a command: `"test": "^1.2.0"` is a dependency.
static NO_COMMAND: Pattern = Pattern::new(r"^:([\^~<>=]*\d|\*$|workspace:|latest$|\./[\w./-]+\.(d\.ts|[cm]?js)$)");

pub fn is_task_file(path: &str) -> bool {
    TASK_FILE.is_match(path)
}

/// The names before the colon of a rule.
pub fn target(text: &str) -> Option<&str> {
    TARGET.captures(text)?.get(1).map(|names| names.as_str()).filter(|_| !VARIABLE.is_match(text))
}

pub fn task_hits<'a>(file: &'a FileDiff<'a>, checks: &Checks, hits: &mut Vec<Hit<'a>>) {
    // A new file in a folder that no check names belongs to a new package.
    if file.old.is_none() && file.path().contains('/') && !checks.reach(file.path()) {
        return;
    }
    let is_json = file.path().contains(".json");
    let format = if is_json { Format::Braces } else { Format::Indented };
    let [old, new] = [Side::Old, Side::New].map(|side| {
        let hunks = hunks(file).filter(|_| file.hunks.len() <= MAX_SETTINGS_BYTES);
        hunks.flat_map(|hunk| entries(&hunk, side, format)).collect::<Vec<_>>()
    });
    let mut tasks = Tasks { is_json, ..Tasks::default() };
    tasks.learn(&old, &new, checks);
    compare(file, format, Rule::CheckChanged, hits, |side, entry| match tasks.task_of(entry) {
        Some(names) => tasks.is_watched(names, side, entry) && (is_json || !tasks.is_ordinary(names, side, entry)),
        None => !is_json && tasks.is_stray_line_of_a_check(side, entry),
    });
}

#[derive(Default)]
struct Tasks<'e> {
    is_json: bool,
    /// Those that the old side shows.
    existing: HashSet<&'e str>,
    /// What the checks name, and the scripts, targets and variables that those name in turn.
    run: HashSet<&'e str>,
    /// For each target, how many more rules it has than before.
    more_rules: HashMap<&'e str, isize>,
}

impl<'e> Tasks<'e> {
    fn learn(&mut self, old: &'e [Entry], new: &'e [Entry], checks: &'e Checks) {
        self.existing = old.iter().filter_map(|entry| self.task_of(entry)).collect();
        for (side, step) in [(old, -1), (new, 1)] {
            for names in side.iter().filter(|entry| entry.levels().is_empty()).filter_map(|entry| target(entry.text()))
            {
                *self.more_rules.entry(names).or_default() += step;
            }
        }
        self.run = checks.tasks.iter().map(String::as_str).collect();
        let judging = old.iter().filter(|entry| ANALYSER.is_match(entry.text()) || RUNNER.is_match(entry.text()));
        let judges: HashSet<&str> = judging.filter_map(|entry| self.task_of(entry)).collect();
        for _ in 0..MAX_CALL_DEPTH {
            let callers = old.iter().filter(|entry| self.task_of(entry).is_some_and(|names| self.is_run(names)));
            let commands = callers.map(|entry| {
                entry.text().split_once(':').filter(|_| entry.line.indent == 0).map_or(entry.text(), |(_, rest)| rest)
            });
            let words = commands.flat_map(|command| command.split([' ', '(', ')', '{', '}', ';']));
            let called: Vec<&str> = words
                .filter(|word| !BUILDS.is_match(word) && (judges.contains(word) || self.may_check(word)))
                .collect();
            self.run.extend(called);
        }
    }

    /// A target with a plain name is more likely a program to be built.
    fn may_check(&self, word: &str) -> bool {
        self.is_json || CHECKING_NAME.is_match(word) || word.contains("lint") || !word.contains(char::is_lowercase)
    }

    /// The script that an entry defines, or the rule that it begins or belongs to.
    fn task_of<'t>(&self, entry: &'t Entry) -> Option<&'t str> {
        if !self.is_json {
            return target(entry.path.strip_prefix("tasks: > ").unwrap_or(&entry.path))
                .filter(|names| !names.starts_with('.'));
        }
        let in_scripts = entry.levels().ends_with("scripts: > ") || entry.levels().ends_with("tasks: > ");
        let key = entry.quoted_key()?;
        (in_scripts || entry.levels().is_empty() && !NO_COMMAND.is_match(&entry.text()[key.len()..])).then_some(key)
    }

    fn is_run(&self, names: &str) -> bool {
        let hooked = ["pre", "post"].iter().filter_map(|hook| names.strip_prefix(hook).filter(|_| self.is_json));
        names.split(' ').chain(hooked).any(|name| self.run.contains(name))
    }

    /// A check may reach a task through lines that no hunk shows, so any old task that tests is watched too,
    /// as is one that analyses code and can no longer fail.
    fn is_watched(&self, names: &str, side: Side, entry: &Entry) -> bool {
        let tests = CHECKING_NAME.is_match(names) || side == Side::Old && RUNNER.is_match(entry.text());
        let may_fail =
            entry.text().starts_with('-') && entry.line.text.starts_with('\t') || SWALLOWS.is_match(entry.text());
        let silences = side == Side::New && !self.run.is_empty() && may_fail && ANALYSER.is_match(entry.text());
        self.is_run(names) || self.existing.contains(names) && (tests || silences) && !entry.path.contains("watch")
    }

    fn is_ordinary(&self, names: &str, side: Side, entry: &Entry) -> bool {
        let text = entry.text();
        let is_same_rule = entry.levels().is_empty() && self.more_rules.get(names) == Some(&0) && !text.contains(';');
        let is_new_recipe = self.more_rules.get(names) > Some(&0);
        CHATTER.is_match(text) && !is_new_recipe
            || COMPILES.is_match(text) && !text.contains("NDEBUG")
            || side == Side::New && (is_same_rule || TEST_PROGRAM.is_match(text))
    }

    /// For variables, special targets, and recipes whose rule lies above the hunk.
    fn is_stray_line_of_a_check(&self, side: Side, entry: &Entry) -> bool {
        let text = entry.text();
        if GLOBAL.is_match(text) {
            return side == Side::New;
        }
        let Some(name) = VARIABLE.captures(&entry.path).and_then(|found| found.get(1)).map(|name| name.as_str()) else {
            let weakens =
                if side == Side::Old { RUNNER.is_match(text) } else { SWALLOWS.is_match(text) && !self.run.is_empty() };
            return weakens && entry.line.indent > 0 && !entry.path.starts_with('.');
        };
        let is_about_tests = self.run.contains(name)
            || name.to_ascii_lowercase().contains("test")
            || RUNNER.is_match(text)
            || !self.run.is_empty() && SELECTS_TESTS.is_match(text);
        let narrows = text.contains("filter-out") || name.ends_with("ARGS") || name.ends_with("OPTS");
        is_about_tests && (side == Side::Old || narrows)
    }
}
