//! Budgets and clocks.

use goalpost_core::Input;
use goalpost_schemas::{ReasonCode, TurnState, WaitingOn};
use serde_json::json;

use crate::script::{Script, diff};

#[test]
fn an_agent_that_does_nothing_is_stopped_after_one_model_call() {
    let mut script = Script::with_goal(json!({}));
    script.work(Default::default());
    script.judge_objective(true);
    script.work(Default::default());
    script.work(Default::default());
    assert_eq!((script.code(), script.goal().usage.verifier.input), (Some(ReasonCode::NoProgress), 100));
}

#[test]
fn a_retry_keeps_its_number_until_the_failures_run_out() {
    let mut script = Script::with_goal(json!({}));
    for _ in 0..2 {
        script.claim();
        script.emit("execution.failed", json!({"error": "429", "retry_after_s": 30}));
        script.wait(29);
        assert_eq!(script.goal().waiting_on, Some(WaitingOn::Timer));
        script.wait(1);
        assert_eq!(script.round(), Some(1));
    }
    script.claim();
    script.emit("execution.failed", json!({"error": "429", "retry_after_s": 30}));
    assert_eq!(script.code(), Some(ReasonCode::ExecutionFailed));
}

#[test]
fn time_under_a_hold_is_not_the_rounds() {
    let mut script = Script::with_goal(json!({"limits": {"round_timeout_s": 100}}));
    script.claim();
    script.wait(60);
    script.emit("hold.started", json!({"hold": "question", "expires_in_s": 1000}));
    script.wait(1039);
    assert!(!script.is_interrupting());
    script.wait(1);
    assert!(script.is_interrupting());
    assert_eq!(script.goal().turn, Some(TurnState::Interrupting));
    script.emit("execution.failed", json!({"error": "aborted"}));
    assert_eq!((script.round(), script.goal().failures), (Some(2), 1));
}

#[test]
fn goalposts_own_downtime_is_held_against_nobody() {
    let limits = json!({"max_silence_s": 100, "round_timeout_s": 100, "max_runtime_s": 200});
    let mut script = Script::with_goal(json!({"limits": limits}));
    script.claim();
    script.now += 5_050_000;
    script.input(Input::Downtime(5_000_000)).unwrap();
    script.wait(49);
    assert!(script.goal().armed && !script.is_interrupting());
    script.wait(1);
    assert_eq!(script.code(), Some(ReasonCode::HostSilent));
}

#[test]
fn resume_forgets_only_a_host_that_is_still_silent() {
    for (speaks_again, round) in [(false, Some(1)), (true, None)] {
        let mut script = Script::with_goal(json!({}));
        script.emit("inbox.enqueued", json!({"item": "m"}));
        script.wait(3600);
        assert_eq!(script.code(), Some(ReasonCode::HostSilent));
        if speaks_again {
            script.emit("heartbeat", json!({}));
        }
        script.wait(9000);
        script.act("resume", json!({})).unwrap();
        assert_eq!((script.goal().armed, script.round()), (true, round));
    }
}

#[test]
fn a_turn_that_ended_out_of_time_is_still_judged_on_resume() {
    let mut script = Script::with_goal(json!({"limits": {"max_runtime_s": 60}}));
    script.claim();
    script.wait(60);
    assert!(script.code() == Some(ReasonCode::MaxRuntime) && script.is_interrupting());
    script.finish(diff("a"));
    script.act("resume", json!({})).unwrap();
    script.judge_objective(false);
    assert_eq!((script.code(), script.goal().rounds), (Some(ReasonCode::MaxRuntime), 1));
}

#[test]
fn spending_is_stopped_in_mid_round() {
    let mut script = Script::with_goal(json!({"limits": {"max_cost_usd": 0.8}}));
    script.claim();
    for cost_usd in [0.7, 0.1] {
        assert!(script.goal().armed);
        script.emit("heartbeat", json!({"usage": {"cost_usd": cost_usd}}));
    }
    assert!(script.code() == Some(ReasonCode::MaxCost) && script.is_interrupting());
}

#[test]
fn a_refused_resume_names_the_ceiling_when_no_higher_limit_is_allowed() {
    let spent_ceilings = [("max_rounds", 1), ("max_tokens", 50), ("max_cost_usd", 2), ("max_runtime_s", 30)];
    for (limit, ceiling) in spent_ceilings {
        let mut script = Script::with_goal(json!({"checks": ["make"]}));
        script.work(diff("a"));
        script.work(diff("b"));
        script.emit("heartbeat", json!({"usage": {"input": 60, "cost_usd": 2.5}}));
        script.wait(40);
        script.act("pause", json!({})).unwrap();
        script.ceilings = serde_json::from_value(json!({limit: ceiling})).unwrap();
        let refusal = script.act("resume", json!({})).unwrap_err();
        assert_eq!(refusal.code, "limit_spent");
        assert!(refusal.detail.contains(&format!("ceiling of {ceiling} on {limit}")), "{refusal}");
        assert!(!refusal.detail.contains("Resume with"), "{refusal}");
    }
}

#[test]
fn a_limit_that_was_lowered_is_not_taken_for_what_was_used() {
    let mut script = Script::with_goal(json!({"checks": ["make"]}));
    script.ceilings.max_rounds = Some(3);
    script.work(diff("a"));
    script.work(diff("b"));
    script.act("edit", json!({"limits": {"max_rounds": 1}})).unwrap();
    let refusal = script.act("resume", json!({})).unwrap_err();
    assert_eq!(refusal.detail, "cannot resume. Round 2 was the last. Resume with a higher max_rounds.");
}

#[test]
fn a_loop_is_told_of_a_spent_ceiling_too() {
    let mut script = Script::new();
    let new = json!({"name": "l", "kind": "prompt", "interval_s": 0, "text": "go", "limits": {"max_runs": 2}});
    script.on_loop("set", new).unwrap();
    script.work(diff("a"));
    script.work(diff("b"));
    let refusal =
        |script: &mut Script| script.on_loop("resume", json!({"name": "l", "limits": {}})).unwrap_err().detail;
    assert_eq!(refusal(&mut script), "cannot resume. Run 2 was the last. Resume with a higher limit.");
    script.ceilings.max_rounds = Some(1);
    assert!(refusal(&mut script).contains("ceiling of 1 on max_rounds"));
}

#[test]
fn the_largest_limits_and_delays_overflow_nothing() {
    let limits = ["max_rounds", "max_silence_s", "round_timeout_s", "max_runtime_s", "max_tokens"];
    let limits: serde_json::Map<_, _> = limits.into_iter().map(|name| (name.to_owned(), u64::MAX.into())).collect();
    let mut script = Script::with_goal(json!({"limits": limits}));
    assert!(script.prompt().contains("round 1"));
    script.claim();
    script.emit("execution.failed", json!({"error": "429", "retry_after_s": 1e300}));
    script.wait(1_000_000);
    assert_eq!(script.goal().waiting_on, Some(WaitingOn::Timer));
}
