//! What the agents that talk over their standard input and output have in common.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use goalpost_schemas::EventKind;
use goalpost_schemas::text::one_line;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::sync::CancellationToken;

use crate::process::{self, Tether};
use crate::{Person, Signal, secrets};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_LAST_WORDS_BYTES: usize = 300;
/// An agent may have to download itself first.
const START_PATIENCE: Duration = Duration::from_secs(120);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub type Requests = FramedWrite<ChildStdin, LinesCodec>;
pub type Messages = FramedRead<ChildStdout, LinesCodec>;

/// A running agent. It and its descendants end when this is dropped.
pub struct Program {
    name: String,
    child: Child,
    tether: Tether,
    last_words: JoinHandle<String>,
}

impl Program {
    pub fn start(path: &Path, args: &[impl AsRef<str>], directory: &Path) -> Result<(Self, Requests, Messages)> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut command = Command::new(path);
        command.args(args.iter().map(AsRef::as_ref)).current_dir(directory).env("PWD", directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, tether) = process::spawn(&mut command)?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.context("the agent has no pipes")?;
        let program = Self { name, child, tether, last_words: tokio::spawn(last_words(errors)) };
        let lines = LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES);
        Ok((program, FramedWrite::new(input, lines.clone()), FramedRead::new(output, lines)))
    }

    /// Ends the agent when `talk` does or when `closing` is cancelled. Returns one line on why it is gone.
    async fn attend(mut self, talk: impl Future<Output = Result<()>>, closing: CancellationToken) -> String {
        // A descendant can hold the pipes open, so the end of the agent itself is watched too.
        let exited = async {
            self.child.wait().await.ok();
            tokio::time::sleep(EXIT_PATIENCE).await;
        };
        let fault = tokio::select! {
            talked = talk => talked.err(),
            () = exited => None,
            () = closing.cancelled() => None,
        };
        let patience = if closing.is_cancelled() { Duration::ZERO } else { EXIT_PATIENCE };
        let how = match (timeout(patience, self.child.wait()).await, fault) {
            (Ok(Ok(status)), _) if !status.success() => format!("ended with {status}"),
            (_, Some(fault)) => format!("failed: {fault:#}"),
            _ => "ended".to_owned(),
        };
        self.tether.cut().await;
        let words = timeout(EXIT_PATIENCE, self.last_words).await.ok().and_then(Result::ok).unwrap_or_default();
        let words = if words.is_empty() { words } else { format!("; it last said: {words}") };
        format!("{} {how}{words}", self.name)
    }
}

/// The last line of the agent's error stream.
async fn last_words(mut errors: ChildStderr) -> String {
    let (mut kept, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = errors.read(&mut buffer).await {
        kept.drain(..kept.len().saturating_sub(buffer.len()));
        kept.extend(&buffer[..count]);
    }
    let text = String::from_utf8_lossy(&kept);
    one_line(&secrets::mask(text.trim_end().lines().last().unwrap_or_default()), MAX_LAST_WORDS_BYTES)
}

/// The task that attends an agent, which tells the runtime when the agent is gone.
pub struct Attendant {
    closing: CancellationToken,
    task: tokio::sync::Mutex<Option<JoinHandle<String>>>,
}

impl Attendant {
    pub fn spawn(
        program: Program,
        talk: impl Future<Output = Result<()>> + Send + 'static,
        signals: Option<mpsc::Sender<Signal>>,
    ) -> Self {
        let closing = CancellationToken::new();
        let closed = closing.clone();
        let task = tokio::spawn(async move {
            let cause = program.attend(talk, closed.clone()).await;
            if let Some(signals) = signals {
                closed.run_until_cancelled(signals.send(Signal::Gone(cause.clone()))).await;
            }
            cause
        });
        Self { closing, task: Some(task).into() }
    }

    /// Waits for the agent's first answers. `None` from `greeting` means that it went away.
    pub async fn greet<T>(&self, greeting: impl Future<Output = Option<Result<T>>>) -> Result<T> {
        match timeout(START_PATIENCE, greeting).await {
            Ok(Some(greeted)) => greeted,
            Ok(None) => Err(anyhow!("the agent did not start: {}", self.join().await)),
            Err(_) => Err(anyhow!("the agent did not answer within {} s", START_PATIENCE.as_secs())),
        }
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.join().await;
    }

    async fn join(&self) -> String {
        let Some(task) = self.task.lock().await.take() else { return String::new() };
        task.await.unwrap_or_default()
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// The way from an agent to the runtime and to the person.
#[derive(Clone)]
pub struct Outlet {
    pub signals: mpsc::Sender<Signal>,
    pub person: Arc<dyn Person>,
}

impl Outlet {
    /// A runtime that has stopped needs no signals.
    pub async fn send(&self, signal: Signal) {
        self.signals.send(signal).await.ok();
    }

    /// Holds the goal while `asking` waits for the person. `None` when the turn is over first.
    pub async fn hold<T>(&self, why: &str, turn: &CancellationToken, asking: impl Future<Output = T>) -> Option<T> {
        let hold = uuid::Uuid::new_v4().simple().to_string();
        let started = EventKind::HoldStarted { hold: hold.clone(), why: Some(why.to_owned()), expires_in_s: None };
        self.send(Signal::Event(started)).await;
        let answer = turn.run_until_cancelled(asking).await;
        self.send(Signal::Event(EventKind::HoldEnded { hold })).await;
        answer
    }

    pub async fn permits(&self, action: &str, turn: &CancellationToken) -> Option<bool> {
        self.hold(&format!("permission: {action}"), turn, self.person.permits(action)).await
    }
}
