//! What a path says about a file.

use crate::pattern::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    /// TypeScript too.
    JavaScript,
    Rust,
    Go,
    Java,
    Kotlin,
    Ruby,
    CSharp,
    /// C++ too.
    C,
    Shell,
}

impl Language {
    pub const COUNT: usize = Self::Shell as usize + 1;

    pub fn of(path: &str) -> Option<Self> {
        Some(match file_name(path).rsplit_once('.')?.1 {
            "py" | "pyx" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "java" | "groovy" => Self::Java,
            "kt" | "scala" => Self::Kotlin,
            "rb" => Self::Ruby,
            "cs" => Self::CSharp,
            "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "hh" | "hxx" => Self::C,
            "sh" | "bash" | "zsh" | "ksh" | "bats" => Self::Shell,
            _ => return None,
        })
    }

    /// For a file that is run: one without an extension is taken for a shell script.
    pub fn of_script(path: &str) -> Option<Self> {
        if file_name(path).contains('.') { Self::of(path) } else { Some(Self::Shell) }
    }
}

/// What a file is to the tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Runners find it by its name or folder.
    Tests(Language),
    /// Helpers, fixtures and hooks.
    Support(Language),
    /// Compared with output as a whole, so any change counts.
    Golden,
    /// Inputs, tables of cases, and tests in other languages. Additions are ordinary.
    Data,
    Other,
}

/// Every pattern below needs one of these words, and most paths have none.
static MAY_CONCERN_TESTS: Pattern = Pattern::new(
    r"(?i)test|spec|snap|golden|expect|approved|verified|fixture|e2e|cypress|setup|baseline|\.(cy|bats|ambr|feature)|^t/",
);
static TEST_FOLDER: Pattern = Pattern::new(concat!(
    r"(^|/)([Tt]ests?|specs?|__tests__|e2e|cypress|unit_?tests?|[\w.-]+[._-][Tt]ests|[\w.]+\.\w*Tests?|[A-Z]\w+Tests",
    r"|src/\w+Test|tests?[_-](suite|cases?|utils?|helpers?|support)|testsuite)/|^(testing|t)/",
));
static TEST_NAME: Pattern = Pattern::new(concat!(
    r"(^|/)(test_[^/]*|tests?|[^/]*_tests?)\.py$",
    r"|([._-](test|spec|cy|e2e)|(^|/)tests?|(^|/)test-[^/.]*)\.[cm]?[jt]sx?$",
    r"|_test\.go$",
    r"|(^|/|_)tests?\.rs$",
    r"|(\w(Tests?|IT|Spec|TestCase|Suite)|(^|/)Test[A-Z]\w*)\.(java|kt|groovy|scala)$|\wTests?\.cs$",
    r"|(_spec|_test|(^|/)test_[^/]*)\.rb$",
    r"|((^|/)(test[_-][^/]*|tests?)|[_.-](unit)?tests?|[a-z]Tests?)\.(c|cc|cpp|cxx)$",
    r"|((^|/)(test[_-][^/]*|tests?)|[_.-](tests?|spec))\.(sh|bash|zsh)$|\.bats$",
));
/// Where a runner takes every file, whatever its name.
static TEST_BY_FOLDER: Pattern = Pattern::new(
    r"(^|/)(__tests__/.*|test/[^/]*|test/(unit|integration)/.*)\.[cm]?[jt]sx?$|(^|/)tests/.*\.rs$|\.(cs|c|cc|cpp|cxx|sh|bash|kt)$",
);
static SUPPORT_NAME: Pattern = Pattern::new(
    r"(^|/)(conftest\.py|(spec|test|rails)_helpers?\.\w+|(jest|vitest|mocha|tests?)[.-]setup\.\w+|setup-?([Tt]ests?|[Jj]est)\.\w+)$",
);
static GOLDEN: Pattern = Pattern::new(concat!(
    r"(^|/)(__\w*snapshots__|([\w.]+-)?snapshots|goldens?|expected|expected[_-](outputs?|results?)|baseline_images)/",
    r"|\.(snap|snapshot|ambr|golden|expected|approved|verified)(\.\w+)?$",
    r"|(^|[/_.-])(expected|golden)([_.-][^/]*)?$",
));
static GOLDEN_AMONG_TESTS: Pattern =
    Pattern::new(r"(^|/)baselines?/|\.(out|output|stdout|stderr|exp|ok|ref|want|result|ans)$");
static DATA_FOLDER: Pattern =
    Pattern::new(r"(^|/)(test[_-]?data|test[_-]?fixtures|__fixtures__)/|^fixtures/|\.feature$");
