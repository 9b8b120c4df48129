//! The known ways to get a goal loop wrong.

use super::*;
use crate::provider::MET;

#[tokio::test]
async fn the_first_round_starts_by_itself() {
    let (tenant, _provider) = tenant(MET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    let (seq, round) = player.offer().await.expect("round 1");
    let claims = [(); 8].map(|()| async { player.send(&[event("execution.started", json!({"command": seq}))]).await });
    let refused = futures::future::join_all(claims).await.into_iter().filter_map(|claim| claim.err()?.status());
    assert_eq!((round, refused.collect::<Vec<_>>()), (1, vec![409; 7]));
    player.send(&[success()]).await.unwrap();
    assert_eq!(player.end().await, (ReasonCode::Verified, 1));
}

#[tokio::test]
async fn a_persons_message_goes_first_and_the_goal_goes_on() {
    let (tenant, _provider) = tenant(UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    player.work().await;
    player.send(&[event("inbox.enqueued", json!({"item": "m"}))]).await.unwrap();
    assert_eq!(player.offer().await, None);
    player.send(&[event("execution.started", json!({"item": "m"})), success()]).await.unwrap();
    assert_eq!(player.work().await, Some(2));
}

#[tokio::test]
async fn a_new_goal_has_a_new_budget() {
    let (tenant, _provider) = tenant(UNMET).await;
    let settings = json!({"limits": {"max_rounds": 1}});
    let player = Player::with_goal(&tenant, "s", settings.clone()).await;
    player.work().await;
    assert_eq!(player.end().await, (ReasonCode::MaxRounds, 1));
    assert_eq!(player.set(settings).await.unwrap().usage.tokens(), 0);
    assert_eq!(player.work().await, Some(1));
}

#[tokio::test]
async fn an_empty_list_is_not_done() {
    let (tenant, provider) = tenant(r#"{"items": []}"#).await;
    let player = Player::with_goal(&tenant, "s", json!({"limits": {"max_rounds": 1}})).await;
    player.work().await;
    assert_eq!((player.end().await, provider.calls().len()), ((ReasonCode::MaxRounds, 1), 1));
}

#[tokio::test]
async fn a_stuck_verification_stalls_no_other_session_and_no_command() {
    let stuck = ScriptedProvider::holding(fine).await;
    let slow_tenant = Stack::shared().await.tenant(stuck.settings(json!({}))).await;
    let waiting = Player::with_goal(&slow_tenant, "s", json!({})).await;
    waiting.work().await;
    stuck.until_calls(1).await;

    let (tenant, _provider) = tenant(MET).await;
    let other = Player::with_goal(&tenant, "s", json!({})).await;
    other.work().await;
    assert_eq!(other.end().await, (ReasonCode::Verified, 1));
    assert!(!waiting.0.pause(&Default::default()).await.unwrap().armed);
    stuck.answers.close();
}

#[tokio::test]
async fn a_silent_verifier_does_not_lift_the_round_limit() {
    let (tenant, _provider) = tenant("").await;
    let player = Player::with_goal(&tenant, "s", json!({"limits": {"max_rounds": 3}})).await;
    for round in [Some(1), Some(2), Some(3), None] {
        assert_eq!(player.work().await, round);
    }
    assert_eq!(player.end().await, (ReasonCode::MaxRounds, 3));
}

#[tokio::test]
async fn a_failed_check_calls_no_model_and_is_told_to_the_agent() {
    let (tenant, provider) = tenant(MET).await;
    let player = Player::with_goal(&tenant, "s", json!({"checks": ["make test"]})).await;
    let output = "compiling\n".repeat(20_000) + "FAILED test_week_53\n";
    let checks = json!([{"command": "make test", "exit_code": 1, "output": output}]);
    let commands = player.send(&[event("execution.succeeded", json!({"diff": "", "checks": checks}))]).await.unwrap();
    let CommandKind::Round { round: 2, prompt, .. } = &commands.last().unwrap().kind else { panic!("{commands:?}") };
    assert!(prompt.contains("FAILED test_week_53") && prompt.len() < 20_000);
    assert_eq!(provider.calls().len(), 0);
}
