//! `goalpost loop` in the foreground, where a shell loop needs no agent.

use std::process::Stdio;

use goalpost_schemas::{Phase, ReasonCode};
use goalpost_testkit::scripted::Script;
use goalpost_testkit::{Process, Signal, eventually, outcome};

use super::{last, read, run, until_lines, write};
use crate::adapters::world::{Adapter, World};

async fn world() -> World {
    World::new(Adapter::Run("opencode"), Script::default()).await
}

fn spawn(world: &World, words: &str) -> Process {
    Process::spawn(world.command().arg("loop").args(shlex::split(words).unwrap()).stdout(Stdio::null())).unwrap()
}

/// The exit status, the runs and the reason.
async fn end(world: &World, words: &str) -> (i32, u64, ReasonCode) {
    let ran = run(world, words).await;
    let state = last(world).await.unwrap_or_else(|| panic!("{}", ran.stderr));
    (ran.status.unwrap(), state.runs, state.reason.unwrap_or_else(|| panic!("{}", ran.stderr)).code)
}

#[tokio::test]
async fn commands_run_in_order_on_the_branch_and_leave_checkpoints() {
    let world = world().await;
    outcome(world.program("git").arg("init")).await;
    let words = "shell 0s 'echo run >> log' --preflight 'echo before >> log' --verify 'echo verify >> log' \
                 --postrun 'echo after >> log' --notify 'echo $LOOP_NAME $LOOP_CODE >> log' --max-runs 2 \
                 --name build --branch work/loop";
    assert_eq!(end(&world, words).await, (0, 2, ReasonCode::MaxRuns));
    assert_eq!(read(&world, "log"), "before\nrun\nverify\nafter\n".repeat(2) + "build max_runs\n");
    assert_eq!(read(&world, ".git/HEAD"), "ref: refs/heads/work/loop\n");
    assert!(world.model.heard().prompts.is_empty());
    assert!(run(&world, "log build").await.stdout.contains("loop.ran"));

    let listed = world.goalpost(&["checkpoint", "list"]).await.stdout;
    assert!(listed.contains("before loop build") && listed.contains("after run 2 of loop build"), "{listed}");
    world.goalpost(&["checkpoint", "restore", "2"]).await;
    assert_eq!(read(&world, "log"), "before\nrun\nverify\nafter\n");
}

#[tokio::test]
async fn a_loop_ends_by_its_text_or_its_stop_file() {
    let world = world().await;
    let counting = "shell 0s 'echo x >> n; echo count $(wc -l < n)' --until 'count 3'";
    assert_eq!(end(&world, counting).await, (0, 3, ReasonCode::Until));
    write(&world, "progress.md", "Write DONE here at the end.\n");
    let noting =
        "shell 0s '[ -e once ] && echo DONE >> progress.md; touch once' --until DONE --progress-file progress.md";
    assert_eq!(end(&world, noting).await, (0, 2, ReasonCode::Until));
    for _ in 0..2 {
        assert_eq!(end(&world, "shell 0s 'echo ran >> STOP' --stop-file STOP").await, (0, 1, ReasonCode::StopFile));
        assert_eq!(read(&world, "STOP"), "ran\n");
    }
}

#[tokio::test]
async fn failures_and_timeouts_count_and_secrets_are_masked() {
    let world = world().await;
    let secret = format!("ghp_{}", "a1B2".repeat(9));
    write(&world, "token", &secret);
    let failing = "shell 0s 'touch ran' --preflight 'cat token; exit 7' --max-failures 2";
    assert_eq!(end(&world, failing).await, (1, 2, ReasonCode::MaxFailures));
    let failure = last(&world).await.unwrap().last_failure.unwrap();
    assert!(failure.contains("exit 7") && failure.contains("[masked]") && !failure.contains(&secret), "{failure}");
    assert!(!world.project.join("ran").exists());
    assert_eq!(
        end(&world, "shell 0s 'sleep 1000' --timeout 1s --max-failures 1").await,
        (1, 1, ReasonCode::MaxFailures)
    );
}

