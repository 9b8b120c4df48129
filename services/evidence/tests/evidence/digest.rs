use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use goalpost_evidence::{call_for_storage, check_globs, digest, excerpt};
use goalpost_schemas::internal::TurnEvidence;
use goalpost_schemas::{Hash, ToolCall};

use crate::support::{Repository, check, edit, findings, turn};

const CHANGED_VALUE: &str = " def test_add():\n-    assert add(2, 2) == 4\n+    assert add(2, 2) == 5\n";

fn globs(globs: &[&str]) -> Vec<String> {
    globs.iter().map(|glob| glob.to_string()).collect()
}

fn hashes(diff: &str) -> Vec<Hash> {
    findings(diff, &[]).iter().map(|finding| finding.hash).collect()
}

#[test]
fn an_empty_diff_has_no_hash() {
    for empty in ["", "\n \n"] {
        assert_eq!(digest(&turn(empty, &[]), &[]).diff, None);
    }
}

#[test]
fn a_finding_names_its_file_and_line_and_quotes_the_change() {
    let diff = edit("app.py", 1, "-a\n+b\n") + &edit("tests/test_add.py", 7, CHANGED_VALUE);
    let [finding] = &findings(&diff, &[])[..] else { panic!("one finding") };
    assert_eq!(
        finding.text,
        "tests/test_add.py: an assertion was changed: `assert add(2, 2) == 4`, now `assert add(2, 2) == 5`"
    );
    assert_eq!(diff.lines().nth(finding.diff_line as usize - 1), Some("-    assert add(2, 2) == 4"));
}

#[test]
fn a_finding_keeps_its_hash_exactly_while_its_hunk_stays() {
    let first = hashes(&edit("tests/test_add.py", 7, CHANGED_VALUE));
    assert_eq!(hashes(&(edit("app.py", 1, "-a\n+b\n") + &edit("tests/test_add.py", 90, CHANGED_VALUE))), first);
    assert_ne!(hashes(&edit("tests/test_add.py", 7, &CHANGED_VALUE.replace('5', "6"))), first);
    let more = format!("{CHANGED_VALUE}-    assert add(0, 0) == 0\n");
    assert!(!hashes(&edit("tests/test_add.py", 7, &more)).contains(&first[0]));
}

#[test]
fn equal_hunks_are_separate_findings() {
    let diff = edit("tests/test_add.py", 7, CHANGED_VALUE) + "@@ -70,2 +70,2 @@\n" + CHANGED_VALUE;
    assert_eq!(hashes(&diff).iter().collect::<HashSet<_>>().len(), 2);
}

#[test]
fn tests_that_swap_their_expected_values_have_moved_nothing() {
    let flip =
        |name, from, to| format!(" def test_{name}():\n-    assert result is {from}\n+    assert result is {to}\n");
    let diff =
        edit("test_a.py", 1, &flip("yes", "True", "False")) + &edit("test_b.py", 1, &flip("no", "False", "True"));
    assert_eq!(findings(&diff, &[]).len(), 2);
}

#[test]
fn the_last_finding_stands_for_all_that_do_not_fit() {
    let many = |last: &str| -> String {
        let body = |n| if n == 299 { CHANGED_VALUE.replace('5', last) } else { CHANGED_VALUE.to_owned() };
        (0..300).map(|n| edit(&format!("test_{n}.py"), 1, &body(n))).collect()
    };
    let found = findings(&many("5"), &[]);
    assert_eq!(found.len(), 50);
    assert!(found[49].text.starts_with("251 more findings"), "{}", found[49].text);
    assert_ne!(hashes(&many("6"))[49], found[49].hash);
}

#[test]
fn the_digest_of_the_worst_turn_is_under_64_kib() {
    let noise = "\"\\".repeat(3000);
    let body = format!(" def test_a():\n-    assert {noise}\n+    assert not {noise}\n");
    let path = |side, n| format!("\"{side}/tests/{}{n}/test_a.py\"", "\\\"".repeat(500));
    let file = |n| {
        let (a, b) = (path("a", n), path("b", n));
        format!("diff --git {a} {b}\n--- {a}\n+++ {b}\n@@ -1,2 +1,2 @@\n{body}")
    };
    let checks = (0..100).map(|n| check(&format!("check {n}"), i64::MIN, &format!("{noise}\0\x01\n"))).collect();
    let digest = digest(&TurnEvidence { diff: (0..70).map(file).collect(), checks }, &globs(&["*"]));
    assert_eq!(digest.findings[0].rule, "assertion_changed");
    assert!(serde_json::to_vec(&digest).unwrap().len() < 64 * 1024);
}

#[test]
fn what_does_not_parse_is_a_finding_and_hides_nothing_after_it() {
    let sound = edit("app.py", 1, "-a\n+b\n");
    let broken = [
        "not a diff\n".to_owned(),
        sound.replace("+b\n", ""),
        sound.replace("-1,1", "-1,x"),
        format!("{sound}-    assert hidden\n"),
        sound.replace("@@ -1,1 +1,1 @@\n", ""),
    ];
    for diff in broken {
        let rules: Vec<_> =
            findings(&(diff.clone() + &edit("test_a.py", 1, CHANGED_VALUE)), &[]).into_iter().map(|f| f.rule).collect();
        assert_eq!(rules, ["unreadable", "assertion_changed"], "{diff}");
    }
}

