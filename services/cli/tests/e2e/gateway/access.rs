//! Who may do what.

use goalpost_testkit::{Stack, eventually};
use serde_json::{Value, json};

use super::{Api, Database, column};

/// Each route that needs a token, with the roles that get past its door.
const DOORS: &[(&str, &str)] = &[
    ("GET /v1/status", "admin"),
    ("GET /v1/tenants", "admin"),
    ("POST /v1/tenants", "admin"),
    ("GET /v1/tenants/doors", "admin"),
    ("PATCH /v1/tenants/doors", "admin"),
    ("DELETE /v1/tenants/nobody", "admin"),
    ("GET /v1/tenants/doors/tokens", "admin"),
    ("POST /v1/tenants/doors/tokens", "admin owner host"),
    ("DELETE /v1/tenants/doors/tokens/none", "admin owner host"),
    ("GET /v1/whoami", "admin owner host agent viewer"),
    ("GET /v1/goals", "admin owner host viewer"),
    ("GET /v1/goals/counts", "admin owner host viewer"),
    ("POST /v1/goals/resume", "owner"),
    ("GET /v1/usage", "admin owner"),
    ("GET /v1/commands", "admin owner host"),
    ("DELETE /v1/sessions/s", "owner"),
    ("GET /v1/sessions/s/goal", "admin owner host viewer"),
    ("POST /v1/sessions/s/goal", "owner"),
    ("PATCH /v1/sessions/s/goal", "owner"),
    ("DELETE /v1/sessions/s/goal", "owner"),
    ("POST /v1/sessions/s/goal/pause", "owner"),
    ("POST /v1/sessions/s/goal/resume", "owner"),
    ("POST /v1/sessions/s/goal/done", "owner"),
    ("POST /v1/sessions/s/goal/block", "owner"),
    ("POST /v1/sessions/s/goal/findings/f1/accept", "owner"),
    ("GET /v1/sessions/s/goal/report", "admin owner viewer"),
    ("GET /v1/sessions/s/goal/diff", "admin owner viewer"),
    ("GET /v1/sessions/s/goal/checks", "admin owner viewer"),
    ("GET /v1/sessions/s/goal/calls/c1", "admin owner viewer"),
    ("GET /v1/sessions/s/log", "admin owner viewer"),
    ("GET /v1/loops", "admin owner host viewer"),
    ("GET /v1/sessions/s/loops", "admin owner host viewer"),
    ("GET /v1/sessions/s/loops/l", "admin owner host viewer"),
    ("POST /v1/sessions/s/loops", "owner"),
    ("DELETE /v1/sessions/s/loops/l", "owner"),
    ("POST /v1/sessions/s/loops/l/pause", "owner"),
    ("POST /v1/sessions/s/loops/l/resume", "owner"),
    ("POST /v1/sessions/s/loops/l/now", "owner"),
    ("POST /v1/sessions/s/events", "owner host"),
    ("GET /v1/sessions/s/commands", "admin owner host"),
    ("GET /v1/sessions/s/tools", "admin owner host agent"),
    ("POST /v1/sessions/s/tools/goal", "owner host agent"),
];

#[tokio::test]
async fn each_route_admits_exactly_its_roles() {
    let admin = Api::shared_admin().await;
    let mut callers = vec![("owner", admin.tenant("doors", json!({})).await), ("admin", admin.clone())];
    for (role, session) in [("host", None), ("viewer", None), ("agent", Some("s"))] {
        callers.push((role, admin.issue("doors", json!({"role": role, "session": session})).await.0));
    }
    for (line, admitted) in DOORS {
        admin.with_token("gp_wrong").send(line, Value::Null).await.refused(401, "unknown");
        for (role, caller) in &callers {
            let status = caller.request(&format!("{line}?tenant=doors")).send().await.unwrap().status().as_u16();
            assert_eq!(status != 403, admitted.contains(role), "{line} answers {status} to {role}");
            assert!(status != 401 && status < 500, "{line} answers {status} to {role}");
        }
    }
}

#[tokio::test]
async fn only_the_admin_reads_across_tenants() {
    let admin = Api::shared_admin().await;
    let (ours, theirs) = (admin.tenant("ours", json!({})).await, admin.tenant("theirs", json!({})).await);
    theirs.set_goal("s", json!({"objective": "their own affair"})).await;

    for line in ["GET /v1/sessions/s/goal?tenant=theirs", "GET /v1/goals?tenant=theirs", "GET /v1/usage?tenant=theirs"]
    {
        ours.send(line, Value::Null).await.refused(403, "another tenant");
    }
    let agent = json!({"role": "agent", "session": "s"});
    ours.send("POST /v1/tenants/theirs/tokens", agent).await.refused(403, "another tenant");
    assert_eq!(admin.get("/v1/sessions/s/goal?tenant=theirs").await["objective"], "their own affair");
    assert_eq!(column(&admin.get("/v1/goals?q=their+own+affair").await["goals"], "tenant"), json!(["theirs"]));
    admin.send("GET /v1/sessions/s/goal", Value::Null).await.refused(422, "?tenant=");
}

