//! Child processes that cannot outlive this one.

use std::io::{PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use crate::secrets;

const GRACE: Duration = Duration::from_secs(3);

/// Reads a group's id, waits for its input to close, which even `kill -9` of this process does, then ends the group.
///
/// Agents start their shells in groups of their own, so the groups of all descendants are ended too.
const WATCHDOG: &str = r#"
read -r root || exit 0
read -r _
groups=$(ps -A -o pid= -o ppid= -o pgid= | awk -v root="$root" '
  { parent[$1] = $2; group[$1] = $3 }
  END { for (pid in parent) for (up = pid; up > 1; up = parent[up]) if (group[up] == root) { print -group[pid]; break } }')
signal() { hit=1; for group in "-$root" $groups; do kill -s "$1" -- "$group" && hit=0; done; return $hit; }
signal TERM
for _ in 1 2 3 4 5 6 7 8 9 10; do signal 0 || exit 0; sleep 0.1; done
signal KILL
"#;

/// Ends a child and its descendants when it is dropped, or when this process dies.
pub struct Tether {
    watchdog: Child,
    line: PipeWriter,
}

/// Starts `command` without goalpost's variables, in a process group that the terminal's Ctrl-C does not reach.
pub fn spawn(command: &mut Command) -> Result<(Child, Tether)> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // It starts first, or a crash while it starts would leave the child running.
    let (input, mut line) = std::io::pipe()?;
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG, "goalpost-watchdog"]);
    watchdog.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    let watchdog = apart(&mut watchdog).spawn().context("cannot start /bin/sh")?;
    let child = apart(command).spawn().with_context(|| format!("cannot start {program}"))?;
    let group = child.id().context("the child has already ended")?;
    line.write_all(format!("{group}\n").as_bytes())?;
    Ok((child, Tether { watchdog, line }))
}

fn apart(command: &mut Command) -> &mut Command {
    secrets::own_variables().fold(command, Command::env_remove).process_group(0)
}

impl Tether {
    /// Like dropping it, but returns once the processes are gone.
    pub async fn cut(mut self) {
        drop(self.line);
        tokio::time::timeout(GRACE, self.watchdog.wait()).await.ok();
    }
}
