//! An opencode server of our own, for one conversation.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use goalpost_schemas::LoopKind;
use goalpost_schemas::text::one_line;
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use super::api::Address;
use super::bridge::{Bridge, Sessions};
use super::conversation::Conversation;
use super::events::Server;
use super::plugin;
use crate::process::{self, Tether};
use crate::socket::socket_folder;
use crate::{Agent, Launch, Model, Prompt, Signal, Toolbox};

const START_PATIENCE: Duration = Duration::from_secs(120);
const PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";
const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// With any plugin opencode first installs a package, and with no network npm's retries take over a minute.
const NPM_RETRIES: &str = "npm_config_fetch_retries";

struct Private {
    conversation: Arc<Conversation>,
    /// The watch comes first, so that it is gone before the process is ended on purpose.
    process: Mutex<Option<(AbortOnDropHandle<()>, Tether)>>,
    _bridge: Bridge,
    _folder: TempDir,
}

/// Starts `program serve` with the user's own settings, on loopback and behind a password.
pub async fn launch(program: &Path, launch: Launch) -> Result<Arc<dyn Agent>> {
    let folder = socket_folder()?;
    let sessions = Arc::new(OnlySession { tools: launch.tools, conversation: OnceLock::new() });
    let bridge = Bridge::listen(&folder.path().join("host.sock"), sessions.clone()).await?;

    let log = launch.state_dir.join("opencode.log");
    let password = uuid::Uuid::new_v4().simple().to_string();
    let mut command = serve_command(program, folder.path(), &password)?;
    command.current_dir(&launch.directory).stderr(File::create(&log).context("cannot create opencode's log")?);
    let (mut child, tether) = process::spawn(&mut command)?;
    let url = tokio::time::timeout(START_PATIENCE, address_of(&mut child)).await.ok().flatten();
    let url = url.ok_or_else(|| anyhow!("opencode did not start: {}", last_words(&log)))?;
    let server = Server::connect(Address::Url { url, user: "opencode".into(), password: Some(password) }).await?;

    let api = server.api.in_directory(launch.directory.to_str().context("the directory's name is not UTF-8")?);
    let earlier = match &launch.conversation {
        Some(id) => api.session(id).await?,
        None => None,
    };
    let session = match earlier {
        Some(session) => session,
        // With no title, opencode would spend a model call on one.
        None => api.create_session(&json!({"title": "goalpost run"})).await?,
    };
    let conversation = Arc::new(Conversation::of(&server, session, Some(launch.person), false).await?);
    sessions.conversation.get_or_init(|| Arc::downgrade(&conversation));
    conversation.watch(launch.signals.clone()).await?;

    let watch = AbortOnDropHandle::new(tokio::spawn(async move {
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        launch.signals.send(Signal::Gone(format!("opencode ended ({status}); see {}", log.display()))).await.ok();
    }));
    Ok(Arc::new(Private { conversation, process: Mutex::new(Some((watch, tether))), _bridge: bridge, _folder: folder }))
}

fn serve_command(program: &Path, folder: &Path, password: &str) -> Result<Command> {
    let mut command = Command::new(program);
    command.args(["serve", "--hostname", "127.0.0.1", "--port", "0"]).stdin(Stdio::null()).stdout(Stdio::piped());
    command.env(PASSWORD, password).env("OPENCODE_SERVER_USERNAME", "opencode").env("OPENCODE_GOALPOST_RUN", "1");
    let mut hidden = vec![PASSWORD];
    if std::env::var_os(NPM_RETRIES).is_none() {
        command.env(NPM_RETRIES, "0");
        hidden.push(NPM_RETRIES);
    }
    let plugin = folder.join("goalpost.ts");
    std::fs::write(
        &plugin,
        plugin::source(json!({"socket": folder.join("host.sock").to_string_lossy(), "hidden": hidden})),
    )?;
    command.env(INLINE_CONFIG, with_plugin(&std::env::var(INLINE_CONFIG).unwrap_or_default(), &plugin)?);
    Ok(command)
}

/// The user's inline settings, with one more plugin.
fn with_plugin(config: &str, plugin: &Path) -> Result<String> {
    let unusable = || format!("{INLINE_CONFIG} is not a JSON object of opencode's settings");
    let config: Option<serde_json::Map<String, Value>> =
        jsonc_parser::parse_to_serde_value(config, &Default::default()).ok().with_context(unusable)?;
    let mut config = config.unwrap_or_default();
    let url = Url::from_file_path(plugin).ok().context("the temporary directory's path is not absolute")?;
    config.entry("plugin").or_insert(json!([])).as_array_mut().with_context(unusable)?.push(url.as_str().into());
    Ok(Value::Object(config).to_string())
}

/// Reads where the server says that it listens, and discards what it prints later.
async fn address_of(child: &mut Child) -> Option<String> {
    let mut lines = BufReader::new(child.stdout.take()?).lines();
    loop {
        if let Some((_, url)) = lines.next_line().await.ok()??.split_once("listening on ") {
            let url = url.trim().to_owned();
            tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
            return Some(url);
        }
    }
}

fn last_words(log: &Path) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let words = one_line(&crate::secrets::mask(&text), 400);
    if words.is_empty() { "it printed nothing".into() } else { format!("{words} (see {})", log.display()) }
}

struct OnlySession {
    tools: Toolbox,
    conversation: OnceLock<Weak<Conversation>>,
}

impl Sessions for OnlySession {
    fn tools(&self, session: &str) -> Option<Toolbox> {
        let conversation = self.conversation.get()?.upgrade()?;
        (conversation.shared.id == session && conversation.offers_tools()).then(|| self.tools.clone())
    }
}

#[async_trait]
impl Agent for Private {
    async fn prompt(&self, prompt: &Prompt) -> Result<()> {
        self.conversation.prompt(prompt).await
    }

    async fn interrupt(&self) -> Result<()> {
        self.conversation.interrupt().await
    }

    fn loop_kinds(&self) -> &'static [LoopKind] {
        self.conversation.loop_kinds()
    }

    async fn command(&self, prompt: &Prompt) -> Result<bool> {
        self.conversation.command(prompt).await
    }

    async fn compact(&self) -> Result<bool> {
        self.conversation.compact().await
    }

    async fn closing_words(&self) -> Result<String> {
        self.conversation.closing_words().await
    }

    async fn offer_tools(&self, offered: bool) {
        self.conversation.offer_tools(offered).await;
    }

    fn conversation(&self) -> Option<String> {
        self.conversation.conversation()
    }

    fn model(&self) -> Option<Arc<dyn Model>> {
        self.conversation.model()
    }

    async fn close(&self) {
        let Some((watch, tether)) = self.process.lock().take() else { return };
        drop(watch);
        tether.cut().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_joins_the_users_inline_settings() {
        let merged = |config| with_plugin(config, Path::new("/tmp/a b.ts"));
        assert_eq!(merged("").unwrap(), r#"{"plugin":["file:///tmp/a%20b.ts"]}"#);
        let own = merged("{/* mine */ \"model\": \"a/b\", \"plugin\": [\"x\"],}").unwrap();
        assert_eq!(own, r#"{"model":"a/b","plugin":["x","file:///tmp/a%20b.ts"]}"#);
        assert!(merged("[1]").unwrap_err().to_string().contains(INLINE_CONFIG));
    }
}
