//! `goalpost up`, and the stack that commands start for themselves.

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use goalpost_local::DataDir;
use goalpost_testkit::{Outcome, Signal, Stack, eventually, goalpost, outcome, scratch};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::gateway::Database;

pub fn expect_one_line(outcome: &Outcome, status: i32, parts: &[&str]) {
    assert_eq!((outcome.status, outcome.stderr.lines().count()), (Some(status), 1), "{outcome:?}");
    assert!(parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome:?}");
}

async fn is_listening(url: &str) -> bool {
    let address = url.rsplit(['@']).next().unwrap().trim_start_matches("http://").split('/').next().unwrap();
    TcpStream::connect(address).await.is_ok()
}

async fn until_closed(url: &str) {
    eventually("a server to end", async || (!is_listening(url).await).then_some(())).await;
}

async fn succeed(home: &Path, words: &[&str]) -> String {
    let done = outcome(goalpost(home).args(words)).await;
    assert_eq!(done.status, Some(0), "{done:?}");
    done.stdout
}

#[tokio::test]
async fn data_outlives_a_stop_and_a_kill_and_the_servers_do_not() {
    let mut stack = Stack::start(&[]).await;
    succeed(stack.home(), &["goal", "set", "--session", "kept", "keep this goal"]).await;
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let before = stack.running.clone();
        let hold_on = "INSERT INTO lanes VALUES (gen_random_uuid(), 'dead', false, 0, 'infinity')";
        Database::at(&before.database_url).await.run(hold_on).await;
        let status = stack.restart(signal).await;
        assert_eq!(Database::at(&stack.running.database_url).await.count("lanes WHERE driver = 'dead'").await, 0);
        assert_eq!(status.success(), signal == Signal::SIGTERM, "{status}");
        until_closed(&before.database_url).await;
        until_closed(&before.nats_url).await;
        assert_eq!(stack.running.owner_token, before.owner_token);
        assert!(succeed(stack.home(), &["goal", "status", "--session", "kept"]).await.contains("keep this goal"));
    }
}

#[tokio::test]
async fn a_server_that_crashes_is_started_again() {
    let stack = Stack::start(&[]).await;
    let pid_file =
        std::fs::read_to_string(stack.data_dir().path().join("postgres/cluster/data/postmaster.pid")).unwrap();
    let postgres = Pid::from_raw(pid_file.lines().next().unwrap().parse().unwrap());
    nix::sys::signal::kill(postgres, Signal::SIGKILL).unwrap();
    eventually("the crash to be seen", async || stack.log().contains("Postgres ended").then_some(())).await;
    let set = async || outcome(goalpost(stack.home()).args(["goal", "set", "--session", "s", "go on"])).await.status;
    eventually("a commit", async || set().await.filter(|status| *status == 0)).await;
}

#[tokio::test]
async fn it_says_how_to_set_a_verifier_and_shows_no_secret() {
    let stack = Stack::shared().await;
    let log = eventually("the greeting", async || Some(stack.log()).filter(|log| log.contains("  verifier"))).await;
    assert!(log.contains("set GOALPOST_VERIFIER_URL"), "{log}");
    let processes = outcome(Command::new("ps").args(["-A", "-ww", "-o", "args"])).await.stdout;
    assert!(processes.contains("nats-server"));
    let password = |url: &'static str| url.split([':', '@']).nth(2).unwrap();
    let running = &stack.running;
    for secret in
        [password(&running.database_url), password(&running.nats_url), &running.admin_token, &running.owner_token]
    {
        assert!(!log.contains(secret) && !processes.contains(secret));
    }
}

#[tokio::test]
async fn what_stands_in_its_way_is_named_in_one_line() {
    let up = |home: &Path, listen: &str| {
        let mut command = goalpost(home);
        command.args(["up", "--listen", listen]);
        command
    };
    let locked = outcome(&mut up(Stack::shared().await.home(), "127.0.0.1:0")).await;
    expect_one_line(&locked, 4, &["is locked by another goalpost", "--data-dir"]);

    let (home, taken) = (scratch(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    expect_one_line(&outcome(&mut up(home.path(), &taken)).await, 4, &[&taken, "in use", "--listen"]);
    expect_one_line(&outcome(&mut up(home.path(), "0.0.0.0:0")).await, 2, &["loopback only"]);
    let nowhere = [("GOALPOST_POSTGRES_BIN", "/no/such/folder"), ("GOALPOST_NATS_SERVER", "/no/such/program")];
    let without_servers = outcome(up(home.path(), "127.0.0.1:0").envs(nowhere)).await;
    expect_one_line(&without_servers, 4, &["GOALPOST_POSTGRES_BIN is /no/such/folder", "GOALPOST_NATS_SERVER"]);
}

/// A command that goes on using the stack, once it has printed its first line.
async fn follower(home: &Path) -> Child {
    let mut command = goalpost(home);
    let mut child = command.args(["goal", "log", "--follow", "--session", "s"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
    assert!(!line.is_empty());
    child
}

#[tokio::test]
async fn commands_share_one_background_stack_which_ends_with_the_last_of_them() {
    let home = scratch();
    let data_dir = DataDir::new(Some(&home.path().join(".local/share/goalpost"))).unwrap();
    expect_one_line(&outcome(goalpost(home.path()).args(["goal", "list"])).await, 2, &["no goalpost has run"]);
    succeed(home.path(), &["goal", "set", "--session", "s", "be shared"]).await;
    assert!(data_dir.running().unwrap().is_none());

    let (mut first, mut second) = tokio::join!(follower(home.path()), follower(home.path()));
    let running = data_dir.running().unwrap().unwrap();
    first.kill().await.unwrap();
    assert!(succeed(home.path(), &["goal", "list"]).await.contains("be shared"));
    assert_eq!(data_dir.running().unwrap().unwrap().pid, running.pid);

    second.kill().await.unwrap();
    for url in [&running.url, &running.database_url, &running.nats_url] {
        until_closed(url).await;
    }
}
