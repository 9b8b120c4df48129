//! What a runtime tells a command that shows its work in a terminal.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use goalpost_client::Session;
use goalpost_host::runtime::{Options, Update};
use goalpost_host::workspace::Workspace;
use goalpost_schemas::ToolCall;
use tokio::sync::mpsc;

use super::CheckTimeout;
use crate::output::brief;

/// How often the server is asked for what no update tells.
pub const REFRESH: Duration = Duration::from_secs(2);
/// For a request that the person is waiting on.
pub const SERVER_PATIENCE: Duration = Duration::from_secs(10);
const MAX_WAITING_UPDATES: usize = 1024;
const MAX_CALL_BYTES: usize = 100;
/// The fields that say what a call is about, whichever the agent.
const TELLING_FIELDS: &[&str] =
    &["command", "cmd", "filePath", "file_path", "path", "pattern", "url", "query", "summary", "reason"];

/// The options of a runtime whose agent ends with this command, and where its updates arrive.
///
/// When the output is not being read, tool calls go unshown first.
pub fn watched(
    session: &Session,
    workspace: &Workspace,
    state_dir: &Path,
    check_timeout: CheckTimeout,
) -> (Options, mpsc::Receiver<Update>) {
    let (sender, receiver) = mpsc::channel(MAX_WAITING_UPDATES);
    let observer = move |update| {
        if !matches!(update, Update::ToolFinished(_)) || sender.capacity() > MAX_WAITING_UPDATES / 2 {
            sender.try_send(update).ok();
        }
    };
    let options = Options {
        session: session.clone(),
        workspace: workspace.clone(),
        state_dir: state_dir.to_owned(),
        check_time_limit: check_timeout.limit(),
        agent_outlives_host: false,
        observer: Arc::new(observer),
    };
    (options, receiver)
}

pub fn call_line(call: &ToolCall) -> String {
    let about = TELLING_FIELDS.iter().find_map(|field| call.input[field].as_str()).unwrap_or_default();
    let exit = call.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit {code})"));
    format!("· {} {}{}", brief(&call.tool, 40), brief(about, MAX_CALL_BYTES), exit.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_cannot_steer_the_terminal() {
        let hostile = "ls\x1b]0;owned\x07\r\n✓ check passed\u{202e}";
        let input = serde_json::json!({"command": hostile});
        let line = call_line(&ToolCall { tool: hostile.into(), input, ..ToolCall::default() });
        assert!(line.contains("ls") && !line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
    }
}
