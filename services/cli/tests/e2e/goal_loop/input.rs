//! Odd input works, and bad input changes nothing.

use futures::StreamExt;
use goalpost_bus::{Bus, subjects};
use goalpost_schemas::{EventBatch, Receipt, SessionCommands, SessionKey};

use super::*;
use crate::provider::MET;

#[tokio::test]
async fn any_session_id_stays_itself_and_binary_text_loses_nothing() {
    let (tenant, _provider) = tenant(MET).await;
    for name in ["a.b", "a b", "*", ">", "a/b", "a%2Fb", "сессия", &"x".repeat(200)] {
        let player = Player::with_goal(&tenant, name, json!({"objective": "nul \0 here"})).await;
        player.send(&[event("tool.finished", json!({"call": "c\0", "tool": "\0", "output": "\0\x1b"}))]).await.unwrap();
        player.work().await;
        assert_eq!(player.end().await, (ReasonCode::Verified, 1));
        assert_eq!(player.goal().await.session.as_str(), name);
    }
}

#[tokio::test]
async fn a_tool_input_as_deep_as_a_body_may_be_loses_no_event() {
    let (tenant, _provider) = tenant(MET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    let input = (0..125).fold(json!("deep"), |inner, _| json!([inner]));
    player.send(&[event("tool.finished", json!({"call": "c", "tool": "t", "input": input})), success()]).await.unwrap();
    assert_eq!(player.end().await, (ReasonCode::Verified, 1));
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let (tenant, _provider) = tenant(MET).await;
    let player = Player(tenant.owner.session("s".parse().unwrap()));
    for (named, settings) in [
        ("objective", json!({"objective": " \n"})),
        ("objective", json!({"objective": "x".repeat(100_000)})),
        ("max_rounds", json!({"limits": {"max_rounds": 0}})),
        ("acceptance[1]", json!({"acceptance": ["fine", ""]})),
        ("checks", json!({"complete_when_checks_pass": true})),
    ] {
        let refusal = player.set(settings).await.unwrap_err();
        assert!(refusal.status() == Some(422) && refusal.to_string().contains(named), "{refusal}");
    }
    assert_eq!(player.0.log(0).await.unwrap().entries, []);
}

#[tokio::test]
async fn events_apply_all_or_none() {
    let (tenant, _provider) = tenant(MET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    let (seq, _) = player.offer().await.unwrap();
    let message = event("inbox.enqueued", json!({"item": "m"}));
    let refusal = player.send(&[message.clone(), event("execution.started", json!({"command": seq}))]).await;
    assert_eq!((refusal.unwrap_err().status(), player.offer().await), (Some(409), Some((seq, 1))));
    player.send(&[message]).await.unwrap();
    assert_eq!(player.offer().await, None);
}

#[tokio::test]
async fn a_host_on_nats_gets_receipts_and_junk_stops_nothing() {
    let (tenant, _provider) = tenant(UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    let nats_url = Stack::shared().await.running.nats_url.clone();
    let bus = Bus::connect(&goalpost_bus::Config { nats_url, ..Default::default() }).await.unwrap();
    let key = SessionKey::of(&tenant.id, player.0.id());
    let ask = async |shard, body: Vec<u8>| -> Receipt {
        serde_json::from_slice(&bus.client().request(subjects::events(shard), body.into()).await.unwrap().payload)
            .unwrap()
    };
    let batch = |event| {
        let (tenant, session) = (tenant.id.clone(), player.0.id().clone());
        serde_json::to_vec(&EventBatch { tenant, session, events: vec![event], after: 0 }).unwrap()
    };
    let persons_command =
        json!({"tenant": tenant.id, "session": "s", "input": {"act": {"act": {"done": {}}, "ceilings": {}}}});
    for (shard, junk, status) in [
        (key.shard(), b"\xff{".to_vec(), 400),
        (key.shard(), persons_command.to_string().into(), 422),
        (key.shard() ^ 1, batch(success()), 400),
        (key.shard(), batch(event("execution.succeeded", json!({"diff": "x".repeat(70_000)}))), 413),
    ] {
        assert!(matches!(ask(shard, junk).await, Receipt::Problem(problem) if problem.status == status), "{status}");
    }

    let mut news = bus.client().subscribe(subjects::commands(&tenant.id, key)).await.unwrap();
    assert!(matches!(ask(key.shard(), batch(success())).await, Receipt::Commands(_)));
    let told: SessionCommands = serde_json::from_slice(&news.next().await.unwrap().payload).unwrap();
    assert!(matches!(told.commands[0].kind, CommandKind::Round { round: 2, .. }));
}
