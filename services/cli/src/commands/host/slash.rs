//! `/goal` and `/loop` in opencode, and what the person there is shown.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use goalpost_client::Session;
use goalpost_host::Agent;
use goalpost_host::adapters::opencode::Conversation;
use goalpost_host::runtime::{LoopUpdate, Update};
use goalpost_schemas::{Goal, SessionId};

use super::sessions::Host;
use crate::commands::goal::headline;
use crate::commands::loops::{show, slash::Slash};
use crate::hosting::Directory;
use crate::hosting::slash::{self, Asked};
use crate::output::harmless;

const COMMAND: &str = "/goal";

pub(super) async fn carry_out(host: &Arc<Host>, id: SessionId, words: &str) -> Result<String> {
    if let Some(help) = slash::help(COMMAND, words) {
        return Ok(help);
    }
    let conversation = host.conversation(&id).await?.context("opencode does not know this session")?;
    let root = Path::new(conversation.directory());
    let link = host.link().await?;
    host.take_over(&id).await?;
    let session = link.connection.client.session(id.clone());
    let request = match slash::understand(COMMAND, &session, root, words).await? {
        Asked::Answer(text) => return Ok(text),
        Asked::Change(request) => request,
    };
    let (goal, text) = request.apply(&session, &Directory::new(&host.data_dir, root)?, &link.verifier).await?;
    if request.is_new_goal() || request.report_to.is_some() {
        host.commanded.lock().insert(id.clone(), request.report_to);
    }
    if goal.phase.is_open() {
        host.serve(&id).await?;
    }
    Ok(text)
}

pub(super) async fn carry_out_loop(host: &Arc<Host>, id: SessionId, words: &str) -> Result<String> {
    let asked = match Slash::read(words)? {
        Ok(asked) => asked,
        Err(help) => return Ok(help.to_owned()),
    };
    let conversation = host.conversation(&id).await?.context("opencode does not know this session")?;
    let root = Path::new(conversation.directory());
    let session = host.link().await?.connection.client.session(id.clone());
    // Serving comes after, so that a loop is paused or stopped before it can run again.
    let text = asked.apply(&session, &Directory::new(&host.data_dir, root)?, root).await?;
    if session.loops().await?.iter().any(|state| state.phase.is_open()) {
        host.commanded.lock().entry(id.clone()).or_default();
        host.serve(&id).await?;
    }
    Ok(text)
}

/// The runtime shows notices itself. This shows the steps between them.
pub(super) async fn keep_informed(
    session: Session,
    conversation: Arc<Conversation>,
    update: Update,
    report_to: Option<PathBuf>,
) {
    let line = match update {
        Update::Trouble(text) => Some(text),
        Update::Notice { .. } => save_report(&session, report_to).await.err().map(|error| format!("{error:#}")),
        Update::Checking => armed_goal(&session).await.map(|goal| format!("Round {}: running the checks", goal.rounds)),
        Update::Loop(LoopUpdate::Ran { name, role, result }) if role == "shell" || result.exit_code != Some(0) => {
            Some(format!("Loop {name}: {}", show::outcome(role, &result)))
        }
        Update::Loop(_) => None,
        // The answer to `/goal` is still on the screen.
        Update::RoundStarted { round: 1 } => None,
        _ => armed_goal(&session).await.as_ref().map(headline),
    };
    if let Some(line) = line {
        conversation.notify(&harmless(&line)).await;
    }
}

async fn armed_goal(session: &Session) -> Option<Goal> {
    session.goal().await.ok()?.filter(|goal| goal.armed)
}

async fn save_report(session: &Session, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    crate::commands::goal::save_report(session, &path).await
}
