//! The words that describe a loop, shared by `goalpost loop` and `/loop`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use goalpost_host::runtime::loop_prompt;
use goalpost_schemas::{LoopKind, LoopLimitChanges, LoopOptions, LoopRun, NewLoop};

use crate::exit::usage;
use crate::goal_flags::{Branch, Limit, count, limit, refuse_destructive, seconds};

#[derive(clap::Subcommand)]
pub enum Make {
    /// Send a prompt again and again, the first time at once
    Prompt(Wording),
    /// Send a question again and again, the first time after the interval
    Ask(Wording),
    /// Run one of the agent's slash commands again and again
    Command(Wording),
    /// Run a shell command on the host again and again, with no model call
    Shell(Wording),
    /// Compact the session again and again
    Compact(Wording),
}

#[derive(clap::Args)]
pub struct Wording {
    /// From the start of one run to the next, such as 10m. 0s means whenever the session is idle
    #[arg(value_parser = interval, allow_hyphen_values = true)]
    interval: u64,
    /// The prompt, question, slash command or shell command
    text: Vec<String>,
    #[command(flatten)]
    flags: LoopFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Loop")]
pub struct LoopFlags {
    /// Its name, in place of any loop with the same [default: its kind]
    #[arg(long)]
    name: Option<String>,
    /// A shell command before each run. If it fails, so does the run
    #[arg(long, value_name = "COMMAND")]
    preflight: Option<String>,
    /// A shell command after each run. If it fails, so does the run, and the next prompt says why
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// A shell command at the end of each run
    #[arg(long, value_name = "COMMAND")]
    postrun: Option<String>,
    /// A shell command for when the loop ends or needs you
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// Read the prompt from this file, again for each run
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// A file to quote in the prompt, read again for each run; repeat for more
    #[arg(long = "include-file", value_name = "FILE")]
    include_files: Vec<PathBuf>,
    /// The file in which the agent is asked to keep its progress
    #[arg(long, value_name = "FILE")]
    progress_file: Option<PathBuf>,
    /// End the loop when this file exists
    #[arg(long, value_name = "FILE")]
    stop_file: Option<PathBuf>,
    /// End the loop when a run's last message, its output or the progress file gains this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    until: Option<String>,
    /// Also run when this file or folder changes; with 0s, only then. Repeat for more
    #[arg(long, value_name = "PATH")]
    watch: Vec<PathBuf>,
    #[command(flatten)]
    pub branch: Branch,
    /// Accept a command that looks destructive
    #[arg(long, visible_alias = "force")]
    allow_destructive: bool,
    /// Print what the first run would send or run, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    limits: LoopLimitFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (`none` lifts one)")]
pub struct LoopLimitFlags {
    /// Runs in all [default: 100, and none for a shell loop with an interval]
    #[arg(long, value_name = "N", value_parser = limit(count))]
    max_runs: Option<Limit<u64>>,
    /// Time spent active, such as 90m or 3h
    #[arg(long, value_name = "DURATION", value_parser = limit(seconds))]
    max_runtime: Option<Limit<u64>>,
    /// Failed runs in a row
    #[arg(long, value_name = "N", value_parser = limit(count))]
    max_failures: Option<Limit<u64>>,
    /// Tokens in all, such as 500k or 2m
    #[arg(long, value_name = "N", value_parser = limit(count))]
    max_tokens: Option<Limit<u64>>,
    /// Time that one run may take [default: 2h]
    #[arg(long, value_name = "DURATION", value_parser = limit(seconds))]
    timeout: Option<Limit<u64>>,
}

impl Make {
    fn parts(&self) -> (LoopKind, &Wording) {
        match self {
            Self::Prompt(wording) => (LoopKind::Prompt, wording),
            Self::Ask(wording) => (LoopKind::Ask, wording),
            Self::Command(wording) => (LoopKind::Command, wording),
            Self::Shell(wording) => (LoopKind::Shell, wording),
            Self::Compact(wording) => (LoopKind::Compact, wording),
        }
    }

    pub fn flags(&self) -> &LoopFlags {
        &self.parts().1.flags
    }

    /// With paths named from `root`. No file is read.
    pub fn new_loop(&self, root: &Path) -> Result<NewLoop> {
        let (kind, Wording { interval, text, flags }) = self.parts();
        match (kind, text.len()) {
            (LoopKind::Compact, 1..) => return Err(usage("a compact loop takes no text")),
            // Joined again, its words would have lost their own quotes.
            (LoopKind::Shell, 2..) => return Err(usage("put the whole shell command in quotes")),
            _ => {}
        }
        let (name, text, options) = (flags.name.clone(), text.join(" "), flags.options(root));
        let new = NewLoop { name, kind, interval_s: *interval, text, options, limits: flags.limits.changes() };
        goalpost_core::check_loop(&new)?;
        if !flags.allow_destructive {
            let around = [&flags.preflight, &flags.verify, &flags.postrun, &flags.notify].into_iter().flatten();
            let mut commands = around.chain((kind == LoopKind::Shell).then_some(&new.text));
            commands.try_for_each(|command| refuse_destructive(command))?;
        }
        Ok(new)
    }
}

impl LoopFlags {
    fn options(&self, root: &Path) -> LoopOptions {
        let inside = |path: &PathBuf| match path.strip_prefix(root) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
            rest => rest.unwrap_or(path).to_string_lossy().into_owned(),
        };
        LoopOptions {
            preflight: self.preflight.clone(),
            verify: self.verify.clone(),
            postrun: self.postrun.clone(),
            notify: self.notify.clone(),
            prompt_file: self.prompt_file.as_ref().map(inside),
            include_files: self.include_files.iter().map(inside).collect(),
            progress_file: self.progress_file.as_ref().map(inside),
            stop_file: self.stop_file.as_ref().map(inside),
            until: self.until.clone(),
            watch: self.watch.iter().map(inside).collect(),
        }
    }
}

impl LoopLimitFlags {
    pub fn changes(&self) -> LoopLimitChanges {
        let Self { max_runs, max_runtime, max_failures, max_tokens, timeout } = *self;
        LoopLimitChanges { max_runs, max_failures, max_tokens, max_runtime_s: max_runtime, timeout_s: timeout }
    }
}

/// Refuses a path that is most likely mistyped.
pub fn check_files(root: &Path, new: &NewLoop) -> Result<()> {
    if let Some(path) = new.options.watch.iter().find(|path| !root.join(path).exists()) {
        return Err(usage(format!("--watch {path} does not exist; to wait for a new file, watch its folder")));
    }
    if let Some(path) = new.options.progress_file.as_ref().filter(|path| root.join(path).is_dir()) {
        return Err(usage(format!("--progress-file {path} is a folder")));
    }
    // A preflight may be what writes the prompt's files.
    if new.options.preflight.is_some() { Ok(()) } else { preview(root, new).map(drop) }
}

/// What the first run would send or run.
pub fn preview(root: &Path, new: &NewLoop) -> Result<String> {
    let NewLoop { name, kind, text, options, .. } = new.clone();
    let text = if kind == LoopKind::Compact { "The session would be compacted.".to_owned() } else { text };
    let run = LoopRun { name: name.unwrap_or_default(), run: 1, kind, text, options, last_failure: None };
    loop_prompt(root, &run).map_err(usage)
}

fn interval(text: &str) -> Result<u64, String> {
    let is_zero = humantime::parse_duration(text.trim()).is_ok_and(|duration| duration.is_zero());
    if is_zero { Ok(0) } else { seconds(text) }
}
