use goalpost_schemas::Pause;
use goalpost_testkit::scratch;

use super::*;

#[tokio::test]
async fn with_no_verifier_the_goal_says_how_to_set_one() {
    let tenant = Stack::shared().await.tenant(TenantSettings::default()).await;
    assert!(failure(&work(&tenant, "s", 1).await).await.contains("GOALPOST_VERIFIER_URL"));
}

#[tokio::test]
async fn a_tenants_key_is_read_from_its_file_for_each_call() {
    let (provider, folder) = (ScriptedProvider::answering(fine).await, scratch());
    let file = folder.path().join("key");
    let settings = provider.settings(json!({"key_ref": format!("file:{}", file.display())}));
    let tenant = Stack::shared().await.tenant(settings).await;
    assert!(failure(&work(&tenant, "no-key", 1).await).await.contains("cannot read"));
    for key in ["first", "rotated"] {
        std::fs::write(&file, format!("{key}\r\n")).unwrap();
        completed(&work(&tenant, key, 1).await).await;
        assert_eq!(provider.calls().pop().unwrap().authorization, Some(format!("Bearer {key}")));
    }
}

#[tokio::test]
async fn a_job_that_is_overtaken_behind_its_tenants_cap_costs_no_call() {
    let provider = ScriptedProvider::holding(fine).await;
    let settings = TenantSettings { max_verifications: Some(1), ..provider.settings(json!({})) };
    let tenant = Stack::shared().await.tenant(settings).await;
    work(&tenant, "running", 1).await;
    provider.until_calls(1).await;
    work(&tenant, "overtaken", 1).await.pause(&Pause::default()).await.unwrap();
    let last = work(&tenant, "last", 1).await;
    provider.answers.close();
    completed(&last).await;
    assert!(provider.calls().iter().all(|call| !call.prompt.contains("finish overtaken.")));
}
