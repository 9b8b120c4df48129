//! Settings that cannot work, `doctor` and completions.

use goalpost_testkit::{Outcome, Stack, free_port, goalpost, outcome, scratch};

use crate::local_stack::expect_one_line;

async fn with(settings: &[(&str, &str)], words: &[&str]) -> Outcome {
    outcome(goalpost(scratch().path()).envs(settings.iter().copied()).args(words)).await
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    let collector = ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", free_port().unwrap()));
    for (name, value, says) in [
        ("GOALPOST_VERIFER_URL", "x", "did you mean GOALPOST_VERIFIER_URL?"),
        ("GOALPOST_ACME_KEY", "x", "GOALPOST_SECRET_ACME_KEY"),
        ("GOALPOST_LOG_FORMAT", "yaml", "allowed values: text, json"),
        ("GOALPOST_VERIFIER_SLOTS", "0", "is not in 1..="),
        ("GOALPOST_LISTEN", "7420", "such as 127.0.0.1:7420"),
        ("GOALPOST_ADMIN_TOKEN", "short", "at least 16"),
        ("GOALPOST_VERIFIER_URL", &collector.1, "GOALPOST_VERIFIER_MODEL"),
        ("OTEL_TRACES_SAMPLER", "ratio", "parentbased_traceidratio"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
    ] {
        expect_one_line(&with(&[(name, value), (collector.0, &collector.1)], &["up"]).await, 2, &[name, says]);
    }
}

#[tokio::test]
async fn an_empty_variable_counts_as_unset() {
    let settings = [
        ("GOALPOST_DATABASE_URL", ""),
        ("GOALPOST_LOG_FORMAT", ""),
        ("GOALPOST_MISSPELT", ""),
        ("GOALPOST_SECRET_ACME", "key"),
    ];
    expect_one_line(&with(&settings, &["migrate"]).await, 2, &["set GOALPOST_DATABASE_URL"]);
}

#[tokio::test]
async fn doctor_says_what_to_fix() {
    let doctor = with(&[], &["doctor", "--agent", "acp:no-such-agent"]).await;
    let marked = |mark: &str| doctor.stdout.lines().filter(|line| line.starts_with(mark)).collect::<Vec<_>>();
    assert_eq!((doctor.status, marked("ok").len()), (Some(4), 4), "{doctor:?}");
    assert!(marked("FIX")[0].contains("not on PATH") && marked("FIX")[1].contains("set GOALPOST_VERIFIER_URL"));
    assert!(with(&[], &["doctor"]).await.stdout.contains("the agent's own model"));
    assert!(with(&[("GOALPOST_AGENT", "acp:no-such-agent")], &["doctor"]).await.stdout.contains("no-such-agent"));
}

#[tokio::test]
async fn doctor_tries_a_deployment_with_the_settings_it_is_given() {
    let running = &Stack::shared().await.running;
    let mut settings = [
        ("GOALPOST_DATABASE_URL", running.database_url.as_str()),
        ("GOALPOST_NATS_URL", &running.nats_url),
        ("GOALPOST_URL", &running.url),
        ("GOALPOST_TOKEN", &running.owner_token),
    ];
    let healthy = with(&settings, &["doctor"]).await;
    assert!(healthy.status == Some(0) && healthy.stdout.contains("owner of the tenant local"), "{healthy:?}");
    settings[3].1 = "mistyped";
    let refused = with(&settings, &["doctor"]).await;
    assert!(refused.status == Some(4) && refused.stdout.contains("GOALPOST_TOKEN does not work"), "{refused:?}");
}

#[tokio::test]
async fn bash_completes_a_command() {
    let script = with(&[], &["completions", "bash"]).await.stdout;
    let folder = scratch();
    std::fs::write(folder.path().join("completions"), script).unwrap();
    let complete = r#". ./completions; COMP_WORDS=(goalpost doc) COMP_CWORD=1; _goalpost goalpost doc goalpost; echo "${COMPREPLY[@]}""#;
    let completed = outcome(tokio::process::Command::new("bash").args(["-c", complete]).current_dir(&folder)).await;
    assert_eq!(completed.stdout, "doctor\n");
}
