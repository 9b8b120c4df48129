//! What a session's row and its evidence hold, and that it all opens again.

use goalpost_testkit::{Deployment, outcome};

use super::*;
use crate::gateway::Database;

#[tokio::test]
async fn long_terms_are_written_once_and_every_change_to_them_is_kept() {
    let (tenant, _provider) = tenant(UNMET).await;
    let context: String = (0..6000_u32).map(|n| goalpost_schemas::Hash::of([n.to_le_bytes()]).to_string()).collect();
    let player = Player::with_goal(&tenant, "s", json!({"context": context, "limits": {"max_rounds": 1}})).await;
    player.work().await;
    assert_eq!(player.end().await, (ReasonCode::MaxRounds, 1));
    let short_state = format!("sessions WHERE tenant = '{}' AND length(state) < 4000", tenant.id);
    assert_eq!(Database::shared().await.count(&short_state).await, 1);

    // A command answers from the driver's memory, and a read from the row.
    let resumed = player.0.resume(&from_value(json!({"limits": {"max_rounds": 5}})).unwrap()).await.unwrap();
    assert_eq!((resumed.limits.max_rounds, &resumed), (5, &player.goal().await));
    let edited = player.0.edit_goal(&from_value(json!({"checks": ["make test"]})).unwrap()).await.unwrap();
    assert_eq!((edited.context.as_ref(), &edited), (Some(&context), &player.goal().await));
}

#[tokio::test]
async fn a_state_that_holds_its_terms_and_evidence_that_is_all_json_open_whole() {
    let deployment = Deployment::start().await;
    let service = deployment.serve("all", &[]).await;
    let (tenant, _provider) = tenant_on(&service.url, UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({"context": "ISO 8601"})).await;
    player.work().await;
    player.next().await;
    let before = player.goal().await;
    let whole = r#"UPDATE sessions SET state = jsonb_set(state::jsonb, '{goal,terms}', terms::jsonb), terms = NULL;
                   UPDATE evidence SET body = convert_to('{"diff":"a\nb"}', 'UTF8')"#;
    Database::at(&deployment.postgres.url()).await.run(whole).await;
    assert_eq!((player.goal().await, player.0.diff().await.unwrap()), (before, "a\nb".to_owned()));

    // A replay finds nothing to mend, but makes the driver read the row again.
    assert_eq!(outcome(deployment.command().arg("replay")).await.status, Some(0));
    assert_eq!(player.work().await, Some(2));
    assert_eq!(player.goal().await.context.as_deref(), Some("ISO 8601"));
    assert_eq!(outcome(deployment.command().args(["replay", "--check"])).await.status, Some(0));
}
