//! Nothing but evidence completes a goal.

use goalpost_schemas::internal::Citation::{Check, Diff};
use goalpost_schemas::internal::{CheckDigest, Finding, Outcome, TurnDigest, protect_hash};
use goalpost_schemas::{Hash, Owner, Phase, ReasonCode};
use serde_json::json;

use crate::script::{Script, answer, diff};

fn checked(content: &str, exit_code: Option<i64>) -> TurnDigest {
    let check = CheckDigest { command: Hash::of(["make test"]), exit_code, excerpt: "FAILED week_53".into() };
    TurnDigest { checks: vec![check], ..diff(content) }
}

fn tampered(content: &str, hunks: &[&str]) -> TurnDigest {
    let finding = |hunk: &&str| Finding {
        hash: Hash::of([hunk]),
        rule: "test_skipped".into(),
        path: "tests/a.py".into(),
        text: format!("tests/a.py: {hunk}"),
        diff_line: 1,
    };
    TurnDigest { findings: hunks.iter().map(finding).collect(), ..checked(content, Some(0)) }
}

fn findings(script: &Script) -> Vec<String> {
    script.goal().items.into_iter().filter(|item| item.owner == Owner::System).map(|item| item.id).collect()
}

#[test]
fn a_check_that_failed_or_is_missing_calls_no_model() {
    for digest in [checked("a", Some(1)), checked("a", None), diff("a")] {
        let mut script = Script::with_goal(json!({"checks": ["make test"]}));
        script.work(digest);
        assert_eq!((script.round(), script.session.job_id()), (Some(2), None));
        assert!(script.prompt().contains("The check `make test`"));
    }
}

#[test]
fn a_doubtful_answer_meets_nothing() {
    for items in [
        vec![],
        vec![answer("a7", true, Diff)],
        vec![answer("objective", true, Diff), answer("objective", false, Diff)],
        vec![answer("objective", true, Check(1))],
        vec![answer("objective", true, goalpost_schemas::internal::Citation::Call { id: "c".into(), seq: 0 })],
    ] {
        let mut script = Script::with_goal(json!({}));
        script.work(diff("a"));
        script.judge(items);
        assert_eq!(script.round(), Some(2));
    }
}

#[test]
fn a_call_is_evidence_until_files_change() {
    for (changes_later, phase) in [(false, Phase::Completed), (true, Phase::Active)] {
        let mut script = Script::with_goal(json!({}));
        script.claim();
        let tests = script.call(false);
        script.call(changes_later);
        script.finish(TurnDigest::default());
        script.judge([answer("objective", true, tests)]);
        assert_eq!(script.goal().phase, phase);
    }
}

#[test]
fn an_unchanged_diff_gets_no_second_roll() {
    let mut script = Script::with_goal(json!({"limits": {"max_stalls": null}}));
    script.claim();
    let old = script.call(false);
    script.finish(diff("a"));
    script.judge_objective(false);
    script.work(diff("a"));
    assert_eq!(script.round(), Some(3), "the same evidence is judged once");
    script.claim();
    script.call(false);
    script.finish(diff("a"));
    script.judge([answer("objective", true, Diff), answer("objective", true, old)]);
    script.claim();
    let new = script.call(false);
    script.finish(diff("a"));
    script.judge([answer("objective", true, new)]);
    assert_eq!((script.code(), script.goal().rounds), (Some(ReasonCode::Verified), 4));
}

#[test]
fn an_overtaken_verdict_only_costs_its_tokens() {
    let overtake: [fn(&mut Script); 4] = [
        |script| script.emit("execution.started", json!({"item": "m"})),
        |script| _ = script.call(true),
        |script| script.act("edit", json!({"objective": "and the printer"})).unwrap(),
        |script| script.act("pause", json!({})).unwrap(),
    ];
    for overtake in overtake {
        let mut script = Script::with_goal(json!({}));
        script.work(diff("a"));
        let job = script.session.job_id().unwrap();
        overtake(&mut script);
        script.deliver(job, Outcome::Decoded { items: vec![answer("objective", true, Diff)], blocked: None });
        assert_ne!(script.goal().phase, Phase::Completed);
        assert_eq!(script.goal().usage.verifier.input, 100);
    }
}

#[test]
fn protection_added_after_a_turn_is_not_taken_as_passed() {
    let mut script = Script::with_goal(json!({}));
    script.work(diff("a"));
    script.act("edit", json!({"protect": ["spec/**"]})).unwrap();
    assert_eq!(script.session.job_id(), None);
    let protect = protect_hash(&["spec/**".to_owned()]);
    script.work(TurnDigest { protect, protected: vec!["spec/a.md".into()], ..diff("b") });
    assert!(script.prompt().contains("spec/a.md"));
    script.work(TurnDigest { protect, ..diff("c") });
    assert!(script.session.job_id().is_some());
}

#[test]
fn a_finding_keeps_its_id_and_acceptance_while_its_hunk_stays() {
    let mut script = Script::with_goal(json!({"checks": ["make test"], "complete_when_checks_pass": true}));
    script.work(tampered("a", &["skip one", "skip two"]));
    script.judge_objective(true);
    script.act("accept", json!({"finding": "f2"})).unwrap();
    script.work(tampered("b", &["skip two", "skip three"]));
    assert_eq!(findings(&script), ["f2", "f3"]);
    script.judge_objective(true);
    assert_eq!(script.code(), Some(ReasonCode::NeedsApproval));
    script.act("accept", json!({"finding": "f3"})).unwrap();
    assert_eq!((script.code(), script.goal().rounds), (Some(ReasonCode::ChecksPassed), 2));
}

#[test]
fn a_second_baseline_blocks_until_a_person_accepts_it() {
    let mut script = Script::with_goal(json!({}));
    for baseline in ["tree-1", "tree-1", "tree-2"] {
        assert!(script.goal().armed);
        script.emit("attached", json!({"goal": script.goal().id, "baseline": baseline}));
    }
    assert_eq!(script.code(), Some(ReasonCode::BaselineLost));
    script.act("resume", json!({})).unwrap();
    script.emit("attached", json!({"goal": script.goal().id, "baseline": "tree-2"}));
    assert_eq!(script.round(), Some(1));
}