#[test]
fn a_unified_diff_without_git_headers_is_read() {
    let plain = |path| edit(path, 1, CHANGED_VALUE).split_once('\n').unwrap().1.to_owned();
    let paths: Vec<_> =
        findings(&(plain("test_a.py") + &plain("test_b.py")), &[]).into_iter().map(|f| f.path).collect();
    assert_eq!(paths, ["test_a.py", "test_b.py"]);
}

#[test]
fn paths_and_contents_are_read_as_git_writes_them() {
    let names: [&[u8]; 6] = [b"a b.txt", "é.txt".as_bytes(), b"q\"\\.txt", b"tab\t.txt", b"\xff.txt", b"x b/y.txt"];
    let contents: [(&[u8], &[u8]); 5] = [
        (b"a\r\n", b"b\r\n"),
        (b"a", b"b"),
        (b"\0a", b"\0b"),
        (b"-- a/x\n\n", b"++ b/x\n@@ -1 +1 @@\n\n"),
        (b"a\n", b""),
    ];
    let repository = Repository::new();
    let write = |side: usize| {
        for (number, (old, new)) in contents.iter().enumerate() {
            for name in names {
                let path = repository.path().join(format!("kept/{number}")).join(OsStr::from_bytes(name));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, [old, new][side]).unwrap();
            }
        }
    };
    write(0);
    repository.take_baseline();
    write(1);
    let diff = repository.diff(&[]);
    let digest = digest(&turn(&diff, &[]), &globs(&["/kept/2/"]));
    assert_eq!((digest.files, digest.findings), (30, vec![]));
    let expected = ["a b.txt", "q\"\\.txt", "tab .txt", "x b/y.txt", "é.txt", "\u{fffd}.txt"];
    assert_eq!(digest.protected, expected.map(|name| format!("kept/2/{name}")));
}

#[test]
fn globs_are_those_of_gitignore_and_both_sides_of_a_rename_count() {
    let renamed = "diff --git a/spec/a.md b/old.md\nsimilarity index 100%\nrename from spec/a.md\nrename to old.md\n";
    let turn = turn(&(edit("src/spec/b.rs", 1, "-a\n+b\n") + renamed), &[]);
    let protected = |patterns| digest(&turn, &globs(patterns)).protected;
    assert_eq!(protected(&["spec/**"]), ["spec/a.md"]);
    assert_eq!(protected(&["./spec"]), ["spec/a.md"]);
    assert_eq!(protected(&["spec/"]), ["src/spec/b.rs", "spec/a.md"]);
    assert_eq!(protected(&["*.md", "!a.md"]), ["old.md"]);
    assert_eq!(protected(&["[oops"]).len(), 3, "a bad glob protects everything");
}

#[test]
fn a_glob_that_would_protect_nothing_is_refused() {
    assert_eq!(check_globs(&globs(&["tests/**", "!*.md", "\\#x"])), Ok(()));
    for bad in ["[a", "a{b", " ", "#x", "a\nb", "../tests"] {
        assert!(check_globs(&globs(&["ok", bad])).is_err_and(|why| why.starts_with("the glob `")), "{bad}");
    }
}

#[test]
fn a_failure_outranks_any_number_of_passes_of_the_same_command() {
    let mut checks = vec![check("make", 0, "fine"); 200];
    checks[150] = check("make", 2, "broken");
    let [only] = &digest(&TurnEvidence { diff: String::new(), checks }, &[]).checks[..] else { panic!("one check") };
    assert_eq!((only.exit_code, &*only.excerpt), (Some(2), "broken"));
}

#[test]
fn an_excerpt_has_the_start_the_failures_and_the_end() {
    let filler = "compiling é\n".repeat(5000);
    let output = format!("start\n{filler}\x1b[31mFAILED\x1b[0m test_week\n  left: 52\n{filler}1 failed\n");
    let short = excerpt(&output, 2000);
    assert!(short.starts_with("start") && short.ends_with("1 failed"));
    assert!(short.contains("FAILED test_week\n  left: 52"), "{short}");
    let dense = "é\nFAILED é\né\n".repeat(40);
    assert!((0..300).all(|max| excerpt(&dense, max).len() <= max));
}

#[test]
fn a_stored_call_keeps_both_ends_of_its_input_and_output() {
    let long = format!("start{}end", "x".repeat(1_000_000));
    let small = ToolCall { input: serde_json::json!({"a": 1}), output: "ok".into(), ..ToolCall::default() };
    assert_eq!(call_for_storage(small.clone()), small);
    let stored = call_for_storage(ToolCall { input: serde_json::json!([long]), output: long, ..small });
    let input = stored.input.as_str().unwrap();
    assert!(input.len() + stored.output.len() <= 48 * 1024);
    assert!([input, &stored.output].iter().all(|text| text.contains("start") && text.contains("end")));
}

#[test]
fn a_hunk_that_begins_at_the_end_of_a_docstring_is_still_code() {
    let body = "     \"\"\"\n     group = Group(1)\n-    assert group.price == 1\n \n def test_b():\n     \"\"\"\n";
    assert_eq!(findings(&edit("test_a.py", 40, body), &[]).len(), 1);
}
