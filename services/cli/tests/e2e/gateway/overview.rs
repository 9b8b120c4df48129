//! What spans sessions.

use serde_json::{Value, json};

use super::{Api, checked_goal, column, event, failed_turn};

#[tokio::test]
async fn goals_are_listed_newest_first_filtered_and_counted() {
    let owner = Api::shared_admin().await.tenant("listing", json!({})).await;
    for (session, objective) in [("a", "Fix the PARSER"), ("b", "100% Übung"), ("c", "parser docs"), ("d", "gone")] {
        owner.set_goal(session, json!({"objective": objective})).await;
    }
    owner.ok("POST /v1/sessions/b/goal/pause", Value::Null).await;
    owner.ok("DELETE /v1/sessions/d/goal", Value::Null).await;
    for (query, sessions) in [
        ("", json!(["c", "b", "a"])),
        ("phase=active", json!(["c", "a"])),
        ("phase=cleared", json!(["d"])),
        ("code=user", json!(["b"])),
        ("q=Parser", json!(["c", "a"])),
        ("q=%25+%C3%BCbung", json!(["b"])),
        ("q=_", json!([])),
    ] {
        assert_eq!(column(&owner.get(&format!("/v1/goals?{query}")).await["goals"], "session"), sessions, "{query}");
    }
    let first = owner.get("/v1/goals?limit=2").await;
    let rest = owner.get(&format!("/v1/goals?limit=1&cursor={}", first["next_cursor"].as_str().unwrap())).await;
    assert_eq!((column(&rest["goals"], "session"), &rest["next_cursor"]), (json!(["a"]), &Value::Null));
    let counts =
        json!([{"phase": "active", "code": null, "count": 2}, {"phase": "paused", "code": "user", "count": 1}]);
    assert_eq!(owner.get("/v1/goals/counts").await["counts"], counts);
}

#[tokio::test]
async fn usage_is_summed_by_day_source_and_model_and_survives_a_purge() {
    let owner = Api::shared_admin().await.tenant("billing", json!({})).await;
    for (session, model) in [("a", "big"), ("b", "big"), ("c", "small")] {
        owner.set_goal(session, checked_goal("x")).await;
        let mut turn = failed_turn("a.txt", "line", 1);
        turn["usage"] = json!({"input": 100, "output": 7, "cost_usd": 0.25, "model": model});
        owner.emit(session, [turn]).await;
    }
    owner.ok("DELETE /v1/sessions/a", Value::Null).await;

    let report = owner.get("/v1/usage").await;
    assert_eq!(report["total"], json!({"rounds": 6, "input": 300, "output": 21, "cost_usd": 0.75}));
    let rows = report["usage"].as_array().unwrap();
    let big = rows.iter().filter(|row| row["model"] == "big" && row["source"] == "agent");
    assert_eq!(big.map(|row| row["input"].as_u64().unwrap()).sum::<u64>(), 200);
    let (first, last) = (rows[0]["day"].as_str().unwrap(), rows[rows.len() - 1]["day"].as_str().unwrap());
    assert_eq!(owner.get(&format!("/v1/usage?from={first}&to={last}")).await, report);
    assert_eq!(owner.get("/v1/usage?to=2001-01-01").await["usage"], json!([]));
    assert_eq!(owner.get("/v1/usage?from=9001-01-01").await["usage"], json!([]));
}

#[tokio::test]
async fn bulk_resume_takes_one_code_and_happens_once() {
    let owner = Api::shared_admin().await.tenant("bulk", json!({})).await;
    let stop = async |session, kind| owner.emit(session, [event(kind, json!({}))]).await;
    for (session, kind) in [("a", "moved"), ("b", "moved"), ("c", "forked")] {
        owner.set_goal(session, json!({"objective": "x"})).await;
        stop(session, kind).await;
    }
    let resume = async || owner.send_once("k", "POST /v1/goals/resume", json!({"code": "moved"})).await.ok();
    let armed = async || column(&owner.get("/v1/goals").await["goals"], "armed");

    assert_eq!(resume().await, json!({"resumed": 2, "refused": 0, "refusals": []}));
    assert_eq!(armed().await, json!([false, true, true]));
    stop("a", "moved").await;
    assert_eq!(resume().await["resumed"], 2);
    assert_eq!(armed().await, json!([false, true, false]));

    owner.set_goal("spent", json!({"objective": "x", "checks": ["make"], "limits": {"max_rounds": 1}})).await;
    owner.emit("spent", [failed_turn("a.txt", "line", 1)]).await;
    let outcome = owner.ok("POST /v1/goals/resume", json!({"code": "max_rounds"})).await;
    assert_eq!((&outcome["resumed"], column(&outcome["refusals"], "session")), (&json!(0), json!(["spent"])));
}

#[tokio::test]
async fn the_command_stream_has_what_is_in_force_and_then_what_is_new() {
    let admin = Api::shared_admin().await;
    let (owner, other) = (admin.tenant("fleet", json!({})).await, admin.tenant("other-fleet", json!({})).await);
    owner.set_goal("old", checked_goal("x")).await;
    let mut stream = owner.stream("/v1/commands", "").await;
    let mut next = async || {
        let (_, news) = stream.next().await.unwrap();
        (news["session"].clone(), column(&news["commands"], "type"))
    };
    assert_eq!(next().await, (json!("old"), json!(["attach", "round"])));
    other.set_goal("foreign", checked_goal("x")).await;
    owner.set_goal("new", checked_goal("x")).await;
    assert_eq!(next().await, (json!("new"), json!(["attach", "round"])));
    owner.emit("old", [failed_turn("a.txt", "line", 1)]).await;
    assert_eq!(next().await, (json!("old"), json!(["round"])));
}

#[tokio::test]
async fn the_admin_sees_partitions_and_the_queue() {
    let admin = Api::shared_admin().await;
    let status = goalpost_testkit::eventually("every partition to be held and the queue to answer", async || {
        let status = admin.get("/v1/status").await;
        let is_held = column(&status["partitions"], "driver").as_array().unwrap().iter().all(Value::is_string);
        (is_held && status["queue"].is_object()).then_some(status)
    });
    assert_eq!(status.await["partitions"].as_array().unwrap().len(), 32);
}
