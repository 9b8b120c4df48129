//! What the plugin calls, on a Unix socket that only this user can reach.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path as Route, State};
use axum::http::StatusCode;
use axum::routing::post;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use crate::Toolbox;

/// The sessions that a plugin may ask about, by opencode's ids.
#[async_trait]
pub trait Sessions: Send + Sync + 'static {
    /// `None` unless that very session has a goal.
    fn tools(&self, session: &str) -> Option<Toolbox>;

    /// A message is about to be stored in the session.
    async fn wake(self: Arc<Self>, _session: &str) -> Result<()> {
        Ok(())
    }

    /// Carries out `/goal`, and answers with text for the person.
    async fn command(self: Arc<Self>, _session: &str, _arguments: &str) -> Result<String> {
        bail!("/goal is not available here")
    }

    /// The same for `/loop`.
    async fn loop_command(self: Arc<Self>, _session: &str, _arguments: &str) -> Result<String> {
        bail!("/loop is not available here")
    }
}

type Reply = Result<String, (StatusCode, String)>;

/// Serves until it is dropped.
pub struct Bridge {
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Bridge {
    pub async fn listen(socket: &Path, sessions: Arc<dyn Sessions>) -> Result<Self> {
        let listener = bind(socket).await.with_context(|| format!("cannot listen on {}", socket.display()))?;
        let router = Router::new()
            .route("/{session}/has-goal", post(has_goal))
            .route("/{session}/wake", post(wake))
            .route("/{session}/command", post(command))
            .route("/{session}/loop", post(loop_command))
            .route("/{session}/tools/{name}", post(call_tool))
            .with_state(sessions);
        Ok(Self { _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())) })
    }
}

async fn bind(socket: &Path) -> Result<UnixListener> {
    if socket.symlink_metadata().is_ok_and(|left| left.file_type().is_socket()) {
        ensure!(UnixStream::connect(socket).await.is_err(), "another process does");
        std::fs::remove_file(socket)?;
    }
    let listener = UnixListener::bind(socket)?;
    // The group is let in so that a fleet can run opencode as another user.
    std::fs::set_permissions(socket, PermissionsExt::from_mode(0o660))?;
    Ok(listener)
}

async fn has_goal(State(sessions): State<Arc<dyn Sessions>>, Route(session): Route<String>) -> String {
    sessions.tools(&session).is_some().to_string()
}

async fn wake(State(sessions): State<Arc<dyn Sessions>>, Route(session): Route<String>) -> Reply {
    sessions.wake(&session).await.map(|()| String::new()).map_err(refusal)
}

async fn command(State(sessions): State<Arc<dyn Sessions>>, Route(session): Route<String>, arguments: String) -> Reply {
    sessions.command(&session, &arguments).await.map_err(refusal)
}

async fn loop_command(
    State(sessions): State<Arc<dyn Sessions>>,
    Route(session): Route<String>,
    words: String,
) -> Reply {
    sessions.loop_command(&session, &words).await.map_err(refusal)
}

async fn call_tool(
    State(sessions): State<Arc<dyn Sessions>>,
    Route((session, name)): Route<(String, String)>,
    input: Bytes,
) -> Reply {
    let tools = sessions.tools(&session).ok_or_else(|| refusal("this session has no goal"))?;
    tools.call(&name, &goalpost_schemas::json::parse(&input).map_err(refusal)?).await.map_err(refusal)
}

fn refusal(cause: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::UNPROCESSABLE_ENTITY, format!("{cause:#}"))
}
