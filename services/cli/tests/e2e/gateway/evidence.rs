//! Evidence of any size is judged alike, and can be read back.

use goalpost_schemas::SessionKey;
use serde_json::{Value, json};

use super::{Api, Database, checked_goal, column, event, failed_turn};

#[tokio::test]
async fn small_and_large_evidence_is_digested_and_read_back() {
    let owner = Api::shared_admin().await.tenant("evidence", json!({})).await;
    for (session, lines) in [("small", 3), ("large", 100_000)] {
        let goal = format!("/v1/sessions/{session}/goal");
        owner.set_goal(session, json!({"objective": "x", "checks": ["make"], "protect": ["secret/**"]})).await;
        owner.send(&format!("GET {goal}/diff"), Value::Null).await.refused(404, "no turn");
        let mut turn = failed_turn("secret/plan.txt", "a line of the plan", lines);
        turn["checks"][0]["exit_code"] = 0.into();
        let call = event("tool.finished", json!({"call": "c/1", "tool": "bash", "input": {"a": 1}, "output": "said"}));
        owner.emit(session, [call, turn.clone()]).await;

        let judged = owner.get(&goal).await;
        assert!(judged["feedback"].as_str().unwrap().contains("secret/plan.txt"), "{judged}");
        assert!(owner.get(&format!("{goal}/diff")).await == turn["diff"]);
        assert_eq!(owner.get(&format!("{goal}/checks")).await, turn["checks"]);
        let call = json!({"call": "c/1", "tool": "bash", "input": {"a": 1}, "output": "said"});
        assert_eq!(owner.get(&format!("{goal}/calls/c%2F1")).await, call);
        assert_eq!(owner.status(&format!("GET {goal}/calls/c2")).await, 404);
    }
}

#[tokio::test]
async fn a_session_without_a_goal_keeps_no_evidence() {
    let owner = Api::shared_admin().await.tenant("goalless", json!({})).await;
    owner.emit("s", [failed_turn("a.txt", "a private line", 10_000)]).await;

    let log = owner.get("/v1/sessions/s/log").await;
    assert!(column(&log["entries"], "type").as_array().unwrap().contains(&json!("session.execution.succeeded")));
    let key = SessionKey::of(&"goalless".parse().unwrap(), &"s".parse().unwrap());
    assert_eq!(Database::shared().await.count(&format!("blobs WHERE key = '{key}'")).await, 0);
}

#[tokio::test]
async fn the_log_is_read_from_either_end_or_live() {
    let owner = Api::shared_admin().await.tenant("logs", json!({})).await;
    owner.set_goal("s", checked_goal("x")).await;
    let last = owner.get("/v1/sessions/s/log").await["next"].as_u64().unwrap();
    let seqs = async |query: &str| column(&owner.get(&format!("/v1/sessions/s/log?{query}")).await["entries"], "seq");
    assert_eq!(seqs("after=1&limit=2").await, json!([2, 3]));
    assert_eq!(seqs("before=3").await, json!([1, 2]));
    assert_eq!(seqs("before=999999&limit=2").await, json!([last - 1, last]));

    let mut live = owner.stream("/v1/sessions/s/log?after=0", "2").await;
    for round in 0..3 {
        owner.emit("s", [failed_turn("a.txt", "line", round + 1)]).await;
    }
    for entry in owner.get("/v1/sessions/s/log?after=2").await["entries"].as_array().unwrap() {
        assert_eq!(live.next().await.unwrap(), (entry["seq"].to_string(), entry.clone()));
    }
    owner.ok("DELETE /v1/sessions/s", Value::Null).await;
    owner.set_goal("s", checked_goal("again")).await;
    assert_eq!(live.until(|entry| entry["type"] == "goal.set").await["settings"]["objective"], "again");
}
