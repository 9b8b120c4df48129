//! `goalpost loadtest`, and the short set of fault runs.

use std::path::Path;

use goalpost_testkit::{ADMIN_TOKEN, Stack, goalpost, outcome, scratch};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::provider::ScriptedProvider;

const SMALL: &str = "--sessions 3 --set tenants=2 --set rounds_per_goal=3 --set goals=6";

fn loadtest(home: &Path, arguments: &str) -> Command {
    let mut command = goalpost(home);
    command.arg("loadtest").args(arguments.split(' ')).arg("--json").env("TMPDIR", home);
    command
}

/// The figures of a command that must end with this status.
async fn figures(command: &mut Command, status: i32) -> Value {
    let ended = outcome(command).await;
    assert_eq!(ended.status, Some(status), "{ended:?}");
    serde_json::from_str::<Value>(&ended.stdout).unwrap()["figures"].take()
}

async fn against_shared_stack(home: &Path, arguments: &str) -> Command {
    let stack = Stack::shared().await;
    let mut command = loadtest(home, &format!("{arguments} --url {}", stack.url()));
    command.env("GOALPOST_ADMIN_TOKEN", ADMIN_TOKEN).env("GOALPOST_NATS_URL", &stack.running.nats_url);
    command
}

fn real_provider(url: &str) -> String {
    format!("--provider-url {url} --provider-model m --input-price 1 --output-price 1 --max-spend 0.05")
}

#[tokio::test]
async fn a_run_through_either_transport_checks_every_goal_and_deletes_its_tenants() {
    let home = scratch();
    for transport in ["http", "nats"] {
        let turn = "--set turn.tool_calls=2 --set turn.separate_requests=true --set turn.decided_by_code=0.5";
        let arguments = format!("{SMALL} {turn} --set transport={transport} --html page.html");
        let run = figures(&mut against_shared_stack(home.path(), &arguments).await, 0).await;
        assert_eq!([&run["goals"], &run["audited_goals"], &run["latency"]["total"]["count"]], [6, 6, 18]);
        assert!((6..18).contains(&run["verdicts"].as_u64().unwrap()), "code decides some turns: {run}");
        let tenant = run["worst_tenant"][0].as_str().unwrap().parse().unwrap();
        assert_eq!(Stack::shared().await.admin().tenant(&tenant).await.unwrap_err().status(), Some(404));
    }
    assert_eq!(std::fs::read_to_string(home.path().join("page.html")).unwrap().matches("PASSED").count(), 1);
}

#[tokio::test]
async fn disarmed_goals_fail_the_run() {
    let (home, provider) = (scratch(), ScriptedProvider::answering(|_| (401, 0)).await);
    let arguments = format!("{SMALL} {}", real_provider(&provider.url));
    let run = figures(&mut against_shared_stack(home.path(), &arguments).await, 1).await;
    assert_eq!(run["faults"]["counts"], json!({"disarmed": 6}));
}

#[tokio::test]
async fn a_provider_gets_the_key_and_no_call_past_the_cap() {
    let (home, provider) = (scratch(), ScriptedProvider::answering(|_| (200, 2000)).await);
    let arguments = format!("--sessions 1 --set tenants=1 --set goals=1000 {}", real_provider(&provider.url));
    let mut command = against_shared_stack(home.path(), &arguments).await;
    let run = figures(command.env("GOALPOST_VERIFIER_API_KEY", "key-of-the-test"), 0).await;
    let calls = provider.calls();
    assert!((1..25).contains(&calls.len()), "each costs a little over $0.002: {run}");
    assert_eq!(run["llm"]["calls"], calls.len());
    assert_eq!(calls[0].authorization.as_deref(), Some("Bearer key-of-the-test"));
    assert!(!run.to_string().contains("key-of-the-test"));
}

#[tokio::test]
async fn an_open_loop_runs_on_a_local_deployment_and_leaves_no_folder() {
    let home = scratch();
    let run = figures(&mut loadtest(home.path(), "--rate 20 --duration 2s --set ramp=0s --set tenants=2"), 0).await;
    assert!(run["processes"]["postgres"]["peak_memory_mib"].as_f64().unwrap() > 0.0, "{run}");
    let is_scratch = |entry: std::io::Result<std::fs::DirEntry>| entry.unwrap().path().is_dir();
    assert!(!std::fs::read_dir(home.path()).unwrap().any(is_scratch));
}

async fn survives(fault: &str) {
    let home = scratch();
    let runs = figures(&mut loadtest(home.path(), &format!("faults {fault} --set sessions=8 --set loops=2")), 0).await;
    let run = &runs[0]["figures"];
    assert!(run["audited_goals"].as_u64().unwrap() >= 8 && run["loop_delay"]["count"].as_u64().unwrap() >= 2, "{run}");
}

#[tokio::test]
async fn nothing_is_lost_when_a_driver_is_killed() {
    survives("kill-driver").await;
}

#[tokio::test]
async fn nothing_is_lost_when_a_frozen_driver_wakes() {
    survives("freeze-driver").await;
}

#[tokio::test]
async fn no_request_fails_when_drivers_are_stopped() {
    survives("stop-driver").await;
}

#[tokio::test]
async fn nothing_is_lost_when_verifiers_are_killed() {
    survives("kill-verifier").await;
}

#[tokio::test]
async fn nothing_is_lost_when_nats_is_wiped() {
    survives("wipe-nats").await;
}

#[tokio::test]
async fn nothing_is_lost_when_postgres_crashes() {
    survives("crash-postgres").await;
}

#[tokio::test]
async fn a_search_that_the_quota_ends_says_so() {
    let home = scratch();
    let load = "--rate 1 --duration 5s --set ramp=0s --set tenants=1 --set llm.requests_per_second=0.5";
    let mut command = against_shared_stack(home.path(), &format!("search --p99 1ms {load}")).await;
    let report = outcome(&mut command).await.stdout;
    assert!(report.contains("The limit was the provider's quota"), "{report}");
}
