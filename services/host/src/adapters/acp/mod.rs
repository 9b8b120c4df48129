//! Any agent that speaks the Agent Client Protocol.

mod updates;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, Implementation, InitializeRequest, McpServer, McpServerStdio, NewSessionRequest,
    PermissionOptionKind, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    ResumeSessionRequest, SelectedPermissionOutcome, SessionId, SessionNotification,
};
use agent_client_protocol::{self as acp, Client, Lines, on_receive_notification, on_receive_request};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::{SinkExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::updates::{Updates, describe};
use super::piped::{Attendant, Messages, Outlet, Program, Requests};
use crate::{Agent, Launch, Prompt, Signal, mcp};

type Connection = ConnectionTo<acp::Agent>;

struct AcpAgent {
    connection: Connection,
    session: SessionId,
    shared: Arc<Shared>,
    attendant: Attendant,
    _tools: mcp::Socket,
}

struct Shared {
    outlet: Outlet,
    updates: Mutex<Updates>,
    /// Cancelled when the running turn is interrupted or ends.
    turn: Mutex<CancellationToken>,
}

pub async fn launch(program: &Path, args: &[String], launch: Launch) -> Result<Arc<dyn Agent>> {
    let tools = mcp::Socket::open(launch.tools)?;
    let relay = McpServerStdio::new(mcp::SERVER_NAME, std::env::current_exe()?);
    let relay = relay.args(vec!["mcp".into(), "--socket".into(), tools.path().to_string_lossy().into()]);

    let (program, requests, messages) = Program::start(program, args, &launch.directory)?;
    let outlet = Outlet { signals: launch.signals.clone(), person: launch.person };
    let shared = Arc::new(Shared { outlet, updates: Mutex::default(), turn: Mutex::default() });
    let (connected, connection) = oneshot::channel();
    let attendant =
        Attendant::spawn(program, talk(requests, messages, shared.clone(), connected), Some(launch.signals));
    let greeting = async {
        let connection = connection.await.ok()?;
        let opened = open(&connection, launch.directory, McpServer::Stdio(relay), launch.conversation.as_deref()).await;
        let is_gone = opened.is_err() && (connection.is_incoming_closed() || connection.termination().is_some());
        (!is_gone).then(|| Ok((connection, opened.context("the agent opened no session")?)))
    };
    let (connection, session) = attendant.greet(greeting).await?;
    shared.updates.lock().is_resumed = launch.conversation.as_deref() == Some(&*session.0);
    Ok(Arc::new(AcpAgent { connection, session, shared, attendant, _tools: tools }))
}

async fn talk(
    requests: Requests,
    messages: Messages,
    shared: Arc<Shared>,
    connected: oneshot::Sender<Connection>,
) -> Result<()> {
    let requests = SinkExt::<String>::sink_map_err(requests, std::io::Error::other);
    let (listener, doorman) = (shared.clone(), shared);
    let on_update = async move |notification: SessionNotification, _: Connection| {
        let signal = listener.updates.lock().read(notification.update);
        if let Some(signal) = signal {
            listener.outlet.send(signal).await;
        }
        Ok(())
    };
    let client = Client.v1().on_receive_notification(on_update, on_receive_notification!()).on_receive_request(
        async move |request: RequestPermissionRequest, responder, connection| {
            let shared = doorman.clone();
            // Apart from the handler, so that updates keep arriving while the person thinks.
            connection
                .spawn(async move { responder.respond(RequestPermissionResponse::new(shared.decide(request).await)) })
        },
        on_receive_request!(),
    );
    let until_closed = async |connection: Connection| {
        connected.send(connection.clone()).ok();
        connection.incoming_closed().await;
        Ok(())
    };
    Ok(client.connect_with(Lines::new(requests, messages.map_err(std::io::Error::other)), until_closed).await?)
}

async fn open(
    connection: &Connection,
    directory: PathBuf,
    tools: McpServer,
    earlier: Option<&str>,
) -> Result<SessionId> {
    let hello = InitializeRequest::new(ProtocolVersion::V1)
        .client_info(Implementation::new("goalpost", env!("CARGO_PKG_VERSION")));
    let agent = connection.send_request(hello).block_task().await.map_err(describe)?;
    ensure!(agent.protocol_version == ProtocolVersion::V1, "it does not speak version 1 of the protocol");
    if let Some(earlier) = earlier.filter(|_| agent.agent_capabilities.session_capabilities.resume.is_some()) {
        let resume = ResumeSessionRequest::new(earlier.to_owned(), &directory).mcp_servers(vec![tools.clone()]);
        if connection.send_request(resume).block_task().await.is_ok() {
            return Ok(earlier.to_owned().into());
        }
    }
    let new = NewSessionRequest::new(directory).mcp_servers(vec![tools]);
    Ok(connection.send_request(new).block_task().await.map_err(describe)?.session_id)
}

impl Shared {
    /// Never picks "allow always": the person was asked about this one action.
    async fn decide(&self, request: RequestPermissionRequest) -> RequestPermissionOutcome {
        use PermissionOptionKind::{AllowOnce, RejectOnce};
        let action = self.updates.lock().action(request.tool_call);
        let turn = self.turn.lock().clone();
        let wanted =
            self.outlet.permits(&action, &turn).await.map(|permitted| if permitted { AllowOnce } else { RejectOnce });
        match request.options.into_iter().find(|option| Some(option.kind) == wanted) {
            Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id)),
            None => RequestPermissionOutcome::Cancelled,
        }
    }
}

#[async_trait]
impl Agent for AcpAgent {
    async fn prompt(&self, prompt: &Prompt) -> Result<()> {
        let (shared, turn) = (self.shared.clone(), CancellationToken::new());
        shared.updates.lock().begin_turn(&prompt.id);
        *shared.turn.lock() = turn.clone();
        let request = PromptRequest::new(self.session.clone(), vec![prompt.text.clone().into()]);
        let on_answer = async move |answer: acp::Result<_>| {
            turn.cancel();
            // An agent that is gone has its own signal, with the cause.
            if !answer.as_ref().is_err_and(acp::is_incoming_transport_closed) {
                let (usage, outcome) = updates::ending(answer);
                shared.outlet.send(Signal::Spent(usage)).await;
                shared.outlet.send(Signal::TurnEnded(outcome)).await;
            }
            Ok(())
        };
        self.connection.send_request(request).on_receiving_result(on_answer).map_err(describe)
    }

    async fn interrupt(&self) -> Result<()> {
        self.connection.send_notification(CancelNotification::new(self.session.clone())).map_err(describe)?;
        self.shared.turn.lock().cancel();
        Ok(())
    }

    async fn closing_words(&self) -> Result<String> {
        Ok(self.shared.updates.lock().last_message.clone())
    }

    fn conversation(&self) -> Option<String> {
        Some(self.session.to_string())
    }

    async fn close(&self) {
        self.attendant.close().await;
    }
}