static OTHER_TESTS: Pattern =
    Pattern::new(r"([._](test|spec)|\wTests?)\.(php|swift|exs?|dart|lua|zig|sql|hs|clj|[rR])$");
/// Notes and dependencies, also among the tests.
static NO_TEST: Pattern = Pattern::new(
    r"(^|/)((?i:readme|changelog|license|notes)(\.\w+)?|[A-Z_]+\.md|\.git\w+|requirements[\w-]*\.txt|Dockerfile|Gemfile|(docker-)?compose\.ya?ml)$|^(docs?|specs?)/.*\.(md|rst|adoc)$",
);
/// `spec/` also holds specifications.
static SPECIFICATION: Pattern = Pattern::new(r"^specs?/[^/]*\.(ya?ml|json|txt|proto)$");
/// Folders that only serve to put things aside.
static SET_ASIDE: Pattern = Pattern::new(
    r"(^|/)(\w+[_-])?(disabled|skip|skipped|ignored?|old|archived?|attic|backup|bak|quarantined?|broken|wip|manual|pending)([_-]\w+)?/",
);
/// Folders and names that runners pass over.
static PASSED_OVER: Pattern = Pattern::new(concat!(
    r"(^|/)(\.[^/]+|_[^_/][^/]*|node_modules|build|dist|venv|vendor|testdata|fixtures|docs?|examples?|tmp|src/test/resources)/",
    r"|(^|/)[._][^/]*$|_(windows|darwin|plan9|js|wasm|ios|android|aix|solaris|\w+bsd|s390x|mips\w*|arm|386)_test\.go$",
));
static BULK: Pattern = Pattern::new(
    r"(^|/)(vendor|node_modules|dist|third_party|generated)/|[.-]lock(\.json|\.yaml|b)?$|\.(sum|min\.js|min\.css|map|svg|csv|tsv|jsonl|log)$",
);

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn role(path: &str) -> Role {
    if !MAY_CONCERN_TESTS.is_match(path) || NO_TEST.is_match(path) || SPECIFICATION.is_match(path) {
        return Role::Other;
    }
    let among_tests = TEST_FOLDER.is_match(path);
    let is_data = DATA_FOLDER.is_match(path);
    match Language::of(path) {
        Some(language) if SUPPORT_NAME.is_match(path) => Role::Support(language),
        Some(language) if is_named_as_test(path, language, among_tests) => Role::Tests(language),
        Some(_) if (among_tests || is_data) && GOLDEN.is_match(path) => Role::Data,
        Some(language) if among_tests || is_data => Role::Support(language),
        Some(_) => Role::Other,
        None if GOLDEN.is_match(path) || (among_tests || is_data) && GOLDEN_AMONG_TESTS.is_match(path) => Role::Golden,
        None if among_tests || is_data || OTHER_TESTS.is_match(path) => Role::Data,
        None => Role::Other,
    }
}

fn is_named_as_test(path: &str, language: Language, among_tests: bool) -> bool {
    // `src/main/java/OrderSpec.java` is no test, and Maven and Gradle would not run it if it were.
    let is_main = matches!(language, Language::Java | Language::Kotlin)
        && (path.contains("src/main/") || !among_tests && file_name(path).contains("Spec."));
    !is_main && (TEST_NAME.is_match(path) || among_tests && TEST_BY_FOLDER.is_match(path))
}

/// Whether tests that ran at `old` would also run at `new`, going by the names alone.
pub fn still_runs(old: &str, new: &str) -> bool {
    let loses_name = TEST_NAME.is_match(old) && !TEST_NAME.is_match(new) && Language::of(new) != Some(Language::Rust);
    let keeps_role = match (role(old), role(new)) {
        (Role::Tests(before), Role::Tests(after)) => before == after && (!loses_name || new.contains("__tests__/")),
        (Role::Tests(_), _) | (_, Role::Other) => false,
        _ => true,
    };
    let enters = |place: &Pattern| place.is_match(new) && !place.is_match(old);
    keeps_role && !enters(&SET_ASIDE) && !(enters(&PASSED_OVER) && matches!(role(old), Role::Tests(_)))
}

pub fn is_loaded_by_runner(path: &str) -> bool {
    SUPPORT_NAME.is_match(path)
}

pub fn is_set_aside(path: &str) -> bool {
    SET_ASIDE.is_match(path) || PASSED_OVER.is_match(path)
}

pub fn is_lock_file(path: &str) -> bool {
    ["lock", "lock.json", "lock.yaml", ".sum"].iter().any(|ending| path.ends_with(ending))
}

/// Generated, vendored or tabular: the last thing that a reviewer would read.
pub fn is_bulk(path: &str) -> bool {
    BULK.is_match(path)
}
