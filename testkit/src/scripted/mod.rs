//! A scripted stand-in for an LLM, on loopback. It understands nothing: real agents run against it, and it plays back
//! the steps that it was given. It speaks OpenAI's chat completions and Responses APIs.

mod script;
mod wire;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use script::{Script, Step};
use wire::{Reply, Request};

const MAX_REQUEST_BYTES: usize = 64 << 20;

/// What the model has been asked so far.
#[derive(Clone, Debug, Default)]
pub struct Heard {
    /// Each prompt that began a turn, once, however often the agent retried the request.
    pub prompts: Vec<String>,
    /// What the agent's tools answered.
    pub results: Vec<String>,
    /// The tools on offer in the latest request.
    pub tools: Vec<String>,
    /// The whole text of each request for a verdict.
    pub verifications: Vec<String>,
    /// The tools on offer in the latest of those.
    pub verifiers_tools: Vec<String>,
    /// How many requests have reached a [`Step::Wait`] or a [`Step::Hang`].
    pub held: usize,
    /// From each answer that ended a turn to the next prompt.
    pub gaps: Vec<Duration>,
    turn_ended: Option<Instant>,
    released: bool,
    /// The steps of each turn, by its identity.
    turns: Vec<(String, Vec<Step>)>,
    next_turn: usize,
}

/// Stops when it is dropped.
pub struct ScriptedModel {
    url: String,
    stage: Arc<Stage>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

struct Stage {
    script: Script,
    heard: watch::Sender<Heard>,
}

impl ScriptedModel {
    pub async fn start(script: Script) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let stage = Arc::new(Stage { script, heard: watch::Sender::default() });
        let routes = Router::new().route("/v1/chat/completions", post(answer)).route("/v1/responses", post(answer));
        let routes = routes.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)).with_state(stage.clone());
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, stage, _server: AbortOnDropHandle::new(server) })
    }

    /// The base URL, for an agent's settings or for `GOALPOST_VERIFIER_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn heard(&self) -> Heard {
        self.stage.heard.borrow().clone()
    }

    /// Returns once `condition` holds.
    pub async fn until(&self, condition: impl FnMut(&Heard) -> bool) {
        self.stage.heard.subscribe().wait_for(condition).await.ok();
    }

    /// Lets every [`Step::Wait`] go on, now and later.
    pub fn release(&self) {
        self.stage.heard.send_modify(|heard| heard.released = true);
    }
}

async fn answer(State(stage): State<Arc<Stage>>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let request = Request::read(&headers, &body);
    let reply = if let Some(verdict) = stage.script.verdict(&request.text) {
        stage.heard.send_modify(|heard| {
            heard.verifications.push(request.text.clone());
            heard.verifiers_tools.clone_from(&request.tools);
        });
        Reply::Text(verdict)
    } else if request.tools.is_empty() {
        // A title or a summary.
        Reply::Text("Scripted".to_owned())
    } else {
        let reply = stage.play(&request).await;
        stage.heard.send_modify(|heard| heard.turn_ended = matches!(reply, Reply::Text(_)).then(Instant::now));
        reply
    };
    request.respond(reply)
}

impl Stage {
    /// Each result of a tool since the prompt means that one more call of the script is done.
    async fn play(&self, request: &Request) -> Reply {
        let mut steps = Vec::new();
        self.heard.send_modify(|heard| steps = heard.hear(&self.script, request));
        let mut calls_done = request.results.len();
        for step in steps {
            match step {
                Step::Shell(_) | Step::Tool(..) if calls_done > 0 => calls_done -= 1,
                _ if calls_done > 0 => {}
                Step::Shell(command) => return request.shell(&command),
                Step::Tool(name, input) => return request.call(&name, input),
                Step::Say(text) => return Reply::Text(text),
                Step::Fail(status) => return Reply::Error(status),
                Step::Wait => self.hold(|heard| heard.released).await,
                Step::Hang => self.hold(|_| false).await,
            }
        }
        Reply::Text("Done.".to_owned())
    }

    async fn hold(&self, until: impl FnMut(&Heard) -> bool) {
        self.heard.send_modify(|heard| heard.held += 1);
        self.heard.subscribe().wait_for(until).await.ok();
    }
}

impl Heard {
    fn hear(&mut self, script: &Script, request: &Request) -> Vec<Step> {
        self.tools.clone_from(&request.tools);
        self.results.extend(request.results.last().cloned());
        if let Some((_, steps)) = self.turns.iter().find(|(turn, _)| *turn == request.turn) {
            return steps.clone();
        }
        let steps = script.steps(&request.prompt, &mut self.next_turn);
        self.gaps.extend(self.turn_ended.map(|ended| ended.elapsed()));
        self.prompts.push(request.prompt.clone());
        self.turns.push((request.turn.clone(), steps.clone()));
        steps
    }
}
