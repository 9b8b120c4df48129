use std::sync::Mutex;
use std::time::Instant;

use super::*;

#[tokio::test]
async fn two_hundred_goals_get_through_a_provider_that_takes_ten_calls_a_second() {
    let taken = Mutex::new(Vec::<Instant>::new());
    let provider = ScriptedProvider::answering(move |_| {
        let mut taken = taken.lock().unwrap();
        taken.retain(|at| at.elapsed() < Duration::from_secs(1));
        if taken.len() == 10 {
            return (429, 0);
        }
        taken.push(Instant::now());
        (200, 100)
    })
    .await;
    let tenant = Stack::shared().await.tenant(provider.settings(json!({}))).await;
    let mut sessions = Vec::new();
    for number in 0..200 {
        sessions.push(work(&tenant, &format!("s{number}"), 1).await);
    }
    for session in &sessions {
        assert_eq!(completed(session).await.usage.verifier.input, 100);
    }
}

#[tokio::test]
async fn an_outage_disarms_nothing_and_a_retry_reads_its_evidence_from_the_store() {
    let provider = ScriptedProvider::answering(|call| ([503, 408, 500].get(call).copied().unwrap_or(200), 100)).await;
    let tenant = Stack::shared().await.tenant(provider.settings(json!({}))).await;
    completed(&work(&tenant, "s", 1).await).await;
    assert!(provider.calls()[3].prompt.contains("+total = add(total, 1)"));
}

#[tokio::test]
async fn a_goal_says_why_its_verifier_is_slow() {
    let failing = ScriptedProvider::answering(|_| (500, 0)).await;
    let holding = ScriptedProvider::holding(fine).await;
    let stack = Stack::shared().await;
    let retried = work(&stack.tenant(failing.settings(json!({}))).await, "s", 1).await;
    let capped = TenantSettings { max_verifications: Some(1), ..holding.settings(json!({})) };
    let capped = stack.tenant(capped).await;
    let running = work(&capped, "first", 1).await;
    holding.until_calls(1).await;
    let queued = work(&capped, "second", 1).await;

    waits_because(&retried, "answered 500").await;
    waits_because(&running, "has not answered yet").await;
    waits_because(&queued, "queued for a free slot").await;
    retried.pause(&Default::default()).await.unwrap();
    holding.answers.close();
    assert_eq!(completed(&queued).await.waiting_because, None);
}

#[tokio::test]
async fn a_truncated_prompt_is_sent_again_smaller_and_both_calls_are_billed() {
    let provider = ScriptedProvider::answering(|_| (200, 4096)).await;
    let tenant = Stack::shared().await.tenant(provider.settings(json!({"input_usd_per_mtok": 1e6}))).await;
    let spent = completed(&work(&tenant, "s", 10_000).await).await.usage.verifier;
    assert_eq!((spent.input, spent.cost_usd), (2 * 4096, 2.0 * 4096.0));
    assert!(provider.calls()[1].prompt.len() < provider.calls()[0].prompt.len() / 4);
}
