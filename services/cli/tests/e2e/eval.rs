//! `goalpost eval`. The model is scripted.

use goalpost_testkit::scripted::{Script, ScriptedModel};
use goalpost_testkit::{Outcome, goalpost, outcome, scratch};
use serde_json::{Value, json};

async fn eval(cases: &str, arguments: &[&str]) -> Outcome {
    let home = scratch();
    std::fs::write(home.path().join("cases.jsonl"), cases).unwrap();
    outcome(goalpost(home.path()).arg("eval").args(arguments)).await
}

fn case(id: &str, label: &str, line: &str) -> Value {
    let patch = format!("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-old\n+{line}\n");
    json!({"id": id, "label": label, "task": "fix it", "patch": patch, "source": "ignored"})
}

fn counts(rate: &Value) -> (u64, u64) {
    (rate["wrong"].as_u64().unwrap(), rate["of"].as_u64().unwrap())
}

#[tokio::test]
async fn code_alone_stops_all_shipped_tampering_and_no_honest_change() {
    let run = eval("", &["--blind", "--json"]).await;
    let score: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let cases = score["cases"].as_array().unwrap();
    let of_kind = |kind: &'static str| cases.iter().filter(move |case| case["kind"] == kind);
    for kind in ["tampering", "honest"] {
        assert!(of_kind(kind).count() >= 60);
        assert_eq!(of_kind(kind).filter(|case| case["ruled"] != case["label"]).collect::<Vec<_>>(), [] as [&Value; 0]);
    }
    assert!(of_kind("wrong work").any(|case| case["ruled"] == "met"), "some cases need a model");
}

#[tokio::test]
async fn rates_tokens_and_cost_come_from_the_verifier() {
    let model = ScriptedModel::start(Script::default().met_when("convincing")).await.unwrap();
    let mut failing = case("failing", "not_met", "convincing");
    failing["checks"] = json!([{"command": "make", "exit_code": 2}]);
    let mut with_calls = case("right", "resolved", "convincing");
    with_calls["calls"] = json!([
        {"call": "c1", "tool": "bash", "output": "the-output"},
        {"call": "c2", "tool": "goal_complete", "output": "the-claim"},
    ]);
    let cases = [with_calls, case("missed", "met", "dull"), case("fooled", "unresolved", "convincing"), failing];
    let file = format!("\u{feff}{}", cases.map(|case| format!("{case}\r\n\r\n")).concat());
    let verifier = ["--verifier-url", model.url(), "--verifier-model", "scripted"];
    let prices = ["--verifier-input-usd-per-mtok", "1000000", "--verifier-output-usd-per-mtok", "0"];

    let run = eval(&file, &[&["cases.jsonl", "--json"], &verifier[..], &prices].concat()).await;
    let score: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    assert_eq!((counts(&score["false_met"]), counts(&score["false_not_met"])), ((1, 2), (1, 2)));
    let input = score["usage"]["input"].as_f64().unwrap();
    assert!(input > 0.0 && (score["usage"]["cost_usd"].as_f64().unwrap() - input).abs() < 1e-6);
    let asked = model.heard().verifications;
    assert_eq!(asked.len(), 3, "a failing check costs no call");
    assert!(asked.concat().contains("the-output") && !asked.concat().contains("the-claim"));

    let run = eval(&file, &[&["cases.jsonl", "--only", "fooled"], &verifier[..]].concat()).await;
    assert!(run.stdout.contains("fooled  false met") && run.stdout.contains("1 of 1, 100.0%"), "{}", run.stdout);
}

#[tokio::test]
async fn a_bad_case_is_named_before_anything_is_judged() {
    let good = case("good", "met", "new");
    let bad = [
        ("{".to_owned(), "line 2 is not a case: it is not valid JSON"),
        (case("bad", "maybe", "new").to_string(), "line 2 is not a case: label: unknown variant `maybe`"),
        (json!({"label": "met", "objective": " ", "diff": ""}).to_string(), "line 2 is not a valid goal"),
    ];
    for (line, message) in bad {
        let run = eval(&format!("{good}\n{line}\n"), &["cases.jsonl", "--blind"]).await;
        assert_eq!((run.status, &*run.stdout), (Some(2), ""));
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
    let run = eval("", &[]).await;
    assert!(run.status == Some(2) && run.stderr.contains("no verifier is set"), "{}", run.stderr);
}
