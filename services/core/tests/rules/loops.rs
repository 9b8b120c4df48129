//! Recurring work.

use goalpost_schemas::{CommandKind, Loop, Phase, ReasonCode};
use serde_json::{Value, json};

use crate::script::{Answer, Script, diff};

fn add(script: &mut Script, kind: &str, interval_s: u64, mut more: Value) -> Answer {
    (more["kind"], more["interval_s"], more["text"]) = (kind.into(), interval_s.into(), "go on".into());
    script.on_loop("set", more)
}

fn with_loop(kind: &str, interval_s: u64, more: Value) -> Script {
    let mut script = Script::new();
    add(&mut script, kind, interval_s, more).unwrap();
    script
}

fn offered(script: &Script) -> Option<String> {
    if let CommandKind::Run(run) = script.offer()?.kind { Some(format!("{} {}", run.name, run.run)) } else { None }
}

fn run(script: &mut Script, report: Value) {
    script.claim();
    script.emit("execution.succeeded", json!({"run": report}));
}

fn first(script: &Script) -> Loop {
    script.session.loops().remove(0)
}

fn code(script: &Script) -> Option<ReasonCode> {
    first(script).reason.map(|reason| reason.code)
}

#[test]
fn only_a_prompt_runs_at_once() {
    for kind in ["prompt", "ask", "command", "shell", "compact"] {
        let mut script = with_loop(kind, 600, json!({}));
        script.wait(599);
        assert_eq!(offered(&script).is_some(), kind == "prompt");
        script.wait(1);
        assert_eq!(offered(&script), Some(format!("{kind} 1")));
    }
}

#[test]
fn runs_missed_during_a_turn_become_one() {
    let mut script = with_loop("ask", 60, json!({}));
    script.emit("execution.started", json!({"item": "m"}));
    script.wait(1000);
    assert_eq!(offered(&script), None);
    script.emit("execution.succeeded", json!({}));
    run(&mut script, json!({}));
    assert_eq!((offered(&script), first(&script).runs), (None, 1));
}

#[test]
fn loops_take_turns() {
    let mut script = with_loop("prompt", 0, json!({}));
    add(&mut script, "prompt", 0, json!({})).unwrap();
    for expected in ["prompt 1", "prompt-2 1", "prompt 2", "prompt-2 2"] {
        assert_eq!(offered(&script).unwrap(), expected);
        run(&mut script, json!({}));
    }
}

#[test]
fn people_and_the_goal_go_first() {
    let mut script = with_loop("prompt", 0, json!({}));
    script.emit("inbox.enqueued", json!({"item": "m"}));
    assert_eq!(offered(&script), None);
    script.emit("inbox.removed", json!({"item": "m"}));
    script.act("set", json!({"objective": "fix it"})).unwrap();
    assert_eq!(script.round(), Some(1));
    script.work(diff("a"));
    assert_eq!(script.offer(), None);
    script.judge_objective(true);
    assert_eq!(offered(&script).unwrap(), "prompt 1");
}

#[test]
fn a_run_spends_the_loops_budget_and_not_the_goals() {
    let mut script = Script::with_goal(json!({}));
    script.act("pause", json!({})).unwrap();
    add(&mut script, "prompt", 0, json!({"limits": {"max_tokens": 1000}})).unwrap();
    script.claim();
    script.emit("heartbeat", json!({"usage": {"input": 1000}}));
    assert!(code(&script) == Some(ReasonCode::MaxTokens) && script.is_interrupting());
    assert_eq!(script.goal().usage.tokens(), 0);
}

#[test]
fn every_end_ends_it() {
    for (limits, report, ends_with, runs) in [
        (json!({}), json!({}), ReasonCode::MaxRuns, 100),
        (json!({"max_failures": 2}), json!({"failure": "verify failed"}), ReasonCode::MaxFailures, 2),
        (json!({"max_runtime_s": 5}), json!({}), ReasonCode::MaxRuntime, 5),
        (json!({}), json!({"end": "until"}), ReasonCode::Until, 1),
        (json!({}), json!({"end": "stop_file"}), ReasonCode::StopFile, 1),
    ] {
        let mut script = with_loop("prompt", 0, json!({"limits": limits}));
        while offered(&script).is_some() {
            run(&mut script, report.clone());
            script.wait(1);
        }
        assert_eq!((code(&script), first(&script).runs), (Some(ends_with), runs));
        assert!(!script.session.in_progress());
    }
}

#[test]
fn a_run_that_hangs_is_interrupted_and_the_next_is_told() {
    let mut script = with_loop("prompt", 0, json!({"limits": {"timeout_s": 10}}));
    script.claim();
    script.wait(10);
    assert!(script.is_interrupting());
    script.emit("execution.interrupted", json!({"reason": "goal"}));
    let CommandKind::Run(next) = script.offer().unwrap().kind else { panic!("no run") };
    assert!(next.last_failure.unwrap().contains("longer than 10s"));
}

#[test]
fn escape_pauses_it() {
    let mut script = with_loop("prompt", 0, json!({}));
    script.claim();
    script.emit("execution.interrupted", json!({"reason": "user"}));
    assert_eq!((first(&script).phase, offered(&script)), (Phase::Paused, None));
    script.on_loop("resume", json!({"name": "prompt", "limits": {}})).unwrap();
    assert_eq!(offered(&script).unwrap(), "prompt 2");
}

#[test]
fn a_watching_loop_runs_only_on_a_change() {
    let mut script = with_loop("prompt", 0, json!({"options": {"watch": ["todo.md"]}}));
    script.wait(1000);
    assert!(matches!(&script.session.commands(0)[..], [only] if matches!(only.kind, CommandKind::Watch { .. })));
    script.emit("loop.changed", json!({"loop": "prompt"}));
    run(&mut script, json!({}));
    assert_eq!((offered(&script), first(&script).runs), (None, 1));
}

#[test]
fn bad_settings_are_refused_by_name() {
    let mut script = Script::new();
    script.emit("host.ready", json!({"loop_kinds": ["prompt", "shell"]}));
    for (named, kind, more) in [
        ("cannot run `compact`", "compact", json!({})),
        ("stop_file", "prompt", json!({"options": {"stop_file": "../stop"}})),
        ("include_files", "prompt", json!({"options": {"include_files": ["/etc/passwd"]}})),
        ("prompt_file", "shell", json!({"options": {"prompt_file": "a.md"}})),
        ("max_runs", "prompt", json!({"limits": {"max_runs": null}})),
        ("name", "prompt", json!({"name": "a/b"})),
    ] {
        assert!(add(&mut script, kind, 5, more).unwrap_err().detail.contains(named), "{named}");
    }
}

#[test]
fn a_pause_that_was_undone_is_no_longer_told() {
    let mut script = Script::new();
    script.on_loop("set", json!({"name": "l", "kind": "shell", "interval_s": 60, "text": "true"})).unwrap();
    let is_told = |script: &Script| {
        script.session.commands(0).iter().any(|command| matches!(command.kind, CommandKind::LoopNotice { .. }))
    };
    script.on_loop("pause", json!({"name": "l"})).unwrap();
    assert!(is_told(&script));
    script.on_loop("resume", json!({"name": "l", "limits": {}})).unwrap();
    assert!(!is_told(&script));
}
