//! What a session's row and its evidence hold, and that it all opens again.

use goalpost_testkit::Deployment;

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
async fn a_state_of_format_1_opens_whole_and_its_next_commit_keeps_its_terms() {
    // The row has no log, which a replay of the shared stack would report.
    let deployment = Deployment::start().await;
    let service = deployment.serve("all", &[]).await;
    let (tenant, _provider) = tenant_on(&service.url, UNMET).await;
    let row = include_str!("../../../../core/tests/rules/format_1.jsonl").lines().last().unwrap();
    let row = row.replace(r#""tenant":"tenant""#, &format!(r#""tenant":"{}""#, tenant.id));
    let key = goalpost_schemas::SessionKey::of(&tenant.id, &"session".parse().unwrap());
    let database = Database::at(&deployment.postgres.url()).await;
    let insert = format!(
        "INSERT INTO sessions (key, tenant, session, format, state, log_seq, command_seq, updated_at, verifying,
                               in_progress, has_loops, recent_ids)
         VALUES ('{key}', '{}', 'session', 1, convert_to($row${row}$row$, 'UTF8'), 179, 0, 0, false, true, false, '')",
        tenant.id
    );
    database.run(&insert).await;
    let session = tenant.owner.session("session".parse().unwrap());
    let before = session.goal().await.unwrap().unwrap();
    assert_eq!((before.id.as_str(), before.objective.as_str(), before.limits.max_rounds), ("g138", "this", 8));

    session.pause(&from_value(json!({})).unwrap()).await.unwrap();
    assert_eq!(database.count(&format!("sessions WHERE key = '{key}' AND format = 2")).await, 1);
    let after = session.goal().await.unwrap().unwrap();
    assert_eq!((after.objective, after.items, after.limits), (before.objective, before.items, before.limits));
}

#[tokio::test]
async fn evidence_that_is_all_json_opens_whole() {
    let (tenant, _provider) = tenant(UNMET).await;
    let player = Player::with_goal(&tenant, "s", json!({})).await;
    player.work().await;
    player.next().await;
    let key = goalpost_schemas::SessionKey::of(&tenant.id, &"s".parse().unwrap());
    let rewrite = format!(r#"UPDATE evidence SET body = convert_to('{{"diff":"a\nb"}}', 'UTF8') WHERE key = '{key}'"#);
    Database::shared().await.run(&rewrite).await;
    assert_eq!(player.0.diff().await.unwrap(), "a\nb");
}
