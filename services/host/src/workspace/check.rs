//! Runs a user's shell command under a time limit, keeping the start and the end of its output.

use std::collections::VecDeque;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use goalpost_schemas::CheckResult;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::timeout;

use crate::process;
use crate::secrets::mask;

pub const CHECK_TIME_LIMIT: Duration = Duration::from_secs(300);
const MAX_HEAD_BYTES: usize = 16 * 1024;
const MAX_TAIL_BYTES: usize = 32 * 1024;
/// How long to wait for the end of the output, which a process that left the group can hold open for ever.
const DRAIN_LIMIT: Duration = Duration::from_millis(500);
/// A cut word up to this long is dropped, since half a secret has no known shape.
const MAX_CUT_WORD_BYTES: usize = 2048;

pub(super) async fn run_all(root: &Path, commands: &[String], limit: Duration) -> Vec<CheckResult> {
    let mut results = Vec::new();
    for command in commands {
        results.push(run_shell(root, command, limit).await);
    }
    results
}

/// Runs `sh -c command` in `root` with no input. Its whole process group is killed when the shell ends, when `limit`
/// passes, or when the future is dropped. The output is masked.
pub async fn run_shell(root: &Path, command: &str, limit: Duration) -> CheckResult {
    let mut output = Output::default();
    let ended = run(root, command, limit, &mut output).await;
    let exit_code = ended.as_ref().ok().and_then(|status| status.as_ref()?.code()).map(i64::from);
    let note = match ended {
        Ok(Some(_)) if exit_code.is_some() => String::new(),
        Ok(Some(status)) => format!("\n[ended by {status}]\n"),
        Ok(None) => format!("\n[timed out: killed after {}]\n", humantime::format_duration(limit)),
        Err(error) => format!("[cannot run it in {}: {error:#}]\n", root.display()),
    };
    CheckResult { command: command.to_owned(), exit_code, output: mask(&output.into_text()).into_owned() + &note }
}

/// `None` when the limit passed.
async fn run(root: &Path, command: &str, limit: Duration, output: &mut Output) -> Result<Option<ExitStatus>> {
    // One pipe for both streams keeps them in order.
    let (writer, mut reader) = pipe::pipe()?;
    let writer = writer.into_blocking_fd()?;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(command).current_dir(root).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (mut child, tether) = process::spawn(&mut shell)?;
    // It holds the pipe's other end.
    drop(shell);
    let group = Pid::from_raw(child.id().context("the shell has no id")?.cast_signed());
    let read_on = async {
        output.read(&mut reader).await;
        std::future::pending().await
    };
    let status = tokio::select! {
        status = timeout(limit, child.wait()) => status.ok().transpose()?,
        never = read_on => never,
    };
    if status.is_none() {
        tether.cut().await;
    }
    // The tether does this too, but later: no background child may go on writing while the diff is taken.
    killpg(group, Signal::SIGKILL).ok();
    timeout(DRAIN_LIMIT, output.read(&mut reader)).await.ok();
    Ok(status)
}

#[derive(Default)]
struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Output {
    async fn read(&mut self, pipe: &mut pipe::Receiver) {
        let mut buffer = vec![0; MAX_TAIL_BYTES];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let (head, tail) = buffer[..count].split_at(count.min(MAX_HEAD_BYTES - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            let excess = self.tail.len().saturating_sub(MAX_TAIL_BYTES);
            self.tail.drain(..excess);
            self.left_out += excess;
        }
    }

    fn into_text(mut self) -> String {
        if self.left_out > 0 {
            let cut_word = |bytes: &mut dyn Iterator<Item = &u8>| {
                bytes.take(MAX_CUT_WORD_BYTES).position(u8::is_ascii_whitespace).unwrap_or(0)
            };
            let (end, start) = (cut_word(&mut self.head.iter().rev()), cut_word(&mut self.tail.iter()));
            self.head.truncate(self.head.len() - end);
            self.tail.drain(..start);
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out + end + start).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
