//! `goalpost mcp`, `install`, `uninstall` and `checkpoint`.

use std::process::Stdio;

use goalpost_schemas::{GoalSettings, TOOL_NAMES};
use goalpost_testkit::scripted::Script;
use goalpost_testkit::{PATIENCE, goalpost, outcome, scratch};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::world::{Adapter, World};

#[tokio::test]
async fn mcp_serves_the_tools_of_one_session() {
    let world = World::new(Adapter::Run("none"), Script::default()).await;
    let mut command = world.command();
    command.args(["mcp", "--session", "mine"]).env("GOALPOST_TOKEN", &world.tenant.host_token);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = async |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        let line = tokio::time::timeout(PATIENCE, output.next_line()).await.unwrap().unwrap().unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    };
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask("initialize", hello).await["serverInfo"]["name"], "goalpost");
    let listed = ask("tools/list", json!({})).await;
    assert_eq!(
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect::<Vec<_>>(),
        TOOL_NAMES
    );

    let note = json!({"name": "goal_progress", "arguments": {"summary": "half way"}});
    assert_eq!(ask("tools/call", note.clone()).await["isError"], true);
    let settings = GoalSettings { objective: Some("anything".into()), ..Default::default() };
    world.tenant.owner.session("mine".parse().unwrap()).set_goal(&settings).await.unwrap();
    assert_eq!(ask("tools/call", note).await["isError"], false);
    assert_eq!(world.goal().await.progress[0].summary, "half way");

    drop(input);
    assert!(tokio::time::timeout(PATIENCE, server.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn installing_keeps_the_users_settings_and_their_link() {
    let home = scratch();
    let run = async |args: [&str; 2]| outcome(goalpost(home.path()).args(args)).await;
    let (real, link) = (home.path().join("dotfile.json"), home.path().join(".claude/settings.json"));
    std::fs::create_dir(home.path().join(".claude")).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let read = || std::fs::read_to_string(&real).unwrap();

    std::fs::write(&real, "{\n  \"model\": ").unwrap();
    let refused = run(["install", "claude"]).await;
    assert!(refused.status == Some(2) && refused.stderr.contains("settings.json was left as it is"), "{refused:?}");

    let mine = "{\n  // mine\n  \"model\": \"opus\"\n}\n";
    std::fs::write(&real, mine).unwrap();
    assert_eq!(run(["install", "claude"]).await.status, Some(0));
    let once = read();
    assert!(once.contains("// mine") && once.contains("hook claude") && link.is_symlink());
    assert_eq!((run(["install", "claude"]).await.status, read()), (Some(0), once));
    assert_eq!((run(["uninstall", "claude"]).await.status, &*read()), (Some(0), mine));
    assert_eq!(run(["uninstall", "claude"]).await.stdout, "It was not installed.\n");
}

#[tokio::test]
async fn checkpoints_are_listed_compared_and_restored() {
    let (home, project) = (scratch(), scratch());
    let run = async |args: &[&str]| {
        outcome(goalpost(home.path()).current_dir(project.path()).arg("checkpoint").args(args)).await
    };
    let file = project.path().join("file");
    std::fs::write(&file, "old\n").unwrap();
    assert_eq!(run(&["save", "first"]).await.stdout, "Saved checkpoint 1.\n");
    std::fs::write(&file, "new\n").unwrap();
    assert!(run(&["diff", "1"]).await.stdout.ends_with("-old\n+new\n"));
    assert!(run(&["restore", "1"]).await.stdout.ends_with("goalpost checkpoint restore 2\n"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "old\n");
    assert!(run(&["list"]).await.stdout.contains("before restoring 1"));
    assert_eq!(run(&["restore", "7"]).await.status, Some(2));
}