#[tokio::test]
async fn the_admin_is_told_of_a_tenant_that_does_not_exist() {
    let admin = Api::shared_admin().await;
    admin.tenant("spelt", json!({})).await;
    let of_session = ["commands", "log", "loops", "tools"].map(|route| format!("sessions/s/{route}"));
    for path in ["goals", "goals/counts", "loops", "usage"].into_iter().chain(of_session.iter().map(String::as_str)) {
        admin.send(&format!("GET /v1/{path}?tenant=mispelt"), Value::Null).await.refused(404, "no tenant `mispelt`");
        admin.get(&format!("/v1/{path}?tenant=spelt")).await;
    }
    admin.send("GET /v1/sessions/s/goal?tenant=mispelt", Value::Null).await.refused(404, "no tenant `mispelt`");
}

#[tokio::test]
async fn a_confined_token_reaches_only_its_session() {
    let admin = Api::shared_admin().await;
    admin.tenant("confined", json!({})).await;
    let (owner, _) = admin.issue("confined", json!({"role": "owner", "session": "mine"})).await;

    owner.set_goal("mine", json!({"objective": "x"})).await;
    assert_eq!(owner.get("/v1/whoami").await["session"], "mine");
    for line in ["GET /v1/sessions/other/goal", "GET /v1/goals", "GET /v1/commands", "POST /v1/goals/resume"] {
        owner.send(line, Value::Null).await.refused(403, "one session");
    }
    let elsewhere = json!({"role": "agent", "session": "other"});
    owner.send("POST /v1/tenants/confined/tokens", elsewhere).await.refused(403, "one session");
}

#[tokio::test]
async fn a_minted_token_neither_outranks_nor_outlives_its_minter() {
    let admin = Api::shared_admin().await;
    let owner = admin.tenant("minting", json!({})).await;
    let (host, host_id) = admin.issue("minting", json!({"role": "host", "expires_in_s": 3600})).await;
    for role in ["admin", "owner", "host", "viewer"] {
        host.send("POST /v1/tenants/minting/tokens", json!({"role": role})).await.refused(403, "only the admin");
    }
    let request = json!({"role": "agent", "session": "s", "expires_in_s": 7200});
    let ((agent, _), (revoked, revoked_id)) =
        (host.issue("minting", request.clone()).await, host.issue("minting", request).await);
    assert_eq!(agent.get("/v1/whoami").await["expires_at"], host.get("/v1/whoami").await["expires_at"]);

    assert_eq!(revoked.status("GET /v1/whoami").await, 200);
    assert_eq!(owner.status(&format!("DELETE /v1/tenants/minting/tokens/{revoked_id}")).await, 404);
    assert_eq!(host.status(&format!("DELETE /v1/tenants/minting/tokens/{revoked_id}")).await, 204);
    assert_eq!((revoked.status("GET /v1/whoami").await, agent.status("GET /v1/whoami").await), (401, 200));

    assert_eq!(admin.status(&format!("DELETE /v1/tenants/minting/tokens/{host_id}")).await, 204);
    assert_eq!((agent.status("GET /v1/whoami").await, owner.status("GET /v1/whoami").await), (401, 200));
    assert_eq!(column(&admin.get("/v1/tenants/minting/tokens").await["tokens"], "role"), json!(["owner"]));
}

#[tokio::test]
async fn a_token_expires_and_is_never_stored() {
    let admin = Api::shared_admin().await;
    let owner = admin.tenant("expiry", json!({})).await;
    let (brief, _) = admin.issue("expiry", json!({"role": "viewer", "expires_in_s": 1})).await;
    eventually("the token to expire", async || (brief.status("GET /v1/goals").await == 401).then_some(())).await;

    let issue = || admin.send_once("k", "POST /v1/tenants/expiry/tokens", json!({"role": "host"}));
    let first = issue().await.ok();
    issue().await.refused(409, first["id"].as_str().unwrap());
    owner.get("/v1/goals").await;
    let (database, log) = (Database::shared().await, Stack::shared().await.log());
    for token in [&owner.token, first["token"].as_str().unwrap()] {
        assert_eq!(database.tables_holding(token).await, [""; 0]);
        assert!(!log.contains(token));
    }
}
