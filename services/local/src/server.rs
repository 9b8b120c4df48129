//! What running Postgres and running NATS have in common.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use crate::files::{self, POLL_INTERVAL};
use crate::process::{Process, Signal};

/// Below the ports that systems hand to outgoing connections, so a server's port stays free while it restarts.
const PORTS: Range<u16> = 20_000..32_000;
const PORT_ATTEMPTS: usize = 1000;
/// Long enough for Postgres to recover from a crash.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// A loopback port that nothing listens on now.
pub fn free_port() -> Result<u16> {
    Ok(take_port()?.local_addr()?.port())
}

fn take_port() -> Result<TcpListener> {
    let bind = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, rand::random_range(PORTS))).ok();
    (0..PORT_ATTEMPTS).find_map(bind).context("no loopback port is free")
}

/// How one kind of server is run.
pub trait Kind {
    const NAME: &str;
    /// What its log says once it accepts connections.
    const READY: &str;

    fn url(port: u16, password: &str) -> String;

    /// Sets up `folder` if it is new, and gives the command that runs the server.
    fn prepare(
        folder: &Path,
        port: u16,
        password: &str,
        options: &[String],
    ) -> impl Future<Output = Result<Command>> + Send;
}

/// A server on loopback with a generated password. It keeps its port and its password when it is started again, and
/// it stops when it is dropped or this process ends.
pub struct Server<K> {
    /// Applied at the next start: `name=value` settings for Postgres, configuration lines for NATS.
    pub options: Vec<String>,
    folder: PathBuf,
    port: u16,
    /// Keeps others off the port until the first start, whose set-up can take seconds.
    reservation: Option<TcpListener>,
    password: String,
    process: Option<Process>,
    kind: std::marker::PhantomData<K>,
}

impl<K: Kind> Server<K> {
    /// A server that keeps its files in `folder`. It does not run yet.
    pub fn new(folder: &Path) -> Result<Self> {
        files::create_folder(folder)?;
        let reservation = take_port()?;
        Ok(Self {
            options: Vec::new(),
            folder: std::path::absolute(folder)?,
            port: reservation.local_addr()?.port(),
            reservation: Some(reservation),
            password: files::secret(&folder.join("password"))?,
            process: None,
            kind: std::marker::PhantomData,
        })
    }

    /// It holds the password: keep it out of logs and command lines.
    pub fn url(&self) -> String {
        K::url(self.port, &self.password)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    /// Returns once it accepts connections.
    pub async fn start(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "{} already runs", K::NAME);
        let mut command = K::prepare(&self.folder, self.port, &self.password, &self.options).await?;
        let log_path = self.folder.join("server.log");
        // There is none to keep on the first start.
        fs::rename(&log_path, self.folder.join("previous.log")).ok();
        let log = files::open(&log_path)?;
        self.reservation = None;
        let process = self.process.insert(Process::spawn(command.stdout(log.try_clone()?).stderr(log))?);
        let start = Instant::now();
        loop {
            let ended = process.exit_status()?.is_some();
            let log = files::read(&log_path)?.unwrap_or_default();
            if !ended && log.contains(K::READY) {
                return Ok(());
            }
            if ended || start.elapsed() > START_TIMEOUT {
                self.process = None;
                bail!("{} did not start: {} (see {})", K::NAME, complaint(&log), log_path.display());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// A clean stop.
    pub async fn stop(&mut self) -> Result<()> {
        self.end(Signal::SIGINT).await
    }

    /// A crash.
    pub async fn kill(&mut self) -> Result<()> {
        self.end(Signal::SIGKILL).await
    }

    async fn end(&mut self, signal: Signal) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.end(signal).await?;
        }
        Ok(())
    }

    /// Starts the server again whenever it ends. Returns only when that fails.
    pub async fn keep_running(&mut self) -> Result<std::convert::Infallible> {
        loop {
            if let Some(process) = &mut self.process {
                let status = process.wait().await?;
                tracing::warn!(%status, "{} ended; starting it again", K::NAME);
                self.process = None;
                tokio::time::sleep(RESTART_PAUSE).await;
            }
            self.start().await?;
        }
    }
}

/// A command that inherits no keys or tokens.
pub(crate) fn bare_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let kept = |(name, _): &(std::ffi::OsString, _)| name == "PATH" || name == "LD_LIBRARY_PATH";
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(kept)).env("LC_ALL", "C").current_dir("/");
    command
}

/// The part of a server's output that says why it failed.
pub(crate) fn complaint(output: &str) -> String {
    let says_why = |line: &&str| {
        ["FATAL", "PANIC", "DETAIL", "could not", "error", "[FTL]"].iter().any(|word| line.contains(word))
    };
    let lines: Vec<_> = output.lines().filter(says_why).take(3).collect();
    if lines.is_empty() { output.lines().last().unwrap_or("it said nothing").to_owned() } else { lines.join(" ") }
}
