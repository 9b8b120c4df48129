//! Runs a command in a scratch home whose opencode and Codex talk to a scripted model, which is also the verifier
//! unless `GOALPOST_VERIFIER_URL` names another.
//!
//! ```sh
//! cargo run -p goalpost-testkit --example scripted_agent -- script.json /tmp/home goalpost run "fix add"
//! ```
//!
//! A script: `{"turns": [[{"say": "Done."}], [{"shell": "echo fixed > add.py"}]], "met_when": "+fixed"}`

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use goalpost_testkit::agents::AgentHome;
use goalpost_testkit::scripted::ScriptedModel;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [script, home, program, arguments @ ..] = &args[..] else { bail!("usage: SCRIPT HOME COMMAND...") };
    let script = std::fs::read(script).with_context(|| format!("cannot read {}", script.display()))?;
    let model = ScriptedModel::start(serde_json::from_slice(&script).context("the script is not valid")?).await?;
    let home = AgentHome::create(&std::path::absolute(home)?, model.url())?;

    let mut command = tokio::process::Command::new(program);
    let is_kept = |name: &str| {
        name.starts_with("GOALPOST_") || name.starts_with("OTEL_") || ["TERM", "LANG", "NO_COLOR"].contains(&name)
    };
    let kept = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept));
    command.args(arguments).env_clear().envs(home.env()).envs(kept);
    if std::env::var_os("GOALPOST_VERIFIER_URL").is_none_or(|url| url.is_empty()) {
        command.env("GOALPOST_VERIFIER_URL", model.url()).env("GOALPOST_VERIFIER_MODEL", "scripted");
    }
    // Ctrl-C is for the command, which still needs the model while it stops.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let status = command.status().await.with_context(|| format!("cannot run {}", program.display()))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
