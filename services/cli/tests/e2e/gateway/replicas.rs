//! Gateways as separate processes, which share only Postgres and NATS.

use goalpost_testkit::{Deployment, Service, Signal, eventually, http, scratch};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use super::{Answer, Api, checked_goal, column, failed_turn};

/// Starts a long poll, and waits until the gateway has parked it.
async fn park(gateway: &Service, caller: &Api, session: &str, after: &Value) -> JoinHandle<Answer> {
    let (caller, line) =
        (caller.at(&gateway.url), format!("GET /v1/sessions/{session}/commands?after={after}&wait=60"));
    let poll = tokio::spawn(async move { caller.send(&line, Value::Null).await });
    eventually("the poll to wait", async || {
        let metrics = http().get(format!("{}/metrics", gateway.operations_url)).send().await.unwrap();
        metrics.text().await.unwrap().contains("goalpost_http_open_polls 1").then_some(())
    })
    .await;
    poll
}

#[tokio::test]
async fn a_gateway_that_hears_nothing_on_nats_still_delivers_commands_and_honours_revocation() {
    let deployment = Deployment::start().await;
    let folder = scratch();
    let mut elsewhere = goalpost_local::Nats::new(&folder.path().join("nats")).unwrap();
    elsewhere.start().await.unwrap();
    let (_driver, hearing) = tokio::join!(deployment.serve("driver", &[]), deployment.serve("gateway", &[]));
    let deaf = deployment.serve("gateway", &[("GOALPOST_NATS_URL", &elsewhere.url())]).await;
    let admin = Api::admin(&hearing.url);
    admin.at(&deaf.url).send("GET /readyz", Value::Null).await.refused(503, "no driver");
    admin.tenant("acme", json!({})).await;
    let (owner, owner_id) = admin.issue("acme", json!({"role": "owner"})).await;

    owner.set_goal("s", checked_goal("x")).await;
    let mut stream = owner.at(&deaf.url).stream("/v1/commands", "").await;
    let first = stream.next().await.unwrap().1["commands"][1]["seq"].clone();
    let poll = park(&deaf, &owner, "s", &first).await;
    owner.emit("s", [failed_turn("a.txt", "line", 1)]).await;
    let polled = poll.await.unwrap().ok()["commands"].clone();
    assert_eq!(column(&polled, "round"), json!([2]));
    assert_eq!(stream.next().await.unwrap().1["commands"], polled);

    admin.ok("PATCH /v1/tenants/acme", json!({"max_body_bytes": 1024})).await;
    let (distant, large) = (owner.at(&deaf.url), json!("x".repeat(2000)));
    let is_capped =
        async || (distant.send("POST /v1/sessions/s/events", large.clone()).await.status == 413).then_some(());
    eventually("the new cap", is_capped).await;

    let log = distant.stream("/v1/sessions/s/log", "").await;
    let poll = park(&deaf, &owner, "s", &polled[0]["seq"]).await;
    admin.ok(&format!("DELETE /v1/tenants/acme/tokens/{owner_id}"), Value::Null).await;
    poll.await.unwrap().refused(401, "revoked");
    tokio::join!(stream.ends(), log.ends());
    assert_eq!(distant.status("GET /v1/whoami").await, 401);
}

#[tokio::test]
async fn a_gateway_gives_up_on_a_slow_body_and_stops_without_failing_a_request() {
    let deployment = Deployment::start().await;
    let impatient = [("GOALPOST_BODY_TIMEOUT_S", "2")];
    let (driver, mut gateway) = tokio::join!(deployment.serve("driver", &[]), deployment.serve("gateway", &impatient));
    let owner = Api::admin(&gateway.url).tenant("acme", json!({})).await;

    let mut slow = tokio::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).await.unwrap();
    let head = format!("POST /v1/sessions/s/events HTTP/1.1\r\nauthorization: Bearer {}\r\n", owner.token);
    slow.write_all(format!("{head}content-length: 100000\r\n\r\n[").as_bytes()).await.unwrap();
    let mut refusal = String::new();
    slow.read_to_string(&mut refusal).await.unwrap();
    assert!(refusal.starts_with("HTTP/1.1 408") && refusal.contains("body_timeout"), "{refusal}");

    // With the driver frozen, the write is still in hand when the gateway is told to stop.
    let stream = owner.stream("/v1/commands", "").await;
    driver.process.signal(Signal::SIGSTOP);
    let writer = owner.clone();
    let write = tokio::spawn(async move { writer.send("POST /v1/sessions/s/goal", checked_goal("x")).await });
    let poll = park(&gateway, &owner, "idle", &json!(0)).await;
    gateway.process.signal(Signal::SIGTERM);
    assert_eq!(poll.await.unwrap().ok(), json!({"commands": []}));
    stream.ends().await;
    driver.process.signal(Signal::SIGCONT);
    assert_eq!(write.await.unwrap().ok()["phase"], "active");
    assert!(gateway.process.wait().await.unwrap().success());
}
