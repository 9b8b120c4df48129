//! A host on NATS, written from the manual: its subjects are spelt out here.

use futures::StreamExt;
use goalpost_bus::Bus;
use goalpost_testkit::{PATIENCE, Stack};
use serde_json::{Value, json};

use super::{Api, checked_goal, column, event, failed_turn};

#[tokio::test]
async fn a_host_on_nats_works_a_round_as_documented() {
    let owner = Api::shared_admin().await.tenant("on-nats", json!({})).await;
    let nats_url = Stack::shared().await.running.nats_url.clone();
    let bus = Bus::connect(&goalpost_bus::Config { nats_url, ..Default::default() }).await.unwrap();
    let key = ring::digest::digest(&ring::digest::SHA256, b"on-nats/s1");
    let key: String = key.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let send = async |events: Value, after: &Value| {
        let batch = json!({"tenant": "on-nats", "session": "s1", "events": events, "after": after}).to_string();
        let request = goalpost_bus::async_nats::Request::new().payload(batch.into()).timeout(Some(PATIENCE));
        let receipt = bus.client().send_request(format!("goalpost.v1.events.{}", &key[..2]), request).await.unwrap();
        serde_json::from_slice::<Value>(&receipt.payload).unwrap()
    };
    owner.set_goal("s1", checked_goal("x")).await;
    let in_force = send(json!([]), &json!(0)).await["commands"].clone();
    assert_eq!(column(&in_force, "type"), json!(["attach", "round"]));
    let (round, subject) = (&in_force[1]["seq"], format!("goalpost.v1.commands.on-nats.{key}"));
    let mut pushes = bus.client().subscribe(subject).await.unwrap();

    let claim = || json!([event("execution.started", json!({"command": round}))]);
    assert_eq!(send(claim(), round).await, json!({"commands": []}));
    assert_eq!(send(claim(), round).await["problem"]["status"], 409);
    assert_eq!(send(json!([failed_turn("a.txt", "line", 20_000)]), round).await["problem"]["status"], 413);
    let receipt = send(json!([failed_turn("a.txt", "line", 1)]), round).await;
    assert_eq!(column(&receipt["commands"], "round"), json!([2]));
    let pushed: Value = serde_json::from_slice(&pushes.next().await.unwrap().payload).unwrap();
    assert_eq!(
        pushed,
        json!({"tenant": "on-nats", "session": "s1", "previous": round, "commands": receipt["commands"]})
    );
}
