//! Loops in real agents.

use std::process::Stdio;

use goalpost_schemas::{Phase, ReasonCode};
use goalpost_testkit::scripted::{Script, Step};
use goalpost_testkit::{Process, Signal, binary, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{ended, last, read, run, until_lines, write};
use crate::adapters::world::{Adapter, CHECK, World, fix};
use crate::hosting::opencode::{Opencode, PASSWORD};

/// The first turn's word is refuted by the verify command, and the second never says it.
fn fixing() -> Script {
    let rewrite = Step::shell("echo second version > prompt.md");
    Script::default().turn([rewrite, Step::say("ALL DONE")]).turn([fix()]).turn([Step::say("It is ALL DONE.")])
}

fn fixing_words(world: &World) -> String {
    write(world, "prompt.md", "\u{feff}first\r\nversion\r\n");
    format!(
        "0s \"say ALL DONE at the end\" --until 'ALL DONE' --verify '{CHECK}' --prompt-file prompt.md --include-file add.py"
    )
}

#[tokio::test]
async fn each_kind_runs_in_opencode() {
    let world =
        World::new(Adapter::Run("opencode"), fixing().on("all well?", []).on("Audit", []).on("hello", [])).await;
    write(&world, "opencode.json", r#"{"command": {"audit": {"template": "Audit $ARGUMENTS now"}}}"#);
    let mut opencode = Opencode::serve(&world, &[]).await;
    let id = opencode.new_session().await;
    let session = world.tenant.owner.session(id.parse().unwrap());
    let slash = async |words: &str| opencode.post(&id, "command", json!({"command": "loop", "arguments": words})).await;
    let once = async |kind: &str, text: &str| {
        slash(&format!("{kind} 0s {text} --max-runs 1")).await;
        let (state, code) = ended(&session, kind).await;
        assert_eq!((code, state.last_failure), (ReasonCode::MaxRuns, None), "{kind}");
        state.usage
    };

    slash(&fixing_words(&world)).await;
    let (state, code) = ended(&session, "prompt").await;
    assert_eq!((code, state.runs), (ReasonCode::Until, 3));
    let prompts = world.model.heard().prompts;
    assert!(prompts[0].contains("end\n\nfirst\nversion\n\n") && prompts[0].contains("a - b"), "{}", prompts[0]);
    assert!(prompts[1].contains("second version") && prompts[1].contains("AssertionError"), "{}", prompts[1]);
    assert!(prompts[2].contains("a + b") && !prompts[2].contains("AssertionError"), "{}", prompts[2]);

    once("ask", "all well?").await;
    once("command", "/audit the tests").await;
    once("shell", "echo ran > shell.txt").await;
    assert!(once("compact", "").await.input > 0);
    assert_eq!(
        (&world.model.heard().prompts[3..], &*read(&world, "shell.txt")),
        (&["all well?", "Audit the tests now"].map(String::from)[..], "ran\n")
    );
    let messages = opencode.call(Method::GET, &format!("/session/{id}/message"), Value::Null).await;
    assert_eq!(messages.as_array().unwrap().last().unwrap()["info"]["summary"], true);

    for (words, cause) in [
        ("command 0s /nonesuch", "no command /nonesuch"),
        ("0s go --preflight 'rm add.py' --include-file add.py", "add.py"),
    ] {
        slash(&format!("{words} --name broken")).await;
        let (state, _) = ended(&session, "broken").await;
        assert!(state.phase == Phase::Blocked && state.last_failure.as_ref().unwrap().contains(cause), "{state:?}");
    }
    assert_eq!(world.model.heard().prompts.len(), 5);

    // This ends the plugin and its host, as closing the terminal does.
    slash("shell 1s echo tick >> ticks").await;
    until_lines(&world, "ticks", 1).await;
    opencode.call(Method::POST, "/instance/dispose", json!({})).await;
    let is_unserved =
        |state: &goalpost_schemas::Loop| state.due_at.is_some_and(|due| due.0 + 2000 < goalpost_schemas::now());
    eventually("a run that nobody takes", async || session.get_loop("shell").await.ok().filter(is_unserved)).await;
    let ticks = read(&world, "ticks").lines().count();
    opencode.post(&id, "message", json!({"parts": [{"type": "text", "text": "hello"}]})).await;
    until_lines(&world, "ticks", ticks + 1).await;
    slash("stop").await;
    assert_eq!(ended(&session, "shell").await.1, ReasonCode::User);
    opencode.process.end(Signal::SIGTERM).await.unwrap();
}

#[tokio::test]
async fn a_fleets_host_finishes_a_run_that_began_before_its_crash() {
    let world = World::new(Adapter::Run("opencode"), Script::default().turn([Step::Wait, Step::say("FINISHED")])).await;
    let socket = world.project.with_file_name("host.sock");
    let mut opencode = Opencode::serve(&world, &[("OPENCODE_GOALPOST_SOCKET", socket.to_str().unwrap())]).await;
    let host = || {
        let mut command = world.program("sh");
        command.args(["-c", r#"ulimit -Sn 1024; exec "$0" host --opencode "$1""#]).arg(binary());
        command.arg(&opencode.url).stderr(Stdio::null());
        command.env("GOALPOST_TOKEN", &world.tenant.host_token).env("OPENCODE_SERVER_PASSWORD", PASSWORD);
        Process::spawn(&mut command).unwrap()
    };
    let id = opencode.new_session().await;
    let words = format!("prompt 0s work --until FINISHED --notify 'echo told >> notified' --session {id}");
    assert_eq!(run(&world, &words).await.status, Some(0));
    let mut first = host();
    world.until_model(|heard| heard.held == 1).await;
    first.end(Signal::SIGKILL).await.unwrap();
    world.model.release();

    let mut second = host();
    let session = world.tenant.owner.session(id.parse().unwrap());
    let (state, code) = ended(&session, "prompt").await;
    assert_eq!((code, state.runs, world.model.heard().prompts.len()), (ReasonCode::Until, 1, 1));
    until_lines(&world, "notified", 1).await;
    // The session's next runtime is sent the old notice again.
    run(&world, &format!("shell 0s 'ulimit -n > files' --max-runs 1 --session {id}")).await;
    ended(&session, "shell").await;
    assert!(read(&world, "files").trim().parse::<u64>().unwrap() > 1024, "a host has files open for each session");
    assert!(second.end(Signal::SIGTERM).await.unwrap().success());
    assert_eq!(read(&world, "notified"), "told\n");
    opencode.process.end(Signal::SIGTERM).await.unwrap();
}

#[tokio::test]
async fn a_prompt_loop_runs_in_the_foreground_with_each_agent() {
    for agent in ["opencode", "codex", "acp:opencode acp"] {
        let world = World::new(Adapter::Run(agent), fixing()).await;
        let ran = run(&world, &format!("prompt {} --agent '{agent}'", fixing_words(&world))).await;
        assert_eq!(ran.status, Some(0), "{agent}: {}{}", ran.stdout, ran.stderr);
        let state = last(&world).await.unwrap();
        assert_eq!((state.runs, state.reason.unwrap().code), (3, ReasonCode::Until), "{agent}");
    }
}

#[tokio::test]
async fn a_goal_has_a_branch_and_checkpoints_too() {
    let mut world = World::new(Adapter::Run("codex"), Script::default().turn([fix()])).await;
    goalpost_testkit::outcome(world.program("git").arg("init")).await;
    world.set_goal(&["--branch", "fix"]).await;
    world.end(0).await;
    assert_eq!(read(&world, ".git/HEAD"), "ref: refs/heads/fix\n");
    assert!(world.goalpost(&["checkpoint", "list"]).await.stdout.contains("after round 1"));
}
