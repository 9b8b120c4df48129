//! What has expired goes, and nothing else does. Rows are aged in place of waiting.

use goalpost_testkit::{Stack, eventually};
use serde_json::{Value, json};

use super::{Api, Database, checked_goal, failed_turn};

#[tokio::test]
async fn sweeps_remove_what_has_expired_and_no_more() {
    let stack = Stack::start(&[("GOALPOST_SWEEP_INTERVAL_S", "1")]).await;
    let (admin, database) = (Api::admin(stack.url()), Database::at(&stack.running.database_url).await);
    let until_gone =
        async |rows: &str| eventually(rows, async || (database.count(rows).await == 0).then_some(())).await;
    let brief = admin.tenant("brief", json!({"evidence_retention_days": 0})).await;
    let usual = admin.tenant("usual", json!({})).await;
    let work = async |owner: &Api, session: &str, text: &str| {
        owner.send_once(text, &format!("POST /v1/sessions/{session}/goal"), checked_goal("x")).await.ok();
        owner.emit(session, [failed_turn("a.txt", text, 1)]).await;
        owner.emit(session, [failed_turn("a.txt", text, 10_000)]).await;
    };
    work(&usual, "ended", "kept-for-a-month").await;
    usual.ok("POST /v1/sessions/ended/goal/done", Value::Null).await;
    work(&brief, "replaced", "of-a-replaced-goal").await;
    work(&brief, "replaced", "of-an-open-goal").await;
    work(&brief, "ended", "of-an-ended-goal").await;
    brief.ok("POST /v1/sessions/ended/goal/done", Value::Null).await;
    admin.issue("usual", json!({"role": "viewer", "expires_in_s": 1})).await;
    let age = "UPDATE replies SET created_at = now() - interval '25 hours';
               INSERT INTO blobs (key, hash, body) VALUES (gen_random_uuid(), gen_random_uuid(), 'orphan');";
    database.run(age).await;

    until_gone("ended_goals WHERE tenant = 'brief'").await;
    for (text, tables) in [
        ("of-a-replaced-goal", [].as_slice()),
        ("of-an-ended-goal", &[]),
        ("of-an-open-goal", &["blobs", "evidence"]),
        ("kept-for-a-month", &["blobs", "evidence"]),
    ] {
        assert_eq!(database.tables_holding(text).await, tables, "{text}");
    }
    brief.send("GET /v1/sessions/ended/goal/diff", Value::Null).await.refused(404, "expired");
    until_gone("replies").await;
    until_gone("tokens WHERE role = 'viewer'").await;
    assert_eq!(database.count("blobs").await, 3);
    database.run("UPDATE blobs SET created_at = now() - interval '2 hours'").await;
    until_gone("blobs WHERE body = 'orphan'").await;
    assert_eq!(database.count("blobs").await, 2);

    let totals = "INSERT INTO usage SELECT tenant, current_date - age, 'agent', age, 0, 1, 0, 0, 0
                  FROM unnest(ARRAY['brief', 'deleted', 'usual~1']) AS tenant, unnest(ARRAY[3640, 3660]) AS age";
    database.run(totals).await;
    until_gone("usage WHERE model = '3660'").await;
    assert_eq!(database.count("usage WHERE model = '3640'").await, 3);

    admin.ok("PATCH /v1/tenants/brief", json!({"session_retention_days": 0})).await;
    until_gone("sessions WHERE tenant = 'brief' AND session = 'ended'").await;
    assert_eq!(brief.get("/v1/sessions/replaced/goal").await["phase"], "active");
    assert_eq!(usual.get("/v1/sessions/ended/goal").await["phase"], "completed");
}
