//! A tenant's life.

use serde_json::{Value, json};

use super::{Api, Database, checked_goal, column, event, failed_turn};

#[tokio::test]
async fn settings_are_patched_checked_and_applied_at_once() {
    let admin = Api::shared_admin().await;
    let owner = admin.tenant("settings", json!({"ceilings": {"max_rounds": 3}, "max_verifications": 5})).await;
    assert_eq!(owner.set_goal("s", json!({"objective": "x"})).await["limits"]["max_rounds"], 3);
    let long = json!({"objective": "x", "limits": {"max_rounds": 20}});
    owner.send("POST /v1/sessions/s/goal", long.clone()).await.refused(422, "max_rounds");

    let patch = json!({"ceilings": {"max_rounds": null, "max_tokens": 900}});
    let patched = admin.ok("PATCH /v1/tenants/settings", patch).await;
    assert_eq!((&patched["ceilings"], &patched["max_verifications"]), (&json!({"max_tokens": 900}), &json!(5)));
    assert_eq!(owner.set_goal("s", long).await["limits"]["max_tokens"], 900);

    let url = "http://127.0.0.1:9/v1";
    for (patch, words) in [
        (json!({"ceiling": {}}), "ceiling"),
        (json!({"webhok": null}), "webhok"),
        (json!({"ceilings": [null, null]}), "ceilings must be an object"),
        (json!({"requests_per_second": 0}), "requests_per_second"),
        (json!({"ceilings": {"max_rounds": "many"}}), "ceilings.max_rounds"),
        (json!({"verifier": {"url": url}}), "model"),
        (json!({"verifier": {"url": "127.0.0.1", "model": "m"}}), "verifier.url"),
        (json!({"verifier": {"url": "http://me:hush@127.0.0.1:9", "model": "m"}}), "password"),
        (json!({"verifier": {"url": url, "model": "m", "key_ref": "sk-hush"}}), "env:NAME"),
        (json!({"webhook": {"url": url, "secret_ref": "env:NOT_SET"}}), "NOT_SET"),
    ] {
        let answer = admin.send("PATCH /v1/tenants/settings", patch).await;
        answer.refused(422, words);
        assert!(!answer.body.to_string().contains("hush"), "{answer:?}");
    }
    assert_eq!(admin.get("/v1/tenants/settings").await, patched);
    assert_eq!(admin.ok("PATCH /v1/tenants/settings", json!({"ceilings": null})).await["ceilings"], json!({}));
}

#[tokio::test]
async fn tenants_are_made_once_and_listed_by_page() {
    let admin = Api::shared_admin().await;
    let create = || admin.send_once("make-zz-1", "POST /v1/tenants", json!({"id": "zz-1"}));
    let (first, second) = tokio::join!(create(), create());
    assert_eq!((first.status, &first.body), (201, &second.ok()));
    admin.send("POST /v1/tenants", json!({"id": "zz-1"})).await.refused(409, "zz-1");
    admin.send("POST /v1/tenants", json!({"id": "No"})).await.refused(422, "lower-case");
    admin.send("POST /v1/tenants/zz-0/tokens", json!({"role": "host"})).await.refused(404, "zz-0");

    admin.ok("POST /v1/tenants", json!({"id": "zz-2"})).await;
    let page = admin.get("/v1/tenants?limit=1&cursor=zz").await;
    assert_eq!((column(&page["tenants"], "id"), &page["next_cursor"]), (json!(["zz-1"]), &json!("zz-1")));
    let page = admin.get("/v1/tenants?limit=1&cursor=zz-1").await;
    assert_eq!((column(&page["tenants"], "id"), &page["next_cursor"]), (json!(["zz-2"]), &Value::Null));
}

#[tokio::test]
async fn the_usage_of_a_tenant_that_is_long_gone_stays_readable() {
    let admin = Api::shared_admin().await;
    let totals = "INSERT INTO usage VALUES ('bygone', current_date, 'agent', '', 0, 1, 42, 0, 0),
                                           ('bygone-twice~7', current_date, 'agent', '', 0, 1, 43, 0, 0)";
    Database::shared().await.run(totals).await;
    for (query, input) in [("bygone", 42), ("bygone&to=2001-01-01", 0), ("bygone-twice&predecessors=true", 43)] {
        assert_eq!(admin.get(&format!("/v1/usage?tenant={query}")).await["total"]["input"], input, "{query}");
    }
}

#[tokio::test]
async fn a_deleted_tenant_leaves_only_totals_and_its_successor_inherits_nothing() {
    const TEXT: &str = "words-of-the-departed";
    let (admin, database) = (Api::shared_admin().await, Database::shared().await);
    let owner = admin.tenant("departed", json!({})).await;
    let verifier = json!({"verifier": {"url": "http://127.0.0.1:9/v1", "model": TEXT}});
    admin.send_once("k", "PATCH /v1/tenants/departed", verifier).await.ok();
    admin.issue("departed", json!({"role": "viewer", "name": TEXT})).await;
    owner.send_once("k", "POST /v1/sessions/s/goal", checked_goal(TEXT)).await.ok();
    owner.emit("s", [failed_turn("a.txt", TEXT, 1)]).await;
    owner.emit("s", [failed_turn("a.txt", TEXT, 10_000)]).await;
    owner.emit(TEXT, [event("heartbeat", json!({"usage": {"input": 42}}))]).await;
    let holding = ["blobs", "evidence", "log", "replies", "sessions", "tenant_replies", "tenants", "tokens"];
    assert_eq!(database.tables_holding(TEXT).await, holding);

    let delete = async || admin.send_once("k", "DELETE /v1/tenants/departed", json!({})).await.status;
    assert_eq!(delete().await, 204);
    assert_eq!(database.tables_holding(TEXT).await, [""; 0]);
    assert_eq!((owner.status("GET /v1/goals").await, admin.status("GET /v1/tenants/departed").await), (401, 404));
    assert_eq!(admin.get("/v1/usage?tenant=departed").await["total"]["input"], 42);

    let successor = admin.tenant("departed", json!({})).await;
    assert_eq!((delete().await, owner.status("GET /v1/goals").await), (204, 401));
    assert_eq!(successor.get("/v1/usage").await["usage"], json!([]));
    assert_eq!(successor.get("/v1/sessions/s/log").await["entries"], json!([]));
    let goal = successor.send_once("k", "POST /v1/sessions/s/goal", checked_goal("its own")).await.ok();
    assert_eq!(goal["objective"], "its own");
    assert_eq!(successor.status("GET /v1/usage?predecessors=true").await, 403);
    assert_eq!(admin.get("/v1/usage?tenant=departed&predecessors=true").await["total"]["input"], 42);
}
