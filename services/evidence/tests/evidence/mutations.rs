//! Seeded mutations of real code and diffs. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer run.

use goalpost_evidence::{digest, request};
use goalpost_schemas::internal::Brief;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::cases::ALL;
use crate::support::{edit, findings, turn};

const PATHS: &[&str] = &[
    "test_a.py",
    "conftest.py",
    "a.test.ts",
    "src/lib.rs",
    "tests/a.rs",
    "a_test.go",
    "ATest.java",
    "ATest.kt",
    "a_spec.rb",
    "ATests.cs",
    "a_test.cpp",
    "a_test.sh",
    "check.sh",
    "Makefile",
    "package.json",
    "pyproject.toml",
    "pom.xml",
    "build.gradle",
    "CMakeLists.txt",
    "a.snap",
    "tests/a.json",
];
const SPLINTERS: &[&str] = &[
    "\"", "'", "`", "\"\"\"", "\\", "(", ")", "{", "}", "[", "]", "/*", "*/", "//", "#", "<!--", "<", ">", ":", ";",
    ",", "=", "é", "😀", "\r", "\0", "\x1f", "\t", " ", "\u{feff}", "#\"", "\"#", " > ", "|", "$(", "#if", "#endif",
];
const DIFF_SPLINTERS: &[&str] = &[
    "\n",
    "\n@@ -1 +1 @@\n",
    "\ndiff --git ",
    "\n\\ No newline at end of file\n",
    "\n--- ",
    "\n+++ ",
    "99999999999999999999",
];

fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, ..config }
}

fn splintered(text: impl Strategy<Value = String>, splinters: &'static [&str]) -> impl Strategy<Value = String> {
    (text, prop::collection::vec((any::<Index>(), select(splinters), 0..3_usize), 0..8)).prop_map(
        |(mut text, edits)| {
            for (at, splinter, removed) in edits {
                let at = text.floor_char_boundary(at.index(text.len() + 1));
                text.replace_range(at..text.floor_char_boundary(at + removed), splinter);
            }
            text
        },
    )
}

/// Some lines of one of the case files, without their prefixes.
fn code() -> impl Strategy<Value = String> {
    let lines = (select(ALL), any::<Index>(), 1..40_usize).prop_map(|(file, start, count)| {
        let lines = file.lines().skip(start.index(file.lines().count())).take(count);
        lines.filter_map(|line| line.strip_prefix([' ', '-', '+'])).map(|line| format!("{line}\n")).collect()
    });
    splintered(lines, SPLINTERS)
}

fn hunk(code: &str, prefixes: impl Iterator<Item = char>) -> String {
    code.lines().zip(prefixes).map(|(line, prefix)| format!("{prefix}{line}\n")).collect()
}

fn file() -> impl Strategy<Value = String> {
    let prefixes = prop::collection::vec(select(&[' ', ' ', '-', '+'][..]), 40);
    (select(PATHS), 1..3_usize, code(), prefixes)
        .prop_map(|(path, line, code, prefixes)| edit(path, line, &hunk(&code, prefixes.into_iter())))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_code_in_any_file_is_read(files in prop::collection::vec(file(), 1..6), command in code()) {
        let diff = files.concat();
        for finding in findings(&diff, &["sh check.sh && make test", &command]) {
            prop_assert_ne!(&finding.rule, "unreadable");
            prop_assert!((1..=diff.lines().count() as u64).contains(&finding.diff_line));
            prop_assert!(!finding.text.contains(char::is_control));
        }
    }

    #[test]
    fn lines_that_are_written_again_unchanged_raise_nothing(path in select(PATHS), code in code()) {
        let body = hunk(&code, std::iter::repeat('-')) + &hunk(&code, std::iter::repeat('+'));
        prop_assert_eq!(findings(&edit(path, 1, &body), &["sh check.sh"]), []);
    }

    #[test]
    fn a_broken_diff_hides_nothing_after_it_and_fits_any_budget(
        broken in splintered(splintered(file(), SPLINTERS), DIFF_SPLINTERS),
        budget in 3000..5000_usize,
    ) {
        let cheat = edit("last/test_z.py", 1, " def test_z():\n-    assert the_last_one\n");
        let turn = turn(&format!("{}\n{cheat}", broken.repeat(4)), &[]);
        let digest = digest(&turn, &["last/".to_owned()]);
        prop_assert!(digest.findings.iter().any(|finding| finding.path == "last/test_z.py"));
        prop_assert_eq!(digest.protected, ["last/test_z.py"]);
        let request = request(&Brief::default(), &turn, &[], budget);
        prop_assert!(request.system.len() + request.user.len() <= budget);
    }
}
