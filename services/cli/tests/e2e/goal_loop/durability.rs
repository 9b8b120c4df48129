//! The log is the truth, one lane writes a session, and one bad input stops nothing else.

use goalpost_client::Client;
use goalpost_store::{Batch, Lease, Store};
use goalpost_testkit::{Deployment, Signal, outcome};

use super::*;
use crate::gateway::Database;

#[tokio::test]
async fn replay_rebuilds_the_round_count_and_the_known_events() {
    let deployment = Deployment::start().await;
    let service = deployment.serve("all", &[]).await;
    let (tenant, _provider) = tenant_on(&service.url, UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({"limits": {"max_rounds": 3}})).await;
    let early: Vec<Event> = (0..40).map(|_| event("heartbeat", json!({"usage": {"input": 1}}))).collect();
    player.send(&early).await.unwrap();
    player.work().await;
    player.work().await;
    player.next().await;
    let before = player.goal().await;

    let replay = async |flags: &[&str]| outcome(deployment.command().arg("replay").args(flags)).await;
    assert_eq!(replay(&["--check"]).await.status, Some(0));
    let database = Database::at(&deployment.postgres.url()).await;
    for damage in [
        "UPDATE sessions SET state = '{'",
        "UPDATE sessions SET terms = '{}'",
        "UPDATE sessions SET wake_at = NULL",
        "TRUNCATE sessions, seen",
    ] {
        database.run(damage).await;
        let checked = replay(&["--check"]).await;
        assert!(checked.status == Some(1) && checked.stdout.contains(&format!("{}/s: ", tenant.id)), "{damage}");
        assert_eq!((replay(&[]).await.status, replay(&["--check"]).await.status), (Some(0), Some(0)));
        assert_eq!(player.goal().await, before);
    }
    player.send(&early).await.unwrap();
    assert_eq!(player.work().await, Some(3));
    assert_eq!((player.end().await, player.goal().await.usage.agent.input), ((ReasonCode::MaxRounds, 3), 40));
}

#[tokio::test]
async fn a_verdict_that_outlives_its_session_is_billed_and_brings_nothing_back() {
    let provider = ScriptedProvider::holding(fine).await;
    let tenant = Stack::shared().await.tenant(provider.settings(json!({}))).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    player.work().await;
    provider.until_calls(1).await;
    player.0.purge().await.unwrap();
    provider.answers.close();
    let (database, billed) =
        (Database::shared().await, format!("usage WHERE tenant = '{}' AND input = 100", tenant.id));
    eventually("the tokens to be billed", async || (database.count(&billed).await == 1).then_some(())).await;
    assert_eq!(player.0.log(0).await.unwrap().entries, []);
}

#[tokio::test]
async fn lanes_share_evenly_and_a_deposed_or_late_commit_fails() {
    let deployment = Deployment::start().await;
    let store = Store::connect(&goalpost_store::Config::new(deployment.postgres.url())).await.unwrap();
    let mut lanes = Vec::new();
    for _ in 0..3 {
        lanes.push(Lease::join(&store, "test", &[], false).await.unwrap());
        lanes[0].renew().await.unwrap();
    }
    let mut shards = Vec::new();
    for lane in &mut lanes {
        let holdings = lane.renew().await.unwrap();
        assert!((10..=11).contains(&holdings.partitions.len()));
        shards.extend(holdings.shards);
    }
    shards.sort_unstable();
    assert_eq!(shards, (0..=255).collect::<Vec<u8>>());

    lanes[0].commit(Batch::default()).await.unwrap();
    let late = lanes[0].commit(Batch { deadline: Some(1), ..Batch::default() }).await;
    assert!(late.unwrap_err().to_string().contains("deadline"));
    let expire = format!("UPDATE lanes SET expires_at = now() WHERE token = '{}'", lanes[0].token());
    store.client().await.unwrap().batch_execute(&expire).await.unwrap();
    lanes[1].renew().await.unwrap();
    assert!(lanes[0].commit(Batch::default()).await.unwrap_err().to_string().contains("lost its lease"));
}

#[tokio::test]
async fn an_input_that_postgres_refuses_is_set_aside_alone() {
    let (tenant, _provider) = tenant(UNMET).await;
    let [bad, good] = ["bad", "good"].map(|name| Player::with_goal(&tenant, name, json!({})));
    let (bad, good) = tokio::join!(bad, good);
    Database::shared().await.run("ALTER TABLE log ADD CHECK (entries NOT LIKE '%poisoned-item%') NOT VALID").await;
    let poison = [event("inbox.enqueued", json!({"item": "poisoned-item"}))];
    let (refusal, round) = tokio::join!(bad.send(&poison), good.work());
    assert_eq!((refusal.unwrap_err().status(), round), (Some(500), Some(1)));
    assert_eq!((bad.end().await.0, good.work().await), (ReasonCode::InternalError, Some(2)));
}

#[tokio::test]
async fn clocks_fire_across_a_restart_and_count_no_outage_of_drivers_or_gateways() {
    tokio::join!(silence_outlasts_an_outage_of("driver"), silence_outlasts_an_outage_of("gateway"));
}

async fn silence_outlasts_an_outage_of(role: &str) {
    let deployment = Deployment::start().await;
    let (mut gateway, mut driver) = tokio::join!(deployment.serve("gateway", &[]), deployment.serve("driver", &[]));
    let (tenant, _provider) = tenant_on(&gateway.url, UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({"limits": {"max_silence_s": 10}})).await;
    let database = Database::at(&deployment.postgres.url()).await;
    eventually("a first pulse", async || (database.count("pulse WHERE at > 0").await == 1).then_some(())).await;
    let stopped = if role == "driver" { &mut driver } else { &mut gateway };
    stopped.process.end(Signal::SIGTERM).await.unwrap();
    tokio::time::sleep(Duration::from_secs(11)).await;
    *stopped = deployment.serve(role, &[]).await;
    let player = Player(Client::new(&gateway.url, &tenant.owner_token).unwrap().session(player.0.id().clone()));

    let silent = eventually("the silence to be noticed", async || player.goal().await.reason).await;
    let log = player.0.log(0).await.unwrap().entries;
    let entry = |kind: &str| log.iter().find(|entry| entry.kind == kind).unwrap();
    let stops = log.iter().filter(|entry| entry.kind == "clock.stopped");
    let outage: u64 = stops.map(|entry| entry.fields["ms"].as_u64().unwrap()).sum();
    assert_eq!(silent.code, ReasonCode::HostSilent);
    assert!(outage >= 9000 && entry("goal.disarmed").at.0 - entry("goal.set").at.0 >= 10_000 + outage);
}
