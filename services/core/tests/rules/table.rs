//! Who goes first, what disarms a goal, and what people and agents may change.

use goalpost_schemas::{ItemStatus, Phase, ReasonCode, WaitingOn};
use serde_json::json;

use crate::script::{Script, diff};

#[test]
fn a_withdrawn_round_cannot_be_claimed_and_costs_nothing() {
    let mut script = Script::with_goal(json!({"limits": {"max_rounds": 1}}));
    let first = script.offer().unwrap();
    script.emit("inbox.enqueued", json!({"item": "m"}));
    assert_eq!(script.goal().waiting_on, Some(WaitingOn::Human));
    assert_eq!(script.send("execution.started", json!({"command": first.seq}), None).unwrap_err().status, 409);
    script.emit("inbox.removed", json!({"item": "m"}));
    assert_eq!(script.round(), Some(1));
    assert!(script.offer().unwrap().seq > first.seq);
}

#[test]
fn a_hold_outranks_an_unjudged_turn() {
    let mut script = Script::with_goal(json!({}));
    script.claim();
    script.emit("hold.started", json!({"hold": "build"}));
    script.finish(diff("a"));
    assert_eq!((script.goal().waiting_on, script.session.job_id()), (Some(WaitingOn::Hold), None));
    script.emit("hold.ended", json!({"hold": "build"}));
    assert_eq!(script.goal().waiting_on, Some(WaitingOn::Verifier));
}

#[test]
fn only_a_turn_that_began_after_the_disarming_rearms() {
    for (kind, code) in [
        ("moved", ReasonCode::Moved),
        ("forked", ReasonCode::Forked),
        ("compaction.failed", ReasonCode::CompactionFailed),
    ] {
        let mut script = Script::with_goal(json!({}));
        script.claim();
        script.emit(kind, json!({}));
        script.finish(diff("a"));
        assert_eq!((script.goal().phase, script.code()), (Phase::Active, Some(code)));
        script.emit("execution.started", json!({"item": "m"}));
        script.finish(diff("b"));
        script.judge_objective(false);
        assert_eq!((script.round(), script.goal().revision), (Some(2), 1));
    }
}

#[test]
fn the_revision_counts_only_what_people_and_the_agent_change() {
    let mut script = Script::with_goal(json!({"limits": {"max_rounds": 1}}));
    script.work(diff("a"));
    script.judge_objective(false);
    assert_eq!((script.code(), script.goal().revision), (Some(ReasonCode::MaxRounds), 1));
    assert_eq!(script.act("resume", json!({})).unwrap_err().code, "limit_spent");
    script.act("resume", json!({"limits": {"max_rounds": 2}, "revision": 1})).unwrap();
    script.tool("goal", json!({"action": "edit", "objective": "my words"})).unwrap();
    assert_eq!(script.act("pause", json!({"revision": 2})).unwrap_err().code, "stale_revision");
    script.act("edit", json!({"objective": "fix the parser", "revision": 3})).unwrap();
    assert_eq!(script.goal().revision, 3, "an edit that changes nothing is none");
}

#[test]
fn an_edit_reopens_only_the_items_that_it_changes() {
    use crate::script::answer;
    use goalpost_schemas::internal::Citation::Diff;
    let mut script = Script::with_goal(json!({"acceptance": ["fast", "small"]}));
    script.work(diff("a"));
    script.judge([answer("a1", true, Diff), answer("a2", true, Diff)]);
    script.act("edit", json!({"acceptance": ["fast", "tiny", "neat"]})).unwrap();
    let statuses: Vec<_> = script.goal().items.iter().map(|item| item.status).collect();
    assert_eq!(statuses, [ItemStatus::Pending, ItemStatus::Completed, ItemStatus::Pending, ItemStatus::Pending]);
}

#[test]
fn a_refused_change_of_todos_changes_none() {
    let mut script = Script::with_goal(json!({"acceptance": ["documented"]}));
    let before = script.session.clone();
    for bad in [json!({"id": "a1", "status": "cancelled"}), json!({"id": "t9"}), json!({"content": " "})] {
        script.tool("goal_todo", json!({"todos": [{"content": "lexer"}, bad]})).unwrap_err();
    }
    script.tool("goal_todo", json!({"todos": vec![json!({"content": "one more"}); 51]})).unwrap_err();
    assert_eq!(script.session, before);
}

#[test]
fn ceilings_lower_defaults_and_refuse_requests() {
    let mut script = Script::new();
    (script.ceilings.max_rounds, script.ceilings.max_tokens) = (Some(5), Some(1000));
    for limits in [json!({"max_rounds": 6}), json!({"max_tokens": null})] {
        assert_eq!(script.act("set", json!({"objective": "x", "limits": limits})).unwrap_err().code, "above_ceiling");
    }
    assert_eq!(script.session.log_seq(), 0);
    script.act("set", json!({"objective": "x"})).unwrap();
    assert_eq!((script.goal().limits.max_rounds, script.goal().limits.max_tokens), (5, Some(1000)));
}

#[test]
fn a_host_that_starts_late_still_finds_the_attach() {
    let mut script = Script::with_goal(json!({}));
    for _ in 0..100 {
        script.act("pause", json!({})).unwrap();
        script.act("resume", json!({})).unwrap();
    }
    let commands = script.session.commands(0);
    assert!(matches!(commands[0].kind, goalpost_schemas::CommandKind::Attach { .. }));
    assert!(commands.len() < 20);
}
