//! The commands and files around one run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use goalpost_schemas::text::{clip, one_line};
use goalpost_schemas::{CheckResult, LoopEnd, LoopKind, LoopRun, RunReport};

use super::LoopUpdate;
use super::prompt::{loop_prompt, read};
use crate::runtime::{Observer, Options, Update};
use crate::secrets::mask;
use crate::workspace::run_shell;

const MAX_COMMAND_BYTES: usize = 300;
const MAX_FAILURE_BYTES: usize = 3500;

pub(in crate::runtime) enum Next {
    Agent { text: String, marks: usize },
    End(RunReport),
}

pub(super) struct Steps {
    order: LoopRun,
    root: PathBuf,
    /// For each command around the run.
    time_limit: Duration,
    observer: Observer,
}

impl Steps {
    pub fn new(options: &Options, order: LoopRun) -> Self {
        let root = options.workspace.root().to_owned();
        Self { order, root, time_limit: options.check_time_limit, observer: options.observer.clone() }
    }

    /// All of a run that needs no agent.
    pub async fn before_agent(&self) -> Result<Next> {
        if self.has_stop_file() {
            return Ok(Next::End(RunReport { failure: None, end: Some(LoopEnd::StopFile) }));
        }
        if let Some(failure) = self.around("preflight", &self.order.options.preflight).await {
            return Ok(Next::End(RunReport { failure: Some(failure), end: None }));
        }
        let marks = self.marks();
        if self.order.kind != LoopKind::Shell {
            return Ok(Next::Agent { text: loop_prompt(&self.root, &self.order)?, marks });
        }
        // The server interrupts a run at the loop's timeout.
        let result = self.shell("shell", &self.order.text, Duration::MAX).await;
        Ok(Next::End(self.after_work(failure("shell", &result), &result.output, marks).await))
    }

    /// `marks` is what [`Next::Agent`] counted.
    pub async fn after_work(&self, failed: Option<String>, output: &str, marks: usize) -> RunReport {
        let options = &self.order.options;
        let failure = match failed {
            None => self.around("verify", &options.verify).await,
            failed => failed,
        };
        // The agent's word does not end a loop whose verify command says otherwise.
        let is_refuted = failure.is_some() && self.order.kind != LoopKind::Shell;
        let appeared = options.until.as_ref().is_some_and(|text| output.contains(text)) || self.marks() > marks;
        self.around("postrun", &options.postrun).await;
        let end = (appeared && !is_refuted).then_some(LoopEnd::Until);
        RunReport { failure, end: end.or(self.has_stop_file().then_some(LoopEnd::StopFile)) }
    }

    /// Why it failed, if it did.
    async fn around(&self, role: &'static str, command: &Option<String>) -> Option<String> {
        failure(role, &self.shell(role, command.as_ref()?, self.time_limit).await)
    }

    async fn shell(&self, role: &'static str, command: &str, limit: Duration) -> CheckResult {
        let result = run_shell(&self.root, command, limit).await;
        (self.observer)(ran(&self.order.name, role, result.clone()));
        result
    }

    fn has_stop_file(&self) -> bool {
        self.order.options.stop_file.as_ref().is_some_and(|path| self.root.join(path).symlink_metadata().is_ok())
    }

    /// Counted, since the progress file may well hold the instruction to write that text.
    fn marks(&self) -> usize {
        let options = &self.order.options;
        let Some((until, path)) = options.until.as_ref().zip(options.progress_file.as_ref()) else { return 0 };
        read(&self.root, "progress", path).map_or(0, |text| text.matches(until).count())
    }
}

pub(super) fn ran(name: &str, role: &'static str, mut result: CheckResult) -> Update {
    result.command = mask(&result.command).into_owned();
    Update::Loop(LoopUpdate::Ran { name: name.to_owned(), role, result })
}

fn failure(role: &str, result: &CheckResult) -> Option<String> {
    let how = match result.exit_code {
        Some(0) => return None,
        Some(code) => format!("failed with exit {code}"),
        None => "was killed".to_owned(),
    };
    let command = one_line(&mask(&result.command), MAX_COMMAND_BYTES);
    let output = clip(result.output.trim(), MAX_FAILURE_BYTES);
    Some(format!("The {role} command `{command}` {how}.\n{output}").trim_end().to_owned())
}
