//! Measures the gap from the end of an agent's turn to its next prompt, in a repository of 1,000 files.
//!
//! ```sh
//! cargo run --release -p goalpost-testkit --example turn_gap -- target/release/goalpost [AGENT]...
//! ```
//!
//! The clock runs in the scripted model, from the answer that ends a turn to the request that begins the next. So a gap
//! holds the diff, two commits, a verification by a scripted verifier that answers at once, the claim, and whatever the
//! agent itself spends on ending and starting a turn. The agent `bare` spends next to nothing.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use goalpost_testkit::agents::AgentHome;
use goalpost_testkit::scripted::{Script, ScriptedModel, Step};
use goalpost_testkit::{http, scratch};
use serde_json::{Value, json};
use tokio::process::Command;

const FILES: usize = 1000;
const ROUNDS: usize = 41;
const AGENTS: [&str; 4] = ["bare", "opencode", "acp:opencode acp", "codex"];

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (first, rest) = args.split_first().context("usage: GOALPOST [AGENT]...")?;
    if let ("--be-the-agent", [model_url]) = (first.as_str(), rest) {
        return be_the_bare_agent(model_url).await;
    }
    println!("| agent | median | 90th percentile | slowest |\n|---|---|---|---|");
    let all = AGENTS.map(String::from);
    for agent in if rest.is_empty() { &all } else { rest } {
        measure(&std::path::absolute(first)?, agent).await?;
    }
    Ok(())
}

async fn measure(goalpost: &Path, agent: &str) -> Result<()> {
    let edit =
        |script: Script, round| script.turn([Step::Shell(format!("echo '// {round}' >> m0/f{}.rs", round % 25))]);
    let model = ScriptedModel::start((0..ROUNDS).fold(Script::default(), edit)).await?;
    let (home, project) = (scratch(), scratch());
    let home = AgentHome::create(home.path(), model.url())?;
    fill(project.path()).await?;

    let bare = format!("acp:'{}' --be-the-agent {}", std::env::current_exe()?.display(), model.url());
    let mut run = Command::new(goalpost);
    run.args([
        "run",
        "keep going",
        "--max-rounds",
        &ROUNDS.to_string(),
        "--agent",
        if agent == "bare" { &bare } else { agent },
    ]);
    run.env_clear()
        .envs(home.env())
        .env("GOALPOST_VERIFIER_URL", model.url())
        .env("GOALPOST_VERIFIER_MODEL", "scripted");
    let ended = run.current_dir(project.path()).stdin(Stdio::null()).output().await?;

    let heard = model.heard();
    let is_whole = heard.prompts.len() == ROUNDS && heard.verifications.len() == ROUNDS;
    ensure!(is_whole, "{agent} stopped early: {}", String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()));
    let mut gaps = heard.gaps;
    gaps.sort();
    let at = |percent: usize| gaps[(gaps.len() - 1) * percent / 100];
    println!("| {agent} | {:.0?} | {:.0?} | {:.0?} |", at(50), at(90), at(100));
    Ok(())
}

/// A git repository of files of about 2 kB, 25 to a folder.
async fn fill(project: &Path) -> Result<()> {
    for file in 0..FILES {
        let folder = project.join(format!("m{}", file / 25));
        std::fs::create_dir_all(&folder)?;
        std::fs::write(
            folder.join(format!("f{file}.rs")),
            format!("fn function_{file}() -> usize {{ {file} }}\n").repeat(50),
        )?;
    }
    let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm files";
    ensure!(Command::new("sh").args(["-c", commit]).current_dir(project).status().await?.success(), "git failed");
    Ok(())
}

/// As little of the Agent Client Protocol as will do: each prompt is one shell command and one closing answer.
async fn be_the_bare_agent(model_url: &str) -> Result<()> {
    let http = http();
    let ask = async |messages: Value| {
        let request = json!({"messages": messages, "tools": [{"name": "bash"}]});
        anyhow::Ok(
            http.post(format!("{model_url}/chat/completions")).json(&request).send().await?.json::<Value>().await?,
        )
    };
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if request["method"] == "session/prompt" {
            let prompt = json!({"role": "user", "content": request["params"]["prompt"]});
            let reply = ask(json!([prompt])).await?;
            let arguments = reply.pointer("/choices/0/message/tool_calls/0/function/arguments").and_then(Value::as_str);
            let arguments: Value = serde_json::from_str(arguments.context("the script has ended")?)?;
            Command::new("sh").arg("-c").args(arguments["command"].as_str()).status().await?;
            ask(json!([prompt, {"role": "tool"}])).await?;
        }
        let result = json!({"protocolVersion": 1, "sessionId": "bare", "stopReason": "end_turn"});
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
    Ok(())
}
