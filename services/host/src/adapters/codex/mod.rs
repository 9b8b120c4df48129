//! Codex, through its app server.

mod items;
mod model;
mod requests;
mod rpc;
mod turn;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use goalpost_schemas::{Tool, Tools};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::items::text;
use self::model::OwnModel;
use self::rpc::{AppServer, Message};
use self::turn::Turn;
use super::piped::Outlet;
use crate::{Agent, Launch, Model, Prompt, Toolbox};

struct Codex {
    thread: Arc<Thread>,
    model: Arc<OwnModel>,
    _listener: AbortOnDropHandle<()>,
}

struct Thread {
    id: String,
    server: AppServer,
    outlet: Outlet,
    tools: Toolbox,
    turn: Mutex<Turn>,
}

pub async fn launch(program: &Path, launch: Launch) -> Result<Arc<dyn Agent>> {
    let (server, messages) = AppServer::start(program, &launch.directory, Some(launch.signals.clone())).await?;
    let opened = open_thread(&server, &launch).await?;
    ensure!(
        opened["sandbox"]["type"] != "readOnly" || opened["approvalPolicy"] != "never",
        "Codex may not change files here: set sandbox_mode = \"workspace-write\" in its config.toml"
    );
    let (id, name) = (text(&opened["thread"]["id"]), text(&opened["model"]));
    let thread = Arc::new(Thread {
        turn: Mutex::new(Turn::new(&id, &name)),
        id,
        server,
        outlet: Outlet { signals: launch.signals, person: launch.person },
        tools: launch.tools,
    });
    let listener = tokio::spawn(thread.clone().listen(messages));
    let model = Arc::new(OwnModel { program: program.to_owned(), name });
    Ok(Arc::new(Codex { thread, model, _listener: AbortOnDropHandle::new(listener) }))
}

async fn open_thread(server: &AppServer, launch: &Launch) -> Result<Value> {
    // Codex's own goal mode would start turns beside goalpost's.
    let (cwd, config) = (launch.directory.to_string_lossy(), json!({"features.goals": false}));
    if let Some(earlier) = &launch.conversation {
        let resume = json!({"threadId": earlier, "cwd": cwd, "config": config, "excludeTurns": true});
        if let Ok(thread) = server.call("thread/resume", resume).await {
            return Ok(thread);
        }
    }
    let describe = |Tool { name, description, input_schema }| json!({"type": "function", "name": name, "description": description, "inputSchema": input_schema});
    let tools: Vec<_> = Tools::all().tools.into_iter().map(describe).collect();
    server.call("thread/start", json!({"cwd": cwd, "config": config, "dynamicTools": tools})).await
}

impl Thread {
    async fn listen(self: Arc<Self>, mut messages: mpsc::Receiver<Message>) {
        while let Some(Message { id, method, params }) = messages.recv().await {
            if let Some(id) = id {
                let thread = self.clone();
                tokio::spawn(async move { thread.server.answer(id, thread.serve(&method, &params).await).await });
                continue;
            }
            let signal = self.turn.lock().read(&method, &params);
            if let Some(signal) = signal {
                self.outlet.send(signal).await;
            }
        }
    }
}

fn turn_start(thread: &str, prompt: &str) -> Value {
    json!({"threadId": thread, "input": [{"type": "text", "text": prompt}]})
}

#[async_trait]
impl Agent for Codex {
    async fn prompt(&self, prompt: &Prompt) -> Result<()> {
        let thread = &self.thread;
        thread.turn.lock().over = CancellationToken::new();
        let started = thread.server.call("turn/start", turn_start(&thread.id, &prompt.text)).await?;
        thread.turn.lock().id = text(&started["turn"]["id"]);
        Ok(())
    }

    async fn interrupt(&self) -> Result<()> {
        let thread = self.thread.clone();
        let params = json!({"threadId": thread.id, "turnId": thread.turn.lock().id});
        // Codex answers only once the turn has ended, and the runtime must go on reading signals until then.
        tokio::spawn(async move { thread.server.call("turn/interrupt", params).await });
        Ok(())
    }

    async fn closing_words(&self) -> Result<String> {
        Ok(self.thread.turn.lock().last_message.clone())
    }

    fn conversation(&self) -> Option<String> {
        Some(self.thread.id.clone())
    }

    fn model(&self) -> Option<Arc<dyn Model>> {
        Some(self.model.clone())
    }

    async fn close(&self) {
        self.thread.server.attendant.close().await;
    }
}
