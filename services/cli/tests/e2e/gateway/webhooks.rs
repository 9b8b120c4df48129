//! A goal's end reaches the tenant's endpoint.

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use goalpost_testkit::{PATIENCE, eventually, scratch};
use ring::hmac;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{Api, Database};

#[tokio::test]
async fn a_webhook_is_signed_and_retried_until_it_is_taken() {
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let endpoint = axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
        let (answer, status) = oneshot::channel::<StatusCode>();
        arrived.send((headers, body, answer)).unwrap();
        status.await.unwrap()
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, endpoint).into_future());
    let (folder, keys) = (scratch(), [[1; 32], [2; 32]]);
    let file = folder.path().join("secrets");
    std::fs::write(&file, keys.map(|key| format!("whsec_{}\r\n", STANDARD.encode(key))).concat()).unwrap();
    let webhook = json!({"webhook": {"url": url, "secret_ref": format!("file:{}", file.display())}});
    let owner = Api::shared_admin().await.tenant("hooked", webhook).await;

    let goal = owner.set_goal("s", json!({"objective": "x"})).await;
    owner.ok("POST /v1/sessions/s/goal/done", Value::Null).await;
    let mut ids = Vec::new();
    for status in [StatusCode::BAD_GATEWAY, StatusCode::NO_CONTENT] {
        let (headers, body, answer) = tokio::time::timeout(PATIENCE, arrivals.recv()).await.unwrap().unwrap();
        answer.send(status).unwrap();
        let header = |name: &str| headers[name].to_str().unwrap().to_owned();
        let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
        let sign = |key: [u8; 32]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
        assert_eq!(header("webhook-signature"), keys.map(|key| format!("v1,{}", STANDARD.encode(sign(key)))).join(" "));
        let body: Value = serde_json::from_str(&body).unwrap();
        assert_eq!((&body["type"], &body["data"]["goal"]), (&json!("goal.completed"), &goal["id"]));
        ids.push(header("webhook-id"));
    }
    assert_eq!(ids[0], ids[1]);
    let database = Database::shared().await;
    let is_empty = async || (database.count("webhooks WHERE tenant = 'hooked'").await == 0).then_some(());
    eventually("the outbox to empty", is_empty).await;
}
