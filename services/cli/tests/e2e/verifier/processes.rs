//! Verifiers as processes of their own. Servers are costly to start, so one test goes through each scene in turn.

use goalpost_client::Client;
use goalpost_schemas::QueueStatus;
use goalpost_testkit::{ADMIN_TOKEN, Deployment, Service, Signal, goalpost, outcome, scratch};

use super::*;

const KEY: &str = "the-deployments-key";

struct Scene {
    deployment: Deployment,
    gateway: Service,
    _driver: Service,
    deployments_provider: ScriptedProvider,
}

impl Scene {
    async fn verifier(&self) -> Service {
        let settings = [
            ("GOALPOST_VERIFIER_URL", self.deployments_provider.url.as_str()),
            ("GOALPOST_VERIFIER_MODEL", "scripted"),
            ("GOALPOST_VERIFIER_API_KEY", KEY),
            ("GOALPOST_VERIFIER_SLOTS", "1"),
            ("GOALPOST_VERIFIER_DRAIN", "2m"),
        ];
        self.deployment.serve("verifier", &settings).await
    }

    async fn tenant(&self, settings: TenantSettings) -> Tenant {
        Tenant::create(&self.gateway.url, settings).await
    }

    /// A tenant with one call that its own provider holds.
    async fn held_call(&self) -> (ScriptedProvider, Tenant, Session) {
        let provider = ScriptedProvider::holding(fine).await;
        let tenant = self.tenant(provider.settings(json!({}))).await;
        let session = work(&tenant, "held", 1).await;
        provider.until_calls(1).await;
        (provider, tenant, session)
    }

    async fn until_queue(&self, is_so: impl Fn(&QueueStatus) -> bool) {
        let admin = Client::new(&self.gateway.url, ADMIN_TOKEN).unwrap();
        eventually("the queue", async || admin.status().await.ok()?.queue.filter(&is_so)).await;
    }
}

#[tokio::test]
async fn verifiers_share_fairly_and_come_and_go() {
    let deployment = Deployment::start().await;
    let driver = deployment.serve("driver", &[]).await;
    let gateway = deployment.serve("gateway", &[("GOALPOST_ADMIN_TOKEN", ADMIN_TOKEN)]).await;
    let deployments_provider = ScriptedProvider::answering(fine).await;
    let mut scene = Scene { deployment, gateway, _driver: driver, deployments_provider };
    let verifier = a_goal_says_that_no_verifier_runs(&scene).await;
    the_deployments_key_goes_to_its_own_provider_alone(&scene).await;
    a_newcomer_goes_ahead_of_a_backlog(&scene).await;
    a_verdict_outlives_a_restart_of_nats(&mut scene).await;
    let verifier = sigterm_hands_over_and_pays_for_no_call_twice(&scene, verifier).await;
    a_killed_verifiers_job_moves(&scene, verifier).await;
}

async fn a_goal_says_that_no_verifier_runs(scene: &Scene) -> Service {
    let tenant = scene.tenant(TenantSettings::default()).await;
    let early = work(&tenant, "early", 1).await;
    waits_because(&early, "no verifier process").await;
    let admin = [("GOALPOST_URL", scene.gateway.url.as_str()), ("GOALPOST_TOKEN", ADMIN_TOKEN)];
    let doctor = outcome(goalpost(scratch().path()).envs(admin).arg("doctor")).await;
    assert!(doctor.stdout.contains("no verifier process answers"), "{doctor:?}");
    let owner = [admin[0], ("GOALPOST_TOKEN", &tenant.owner_token)];
    let status = outcome(goalpost(scratch().path()).envs(owner).args(["goal", "status", "--session", "early"])).await;
    assert!(status.stdout.contains(": no verifier process answers"), "{status:?}");
    let verifier = scene.verifier().await;
    completed(&early).await;
    verifier
}

async fn the_deployments_key_goes_to_its_own_provider_alone(scene: &Scene) {
    completed(&work(&scene.tenant(TenantSettings::default()).await, "s", 1).await).await;
    assert_eq!(scene.deployments_provider.calls()[0].authorization, Some(format!("Bearer {KEY}")));
    let own = ScriptedProvider::answering(fine).await;
    completed(&work(&scene.tenant(own.settings(json!({}))).await, "s", 1).await).await;
    let borrower = scene.tenant(own.settings(json!({"key_ref": "env:GOALPOST_VERIFIER_API_KEY"}))).await;
    assert!(failure(&work(&borrower, "s", 1).await).await.contains("the deployment's own key"));
    assert!(own.calls().iter().all(|call| call.authorization.is_none()));
}

async fn a_newcomer_goes_ahead_of_a_backlog(scene: &Scene) {
    let (provider, hog, mut last) = scene.held_call().await;
    for number in 0..10 {
        last = work(&hog, &format!("s{number}"), 1).await;
    }
    work(&scene.tenant(provider.settings(json!({}))).await, "newcomer", 1).await;
    scene.until_queue(|queue| (queue.running, queue.waiting) == (1, 11)).await;
    provider.answers.close();
    completed(&last).await;
    assert!(provider.calls()[1].prompt.contains("finish newcomer."));
}

async fn a_verdict_outlives_a_restart_of_nats(scene: &mut Scene) {
    let (provider, _, held) = scene.held_call().await;
    scene.deployment.nats.kill().await.unwrap();
    provider.answers.close();
    scene.deployment.nats.start().await.unwrap();
    assert_eq!(completed(&held).await.usage.verifier.input, 100);
    // The report of its end may be lost too, and its slot must still come free.
    scene.until_queue(|queue| (queue.slots, queue.running, queue.waiting) == (1, 0, 0)).await;
    assert_eq!(provider.calls().len(), 1);
}

async fn sigterm_hands_over_and_pays_for_no_call_twice(scene: &Scene, mut first: Service) -> Service {
    let (provider, _, held) = scene.held_call().await;
    let second = scene.verifier().await;
    first.process.signal(Signal::SIGTERM);
    completed(&work(&scene.tenant(TenantSettings::default()).await, "meanwhile", 1).await).await;
    scene.until_queue(|queue| (queue.workers, queue.running, queue.waiting, queue.tenants.len()) == (1, 1, 0, 1)).await;
    provider.answers.close();
    completed(&held).await;
    assert_eq!(provider.calls().len(), 1);
    assert!(first.process.wait().await.unwrap().success() && !first.log().contains(KEY));
    second
}

async fn a_killed_verifiers_job_moves(scene: &Scene, mut doomed: Service) {
    let (provider, _, held) = scene.held_call().await;
    let _survivor = scene.verifier().await;
    doomed.process.end(Signal::SIGKILL).await.unwrap();
    provider.answers.close();
    assert_eq!(completed(&held).await.usage.verifier.input, 100);
    assert_eq!(provider.calls().len(), 2);
}
