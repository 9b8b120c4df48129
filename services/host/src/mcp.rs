//! The agent's tools over the Model Context Protocol.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use goalpost_schemas::Tools;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{PrivateSocket, Toolbox};

pub const SERVER_NAME: &str = "goalpost";
/// An agent opens one. More wait until another closes.
const MAX_CONNECTIONS: usize = 16;

/// Carries out a call. Both the answer and a refusal are text for the model.
#[async_trait::async_trait]
pub trait Caller: Send + Sync {
    async fn call(&self, name: &str, input: &Value) -> Result<String, String>;
}

#[async_trait::async_trait]
impl Caller for Toolbox {
    async fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        Toolbox::call(self, name, input).await
    }
}

struct Server(Arc<dyn Caller>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions("Use these tools only while you work on a goal that goalpost gave you.")
    }

    /// All of them, goal or no goal: agents read the list once, before any goal is set.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: goalpost_schemas::Tool| {
            Tool::new(tool.name, tool.description, tool.input_schema.as_object().cloned().unwrap_or_default())
        };
        Ok(ListToolsResult::with_all_items(Tools::all().tools.into_iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match self.0.call(&request.name, &request.arguments.unwrap_or_default().into()).await {
            Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer)]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal)]),
        };
        Ok(result.into())
    }
}

/// Serves one client until it hangs up.
pub async fn serve(
    caller: Arc<dyn Caller>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    let service = Server(caller).serve((input, output)).await.context("the MCP client did not initialize")?;
    service.waiting().await?;
    Ok(())
}

/// Serves the tools on a private socket, so that an agent reaches them with no token at all.
pub(crate) struct Socket {
    path: PathBuf,
    _server: AbortOnDropHandle<()>,
}

impl Socket {
    pub fn open(tools: Toolbox) -> Result<Self> {
        let socket = PrivateSocket::bind()?;
        let path = socket.path.clone();
        let server = tokio::spawn(async move {
            let mut clients = JoinSet::new();
            while let Ok((stream, _)) = socket.accept().await {
                let (input, output) = stream.into_split();
                clients.spawn(serve(Arc::new(tools.clone()), input, output));
                if clients.len() >= MAX_CONNECTIONS {
                    clients.join_next().await;
                }
            }
        });
        Ok(Self { path, _server: AbortOnDropHandle::new(server) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Joins this process's input and output to a running host's socket.
pub async fn relay(socket: &Path) -> Result<()> {
    let stream =
        UnixStream::connect(socket).await.with_context(|| format!("no host listens on {}", socket.display()))?;
    let (mut answers, mut requests) = stream.into_split();
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    tokio::select! {
        sent = tokio::io::copy(&mut input, &mut requests) => sent?,
        received = tokio::io::copy(&mut answers, &mut output) => received?,
    };
    Ok(())
}
