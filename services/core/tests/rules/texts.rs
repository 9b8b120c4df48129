//! The prompt and the report.

use goalpost_schemas::Hash;
use goalpost_schemas::internal::{CheckDigest, Citation, Finding, ItemAnswer, TurnDigest};
use serde_json::json;

use crate::script::{Script, answer, diff};

#[test]
fn the_fullest_prompt_stays_within_its_bound() {
    let checks: Vec<String> = (0..32).map(|n| format!("check {n} {}", "x".repeat(300))).collect();
    let criteria: Vec<String> = (0..100).map(|n| format!("criterion {n}")).collect();
    let users_text = checks.concat().len() + criteria.concat().len();
    let mut script = Script::with_goal(json!({"checks": checks, "acceptance": criteria}));
    let long = "é".repeat(500);
    script.tool("goal_todo", json!({"todos": vec![json!({"content": long, "acceptance": long}); 50]})).unwrap();
    for _ in 0..40 {
        script.tool("goal_progress", json!({"summary": long, "next": long})).unwrap();
    }
    let turn = |exit_code| {
        let check = |command| CheckDigest { command: Hash::of([command]), exit_code, excerpt: long.repeat(10) };
        let finding = |n: u8| Finding {
            hash: Hash::of([[n]]),
            rule: "r".into(),
            path: "p".into(),
            text: long.clone(),
            diff_line: 1,
        };
        TurnDigest { checks: checks.iter().map(check).collect(), findings: (0..50).map(finding).collect(), ..diff("a") }
    };
    script.work(turn(Some(0)));
    let unmet = |id: String| ItemAnswer { reason: long.repeat(9), ..answer(&id, false, Citation::Diff) };
    script.judge(script.goal().items.into_iter().map(|item| unmet(item.id)).collect::<Vec<_>>());
    script.work(turn(Some(1)));
    let prompt = script.prompt();
    assert!(prompt.chars().count() < 20_000 + users_text, "{}", prompt.chars().count() - users_text);
    assert!(criteria.iter().chain(&checks).all(|text| prompt.contains(text)));
}

#[test]
fn the_verifier_is_told_nothing_that_the_agent_said() {
    let mut script = Script::with_goal(json!({"context": "private"}));
    script.tool("goal", json!({"action": "edit", "objective": "private"})).unwrap();
    script.tool("goal_progress", json!({"summary": "private"})).unwrap();
    script.tool("goal_complete", json!({"summary": "private", "evidence": ["private", "too"]})).unwrap();
    script.emit("tool.finished", json!({"call": "c", "tool": "goalpost_goal_complete"}));
    script.work(diff("a"));
    let brief = script.session.job().unwrap().brief;
    assert!(!format!("{brief:?}").contains("private") && brief.calls.is_none());
}

#[test]
fn text_stays_text_in_the_report() {
    let hostile = "a | b\n# title\n<img src=x> ![i](https://x.example) ```\u{1b}[2J";
    let mut script =
        Script::with_goal(json!({"objective": "```\n# escaped", "name": hostile, "acceptance": [hostile]}));
    script.tool("goal_progress", json!({"summary": hostile})).unwrap();
    let report = script.session.report().unwrap();
    assert!(report.contains("````text\n```\n# escaped\n````"));
    for markup in ["a | b", "\n# title", "<img", "![i]", "https://", "\u{1b}"] {
        assert!(!report.contains(markup), "{markup:?} in {report}");
    }
}
