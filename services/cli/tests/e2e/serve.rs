//! One process per service.

use goalpost_schemas::TenantSettings;
use goalpost_testkit::{Deployment, Service, Signal, Tenant, eventually, free_port, http, outcome};
use serde_json::json;

use crate::local_stack::expect_one_line;

async fn get(service: &Service, path: &str) -> (u16, String) {
    let response = http().get(format!("{}{path}", service.operations_url)).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn until_readiness(service: &Service, says: &str) {
    eventually(says, async || get(service, "/readyz").await.1.contains(says).then_some(())).await;
}

#[tokio::test]
async fn services_need_migrating_report_their_health_and_stop_cleanly_with_a_dead_collector() {
    let mut deployment = Deployment::empty().await;
    expect_one_line(&outcome(deployment.command().args(["serve", "driver"])).await, 4, &["goalpost migrate"]);
    let migrate = async || outcome(deployment.command().args(["migrate", "--partitions", "8"])).await;
    let (first, second) = tokio::join!(migrate(), migrate());
    assert!(first.stdout.contains("8 partitions") && second.stdout.contains("8 partitions"), "{first:?} {second:?}");

    let collector = format!("http://127.0.0.1:{}", free_port().unwrap());
    let settings = [("GOALPOST_LOG_FORMAT", "json"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector)];
    let serve = |role| deployment.serve(role, &settings);
    let (gateway, verifier, driver) = tokio::join!(serve("gateway"), serve("verifier"), serve("driver"));
    let tenant = Tenant::create(&gateway.url, TenantSettings::default()).await;
    let goal = serde_json::from_value(json!({"objective": "a private objective"})).unwrap();
    tenant.owner.session("s".parse().unwrap()).set_goal(&goal).await.unwrap();

    deployment.nats.kill().await.unwrap();
    until_readiness(&driver, "nats is out of reach").await;
    assert_eq!(get(&driver, "/healthz").await.0, 200);
    assert!(get(&driver, "/metrics").await.1.contains(r#"goalpost_dependency_up{dependency="nats"} 0"#));
    deployment.nats.start().await.unwrap();
    until_readiness(&driver, "ready").await;

    for mut service in [gateway, verifier, driver] {
        assert!(service.process.end(Signal::SIGTERM).await.unwrap().success(), "{}", service.log());
        let log = service.log();
        assert!(log.contains("stopped") && !log.contains("private objective"), "{log}");
        assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    }
}