#[tokio::test]
async fn a_run_is_not_repeated_after_a_crash_or_ctrl_c() {
    let world = world().await;
    let mut host = spawn(&world, "shell 0s 'echo $$ >> runs; [ -e quick ] || sleep 1000' --max-runs 3");
    until_lines(&world, "runs", 1).await;
    assert!(last(&world).await.unwrap().running);
    host.end(Signal::SIGKILL).await.unwrap();
    let mut host = spawn(&world, "resume");
    until_lines(&world, "runs", 2).await;
    assert_eq!(host.end(Signal::SIGINT).await.unwrap().code(), Some(130));
    let state = last(&world).await.unwrap();
    assert_eq!((state.phase, state.runs, state.running), (Phase::Paused, 2, false));

    write(&world, "quick", "");
    assert_eq!(end(&world, "resume").await, (0, 3, ReasonCode::MaxRuns));
    assert_eq!(read(&world, "runs").lines().count(), 3);
    for shell in read(&world, "runs").lines() {
        let is_gone =
            async || !outcome(world.program("ps").args(["-o", "args=", "-p", shell])).await.stdout.contains("sleep");
        eventually("the shell's end", async || is_gone().await.then_some(())).await;
    }
}

#[tokio::test]
async fn a_resumed_loop_tells_how_it_ends_and_not_that_it_was_paused() {
    let world = world().await;
    let mut host = spawn(&world, "shell 0s 'echo run >> runs; [ -e quick ] || sleep 1000' --max-runs 2");
    until_lines(&world, "runs", 1).await;
    host.end(Signal::SIGKILL).await.unwrap();
    assert_eq!(run(&world, "pause").await.status, Some(0));
    write(&world, "quick", "");
    let printed = run(&world, "resume").await.stdout;
    assert!(!printed.contains("paused") && printed.matches("Run 2 was the last").count() == 1, "{printed}");
    assert!(printed.contains("--max-runs 2") && printed.contains("--timeout 2h"), "{printed}");
}

#[tokio::test]
async fn a_watched_path_sets_off_a_run_and_the_run_does_not_for_ever() {
    let world = world().await;
    write(&world, "watched", "");
    let mut host = spawn(&world, "shell 0s 'echo run >> watched' --watch watched --name watcher");
    eventually("the loop", async || last(&world).await).await;
    // A second loop joins the first's session, and shows that the host has had time to look.
    let pass_time = async |file: &str| {
        assert_eq!(run(&world, &format!("shell 1s 'echo x >> {file}' --max-runs 3")).await.status, Some(0));
        until_lines(&world, file, 3).await;
    };
    pass_time("first").await;
    assert_eq!(read(&world, "watched"), "");
    write(&world, "watched", "edit\n");
    until_lines(&world, "watched", 3).await;
    pass_time("second").await;
    assert_eq!(read(&world, "watched"), "edit\nrun\nrun\n");

    let refused = run(&world, "prompt 0s hello").await;
    assert!(refused.status == Some(2) && refused.stderr.contains("cannot run `prompt` loops"), "{}", refused.stderr);
    assert_eq!(run(&world, "stop").await.status, Some(0));
    assert!(host.wait().await.unwrap().success());
}

#[tokio::test]
async fn mistakes_are_refused_by_name_and_a_dry_run_starts_nothing() {
    let world = world().await;
    for (words, name) in [
        ("shout 1m hello", "shout"),
        ("shell often true", "often"),
        ("prompt 1m --prompt-file missing.md", "missing.md"),
        ("shell 1m true --watch nowhere", "nowhere"),
        ("shell 1m true --stop-file /etc/stop", r#"--stop-file: "/etc/stop""#),
        ("shell 1m", "the prompt or command is required"),
        ("shell 1m true --verify ''", "--verify is required"),
        ("prompt 1m go --max-runs none", "needs --max-runs or --max-runtime"),
        ("shell 1m true --branch a..b", "a..b"),
        ("shell 1m true --branch outside-a-repository", "outside-a-repository"),
    ] {
        let refused = run(&world, words).await;
        assert!(refused.status == Some(2) && refused.stderr.contains(name), "{words}: {}", refused.stderr);
    }
    write(&world, "prompt.md", "\u{feff}one\r\ntwo\r\n");
    assert_eq!(run(&world, "prompt 1m --prompt-file prompt.md --dry-run").await.stdout, "one\ntwo\n");
    assert_eq!(last(&world).await, None);
}
