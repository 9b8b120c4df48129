//! Odd requests work, and bad ones get a problem that names the cause.

use futures::StreamExt;
use serde_json::{Value, json};

use super::{Api, answer, column, event};

const EVENTS: &str = "POST /v1/sessions/s/events";

#[tokio::test]
async fn every_refusal_is_a_problem() {
    let owner = Api::shared_admin().await.tenant("refusals", json!({})).await;
    for (line, status, words) in [
        ("GET /v2/goals", 404, "/v2/goals"),
        ("PUT /v1/goals", 405, "PUT"),
        ("GET /v1/sessions/%ff/goal", 400, "UTF-8"),
        ("GET /v1/sessions/a%0Ab/goal", 422, "control characters"),
        ("GET /v1/sessions/s/commands?after=-1", 422, "after"),
        ("GET /v1/sessions/s/commands?wait=-1", 422, "wait"),
        ("GET /v1/sessions/s/commands?wait=NaN", 422, "wait"),
        ("GET /v1/goals?phase=finished", 422, "phase"),
        ("GET /v1/goals?limit=0", 422, "limit"),
        ("GET /v1/goals?cursor=7", 422, "cursor"),
        ("GET /v1/usage?from=2027-02-30", 422, "from"),
        ("POST /v1/sessions/s/goal/block", 422, "reason"),
        ("POST /v1/sessions/s/tools/rm", 404, "goal_todo"),
    ] {
        owner.send(line, Value::Null).await.refused(status, words);
    }
    let listed_limits = json!({"objective": "x", "limits": [3]});
    owner.send("POST /v1/sessions/s/goal", listed_limits).await.refused(422, "limits must be an object");
    let bad_glob = json!({"objective": "x", "protect": ["a/{b"]});
    owner.send("POST /v1/sessions/s/goal", bad_glob).await.refused(422, "a/{b");
    owner.send_once(&"k".repeat(256), EVENTS, json!([])).await.refused(422, "Idempotency-Key");
    let anonymous = answer(owner.http.get(format!("{}/v1/goals", owner.url))).await;
    anonymous.refused(401, "Bearer");
    assert_eq!(anonymous.headers["www-authenticate"], "Bearer");
}

#[tokio::test]
async fn empty_bodies_empty_parameters_and_dot_sessions_work() {
    let owner = Api::shared_admin().await.tenant("oddities", json!({})).await;
    assert_eq!(owner.set_goal("%7F..", json!({"objective": "x"})).await["session"], "..");
    assert_eq!(owner.ok("POST /v1/sessions/%7F../goal/pause", Value::Null).await["phase"], "paused");
    assert_eq!(column(&owner.get("/v1/goals?phase=&limit=&cursor=").await["goals"], "session"), json!([".."]));
    owner.send("DELETE /v1/sessions/%7F../goal?revision=99", Value::Null).await.refused(409, "revision");
    assert_eq!(owner.ok("DELETE /v1/sessions/%7F../goal", Value::Null).await["phase"], "cleared");
}

#[tokio::test]
async fn a_body_is_only_ever_events_however_it_is_laid_out() {
    let owner = Api::shared_admin().await.tenant("layouts", json!({})).await;
    let post = |body: String| answer(owner.request(EVENTS).body(body));
    for (id, padding) in [("small", 0), ("large", 40_000)] {
        let event = format!("{{\r\n\t\"id\":\t\"{id}\",\n\t\"type\": \"session.heartbeat\"}}");
        let padding = "\n".repeat(padding);
        post(format!("\u{feff}\t[{event}]\t{padding}")).await.ok();
        post(format!("[]\n{{\"tenant\":\"other\"}}\t[]{padding}")).await.refused(400, "trailing characters");
        post(format!("\u{feff}\n{padding}")).await.refused(422, "the body is empty");
    }
    let log = owner.get("/v1/sessions/s/log?after=1").await;
    assert_eq!(column(&log["entries"], "event"), json!(["small", "large"]));
}

#[tokio::test]
async fn a_null_in_an_edit_removes_its_field_or_is_refused() {
    const EDIT: &str = "PATCH /v1/sessions/s/goal";
    let owner = Api::shared_admin().await.tenant("nulls", json!({})).await;
    let goal = owner.set_goal("s", json!({"objective": "x", "name": "n", "checks": ["make"], "protect": null})).await;
    for field in ["objective", "acceptance", "checks", "protect", "complete_when_checks_pass", "limits"] {
        owner.send(EDIT, json!({field: null, "name": null})).await.refused(422, &format!("{field} cannot be null"));
    }
    assert_eq!(owner.get("/v1/sessions/s/goal").await, goal);
    let edited = owner.ok(EDIT, json!({"name": null, "context": null, "revision": null, "checks": []})).await;
    assert_eq!((&edited["name"], &edited["checks"]), (&Value::Null, &json!([])));
}

#[tokio::test]
async fn a_body_past_a_limit_is_refused_however_it_comes() {
    let admin = Api::shared_admin().await;
    let owner = admin.tenant("bodies", json!({})).await;
    answer(owner.request(EVENTS).body(vec![b' '; (16 << 20) + 1])).await.refused(413, "16777216");
    let call = event("tool.finished", json!({"call": "c", "tool": "t", "input": vec![0; 300_000]}));
    owner.send(EVENTS, json!([call])).await.refused(413, "JSON values");

    admin.ok("PATCH /v1/tenants/bodies", json!({"max_body_bytes": 100_000})).await;
    let in_chunks = |count| {
        let chunks = futures::stream::iter(["[]".to_owned()]).chain(futures::stream::repeat(" ".repeat(1000)));
        answer(owner.request(EVENTS).body(reqwest::Body::wrap_stream(chunks.take(count).map(Ok::<_, String>))))
    };
    in_chunks(100).await.ok();
    in_chunks(102).await.refused(413, "100000");
}

#[tokio::test]
async fn a_tenant_past_its_rate_is_told_when_to_return() {
    let admin = Api::shared_admin().await;
    let (hasty, calm) =
        (admin.tenant("hasty", json!({"requests_per_second": 1})).await, admin.tenant("calm", json!({})).await);
    let burst =
        async |api: &Api| futures::future::join_all((0..50).map(|_| api.send("GET /v1/whoami", Value::Null))).await;

    let answers = burst(&hasty).await;
    let refusal = answers.iter().find(|answer| answer.status != 200).expect("a refusal");
    refusal.refused(429, "1 requests a second");
    assert_eq!(refusal.headers["retry-after"], "1");
    assert!(burst(&calm).await.iter().all(|answer| answer.status == 200));
}
