//! Which goalpost a client command talks to: the one at `GOALPOST_URL`, or else the local stack.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use goalpost_client::Client;
use goalpost_local::{DataDir, Running, Use};

use crate::exit;
use crate::settings::{ADMIN_TOKEN, TOKEN, variable};

/// The tenant that the local stack makes for its user.
pub const LOCAL_TENANT: &str = "local";

const START_CHECK_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct DataDirFlag {
    /// Where the local stack keeps its data [default: $XDG_DATA_HOME/goalpost, or ~/.local/share/goalpost]
    #[arg(long, env = "GOALPOST_DATA_DIR", global = true, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

impl DataDirFlag {
    pub fn resolve(&self) -> Result<DataDir> {
        DataDir::new(self.data_dir.as_deref()).map_err(exit::usage)
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Target {
    /// The goalpost to talk to, with the token in GOALPOST_TOKEN [default: the local stack]
    #[arg(id = "url", long, env = "GOALPOST_URL", global = true, value_name = "URL", hide_env_values = true)]
    pub url: Option<String>,
    #[command(flatten)]
    pub data_dir: DataDirFlag,
}

/// When to start the local stack, if it is not running.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Always,
    /// A command that only looks creates no database to find it empty.
    IfUsedBefore,
}

/// A local stack that was started for a command runs until the last `Connection` to it, in any process, is dropped.
pub struct Connection {
    pub client: Client,
    pub local: Option<Local>,
}

pub struct Local {
    pub data_dir: DataDir,
    pub running: Running,
    using: Option<Use>,
}

impl Target {
    /// As an owner of the local tenant, or with `GOALPOST_TOKEN`.
    pub async fn connect(&self, start: Start) -> Result<Connection> {
        self.connect_with(start, &[TOKEN], |running| &running.owner_token).await
    }

    /// As the local stack's admin, or with `GOALPOST_ADMIN_TOKEN`, or failing that with `GOALPOST_TOKEN`.
    pub async fn connect_as_admin(&self, start: Start) -> Result<Connection> {
        self.connect_with(start, &[ADMIN_TOKEN, TOKEN], |running| &running.admin_token).await
    }

    async fn connect_with(&self, start: Start, names: &[&str], local: fn(&Running) -> &String) -> Result<Connection> {
        let (url, token, local) = match &self.url {
            Some(url) => {
                let missing = || exit::usage(format!("GOALPOST_URL is set, so {} must be too", names.join(" or ")));
                (url.clone(), names.iter().find_map(|name| variable(name)).ok_or_else(missing)?, None)
            }
            None => {
                let stack = Local::join(self.data_dir.resolve()?, start).await?;
                (stack.running.url.clone(), local(&stack.running).clone(), Some(stack))
            }
        };
        Ok(Connection { client: Client::new(&url, &token).map_err(exit::usage)?, local })
    }
}

impl Connection {
    /// Nobody would start a stack again that ran only for its users, so waiting for it would be in vain.
    pub fn ensure_stack_runs(&self) -> Result<()> {
        let Some(local) = self.local.as_ref().filter(|local| local.running.until_unused) else { return Ok(()) };
        match local.data_dir.running()? {
            Some(running) if running.pid == local.running.pid => Ok(()),
            _ => Err(anyhow!("the local stack has stopped; see {}/stack.log", local.data_dir.path().display())),
        }
    }
}

impl Local {
    async fn join(data_dir: DataDir, start: Start) -> Result<Self> {
        if start == Start::IfUsedBefore && !data_dir.has_data() {
            return Err(exit::usage(format!(
                "no goalpost has run in {} yet; start with `goalpost run` or `goalpost up`, or set GOALPOST_URL",
                data_dir.path().display()
            )));
        }
        let using = data_dir.join().await?;
        let running = match data_dir.running()? {
            Some(running) => running,
            None => start_in_background(&data_dir).await?,
        };
        Ok(Self { data_dir, running, using: Some(using) })
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.using.take().map(|using| using.leave(&self.data_dir)) {
            tracing::warn!("cannot tell whether the local stack has stopped: {error:#}");
        }
    }
}

/// The stack is a process of its own, outside our process group, because other commands may outlast this one.
async fn start_in_background(data_dir: &DataDir) -> Result<Running> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["up", "--until-unused", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir.path());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(data_dir.new_log()?).process_group(0);
    let mut stack = command.spawn().context("cannot start the local stack")?;
    let running = wait_until_ready(data_dir, &mut stack).await?;
    if running.pid != stack.id() {
        // Another command's stack got the folder first, and ours is still waiting for it.
        stack.kill()?;
    }
    std::thread::spawn(move || stack.wait());
    Ok(running)
}

async fn wait_until_ready(data_dir: &DataDir, stack: &mut Child) -> Result<Running> {
    loop {
        if let Some(running) = data_dir.running()? {
            return Ok(running);
        }
        if let Some(status) = stack.try_wait()? {
            let line = data_dir.last_log_line()?.unwrap_or_else(|| format!("the local stack ended with {status}"));
            let cause = line.trim_start_matches("goalpost: ");
            let is_usage = status.code() == Some(exit::USAGE.into());
            return Err(if is_usage { exit::usage(cause) } else { anyhow!("{cause}") });
        }
        tokio::time::sleep(START_CHECK_INTERVAL).await;
    }
}
