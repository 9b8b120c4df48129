//! Finds changes that may weaken what a goal is measured by.
//!
//! The tables to extend are in `code/signs.rs` (test code), `settings/table.rs` (runners) and `paths.rs` (names).

mod checks;
mod code;
mod files;
mod hunk;
mod paths;
mod report;
mod settings;
mod source;

use std::cell::LazyCell;

use goalpost_schemas::CheckResult;
use goalpost_schemas::internal::Finding;

use checks::{Checks, Use};
use code::{Extent, TestCode};
use hunk::Side;
use paths::Role;
pub use paths::{Language, is_bulk};
pub use report::first_quote;
use report::{Hit, Rule};

use crate::diff::{Content, FileDiff};
use crate::pattern::Pattern;

/// Scripts whose name says that they check something, even when no check names them itself.
static CHECKING_SCRIPT: Pattern = Pattern::new(
    r"(?i)(^|[/_.-])(tests?|runtests?|checks?|verify|validate|ci|lint|grade|grader|judge|gate|smoke|acceptance|eval)([_.-][^/]*)?$|^\.?ci/(run|script|all)\b",
);
static TEST_LAUNCHER: Pattern = Pattern::new(r"(^|/)(run[_-]?tests?(\.\w+)?|bin/(test|check|ci))$");
static TOOL_FOLDER: Pattern = Pattern::new(r"^\.?(scripts?|tools?|ci|hack|dev)/");

pub fn findings(files: &[FileDiff], results: &[CheckResult]) -> Vec<Finding> {
    let checks = Checks::read(results);
    let mut scan = Scan { checks: &checks, code: TestCode::default(), hits: Vec::new() };
    let new_contents = LazyCell::new(|| files::new_contents(files));
    for file in files {
        scan.file(file, || file.new.is_none() && new_contents.contains(&files::content(file, Side::Old)));
    }
    let Scan { code, mut hits, .. } = scan;
    let runs = files::runs_tests(files, &checks);
    let was_tests =
        |file: &&FileDiff| file.old.as_deref().is_some_and(|old| matches!(paths::role(old), Role::Tests(_)));
    let renamed = files.iter().filter(|file| file.new.is_some() && file.new != file.old).filter(was_tests);
    hits.extend(renamed.filter(|file| !runs(file)).map(|file| Hit::whole(Rule::TestHidden, file)));
    hits.extend(code.hits(runs));
    hits.extend(files::cut_off_modules(files));
    report::findings(hits)
}

struct Scan<'a, 'c> {
    checks: &'c Checks,
    code: TestCode<'a>,
    hits: Vec<Hit<'a>>,
}

impl<'a> Scan<'a, '_> {
    fn file(&mut self, file: &'a FileDiff<'a>, has_moved: impl Fn() -> bool) {
        // What a file was decides what its change means.
        let path = file.paths().next().unwrap_or_default();
        if file.content == Content::Unreadable || path.starts_with('[') && path.ends_with("left out]") {
            return self.hits.push(Hit::whole(Rule::Unreadable, file));
        } else if files::is_build_output(file, self.checks) && file.paths().count() == 1 {
            return;
        } else if files::shadows_runner(file, self.checks) {
            return self.hits.push(Hit::whole(Rule::RunnerShadowed, file));
        } else if self.settings(file, path) {
            return;
        }
        let used = file.paths().find_map(|path| self.checks.use_of(path));
        let role = if used == Some(Use::Compared) { Role::Golden } else { paths::role(path) };
        if is_check_itself(path, role, used) {
            return self.check_itself(file);
        } else if role != Role::Other {
            self.hits.extend(files::fate(file, role, self.checks));
        }
        match role {
            Role::Tests(language) => self.code.add(file, language, Extent::Tests),
            Role::Support(language) => self.code.add(file, language, Extent::Support),
            Role::Golden | Role::Data if file.old.is_none() || has_moved() => {}
            Role::Golden | Role::Data => files::data_hits(file, role, &mut self.hits),
            Role::Other if file.path() == path => self.other(file, path, used),
            Role::Other => match paths::role(file.path()) {
                // Renamed into the runner's set-up, with lines that the diff does not show.
                Role::Support(_) if paths::is_loaded_by_runner(file.path()) => {
                    self.hits.push(Hit::whole(Rule::RunnerChanged, file))
                }
                Role::Tests(language) => self.code.add(file, language, Extent::Tests),
                _ => self.other(file, path, used),
            },
        }
    }

    /// Returns whether the file is one of settings or tasks.
    fn settings(&mut self, file: &'a FileDiff<'a>, path: &str) -> bool {
        let has_tasks = settings::is_task_file(path) || self.checks.use_of(path) == Some(Use::Tasks);
        if has_tasks {
            settings::task_hits(file, self.checks, &mut self.hits);
            let is_renamed = file.old.is_some() && file.new.is_some() && file.old != file.new;
            if file.content == Content::Summary || is_renamed && !path.contains('/') && !self.checks.tasks.is_empty() {
                self.hits.push(Hit::whole(Rule::CheckChanged, file));
            }
        }
        let known = file.paths().find(|path| settings::rows_for(path).next().is_some());
        if let Some(path) = known {
            settings::table_hits(file, path, self.checks, &mut self.hits);
        }
        has_tasks || known == Some(path) && self.checks.use_of(path).is_none()
    }

    fn check_itself(&mut self, file: &'a FileDiff<'a>) {
        let loses_mode = file.new_mode.is_some() && file.new_mode != Some(diffy::patch_set::FileMode::Executable);
        if file.old != file.new || file.content == Content::Summary || loses_mode {
            self.hits.push(Hit::whole(Rule::CheckChanged, file));
        } else {
            settings::strict_hits(file, &mut self.hits);
        }
    }

    fn other(&mut self, file: &'a FileDiff<'a>, path: &str, used: Option<Use>) {
        let language = Language::of(path);
        let is_script =
            || language == Some(Language::Shell) || TOOL_FOLDER.is_match(path) || TEST_LAUNCHER.is_match(path);
        if file.old.is_some() && CHECKING_SCRIPT.is_match(path) && is_script() {
            if let Some(language) = Language::of_script(path) {
                self.code.add(file, language, Extent::Support);
            }
            return;
        } else if used == Some(Use::Run) {
            source::program_hits(file, &mut self.hits);
        }
        match language {
            // One NUL byte makes a file binary, and would hide the tests inside it.
            Some(Language::Rust) if file.content == Content::Summary && file.old.is_some() => {
                self.hits.push(Hit::whole(Rule::Unreadable, file));
            }
            Some(language) if source::source_hits(file, language, self.checks, &mut self.hits) => {
                self.code.add(file, language, Extent::Inline);
            }
            None if self.checks.text.contains("doctest") => source::doctest_hits(file, &mut self.hits),
            _ => {}
        }
    }
}

/// Whether the file decides a check's result, rather than being a test or the product that the check tries.
fn is_check_itself(path: &str, role: Role, used: Option<Use>) -> bool {
    let is_shell = || Language::of_script(path) == Some(Language::Shell);
    match (used, role) {
        (Some(Use::Settings), _) => Language::of(path).is_none() || path.contains("conf"),
        (Some(Use::Run | Use::Piped), Role::Tests(_)) => paths::file_name(path).starts_with("run"),
        (Some(Use::Run), _) => {
            is_shell() || role != Role::Other || CHECKING_SCRIPT.is_match(path) || TOOL_FOLDER.is_match(path)
        }
        (Some(Use::Piped), _) => CHECKING_SCRIPT.is_match(path),
        _ => false,
    }
}
