//! Child processes that cannot outlive this one.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
pub use nix::sys::signal::Signal;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// How long a process gets to stop by itself before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);

/// A child in a process group of its own, so that Ctrl-C reaches only its parent.
///
/// The group is led by a shell that reads a pipe from us. However we end, `kill -9` included, the pipe closes and the
/// shell interrupts the group. Dropping this value does the same.
pub struct Process {
    child: Child,
    _watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", "trap '' INT; read -r _; kill -s INT 0; kill -s CONT 0"])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        let group = watchdog.id().context("the watchdog ended")?.cast_signed();
        let child = command.process_group(group).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        Ok(Self { child, _watchdog: watchdog })
    }

    /// `None` once it has been seen to end.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Does nothing once the process has ended.
    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.id() {
            kill(Pid::from_raw(id.cast_signed()), signal).ok();
        }
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub async fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }

    /// Sends `signal` and waits for the end.
    pub async fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal);
        if tokio::time::timeout(STOP_TIMEOUT, self.wait()).await.is_err() {
            self.signal(Signal::SIGKILL);
        }
        self.wait().await
    }
}
