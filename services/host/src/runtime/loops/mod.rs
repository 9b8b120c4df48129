//! Runs of loops. One is claimed and ended like a round; this adds what the host does before and after the agent.

mod prompt;
mod steps;
mod watch;

use std::time::Duration;

use anyhow::Result;
use goalpost_schemas::{CheckResult, InterruptedBy, LoopKind, LoopRun, Phase, ReasonCode, RunReport};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

pub use self::prompt::loop_prompt;
use self::steps::{Next, Steps};
pub(super) use self::watch::{Sighting, Watching};
use super::{Runtime, Update};
use crate::workspace::run_shell;
use crate::{Outcome, Prompt};

/// A host that is stopping waits for it.
const NOTIFY_TIME_LIMIT: Duration = Duration::from_secs(30);

/// What a person may want to see of a loop.
#[derive(Clone, Debug)]
pub enum LoopUpdate {
    Started {
        name: String,
        run: u64,
    },
    /// `role` is `shell`, or the option that named the command.
    Ran {
        name: String,
        role: &'static str,
        result: CheckResult,
    },
    /// A loop is no longer active.
    Notice(String),
}

/// The run that a turn is, as it is kept across a restart.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    pub order: LoopRun,
    /// How often the progress file held the text of `until` before the agent began.
    marks: usize,
    /// At any other time one of the loop's commands may be running, which must not be run again.
    pub is_with_agent: bool,
}

#[derive(Default)]
pub(super) struct Loops {
    /// What the host itself is doing for the run. The agent's signals wait meanwhile, since they are a later turn's.
    pub step: Option<AbortOnDropHandle<Result<Next>>>,
    pub report: Option<RunReport>,
    /// Whether the session has an open loop, once the server has been asked.
    pub any_open: Option<bool>,
    pub watching: Watching,
}

impl Run {
    pub fn new(order: LoopRun) -> Self {
        Self { order, marks: 0, is_with_agent: false }
    }
}

impl Runtime {
    pub(super) fn running(&self) -> Option<&Run> {
        self.memory.turn.as_ref()?.run.as_ref()
    }

    pub(super) async fn has_open_loop(&mut self) -> bool {
        if self.loops.any_open.is_none() {
            // With no answer it stays, since a loop with no host would wait for ever.
            let loops = self.options.session.loops().await.ok();
            self.loops.any_open = loops.map(|loops| loops.iter().any(|state| state.phase.is_open()));
        }
        self.loops.any_open.unwrap_or(true)
    }

    pub(super) fn begin_run(&mut self, order: LoopRun) -> Result<()> {
        self.tell(Update::Loop(LoopUpdate::Started { name: order.name.clone(), run: order.run }));
        if !self.agent.loop_kinds().contains(&order.kind) {
            return self.fail_run(&format!("this session's host cannot run `{}` loops", order.kind));
        }
        if order.run == 1 {
            self.checkpoint(format!("before loop {}", order.name));
        }
        let (steps, checkpointing) = (Steps::new(&self.options, order), self.checkpointing.take());
        self.take_step(async move {
            // A command may write at once, and the last checkpoint must not hold that.
            if let Some(checkpointing) = checkpointing {
                checkpointing.await.ok();
            }
            steps.before_agent().await
        });
        Ok(())
    }

    /// The agent has ended the run's turn.
    pub(super) fn finish_run(&mut self, run: Run) -> Result<()> {
        if self.interruption.is_some() {
            return self.end_turn(Outcome::Interrupted, None);
        }
        let (wants_words, agent) = (run.order.options.until.is_some(), self.agent.clone());
        let steps = Steps::new(&self.options, run.order);
        self.note_stage(false, run.marks)?;
        self.take_step(async move {
            let words = if wants_words { agent.closing_words().await? } else { String::new() };
            Ok(Next::End(steps.after_work(None, &words, run.marks).await))
        });
        Ok(())
    }

    pub(super) async fn on_step(&mut self, next: Result<Next>) -> Result<()> {
        match next {
            Ok(Next::End(report)) => {
                self.loops.report = Some(report);
                self.end_turn(Outcome::Succeeded, None)
            }
            // A person spoke during the preflight, and goes first.
            Ok(Next::Agent { .. }) if !self.signals.is_empty() => {
                self.interruption = Some((InterruptedBy::Goal, tokio::time::Instant::now()));
                self.end_turn(Outcome::Interrupted, None)
            }
            Ok(Next::Agent { text, marks }) => {
                self.note_stage(true, marks)?;
                self.hand_to_agent(text).await
            }
            Err(error) => self.fail_run(&format!("{error:#}")),
        }
    }

    async fn hand_to_agent(&mut self, text: String) -> Result<()> {
        let (Some(turn), Some(run)) = (&self.memory.turn, self.running().cloned()) else { return Ok(()) };
        let prompt = Prompt { id: turn.id.clone(), text, round: run.order.run, of_loop: Some(run.order.name.clone()) };
        let has_begun = match run.order.kind {
            LoopKind::Command => self.agent.command(&prompt).await,
            LoopKind::Compact => self.agent.compact().await,
            _ => self.agent.prompt(&prompt).await.map(|()| true),
        };
        match has_begun {
            Ok(true) => Ok(()),
            Ok(false) => self.finish_run(run),
            Err(error) => self.fail_run(&format!("{error:#}")),
        }
    }

    pub(super) async fn on_loop_notice(
        &mut self,
        name: String,
        text: String,
        notify: Option<String>,
        end: (Phase, ReasonCode),
    ) {
        self.agent.notify(&text).await;
        // What a session's first runtime finds waiting is old, and an earlier host may have notified of it.
        if let Some(command) = notify.filter(|_| self.memory.has_caught_up) {
            let (root, observer) = (self.options.workspace.root().to_owned(), self.options.observer.clone());
            let (phase, code) = end;
            let told =
                [("NAME", name.as_str()), ("PHASE", phase.as_str()), ("CODE", code.as_str()), ("MESSAGE", &text)];
            let export =
                |(variable, value)| format!("export LOOP_{variable}={}; ", shlex::try_quote(value).unwrap_or_default());
            let script = told.map(export).concat() + &command;
            self.chores.spawn(async move {
                let result = CheckResult { command, ..run_shell(&root, &script, NOTIFY_TIME_LIMIT).await };
                observer(steps::ran(&name, "notify", result));
            });
        }
        self.tell(Update::Loop(LoopUpdate::Notice(text)));
    }

    fn take_step(&mut self, step: impl Future<Output = Result<Next>> + Send + 'static) {
        self.loops.step = Some(AbortOnDropHandle::new(tokio::spawn(step)));
    }

    fn note_stage(&mut self, is_with_agent: bool, marks: usize) -> Result<()> {
        if let Some(run) = self.memory.turn.as_mut().and_then(|turn| turn.run.as_mut()) {
            (run.is_with_agent, run.marks) = (is_with_agent, marks);
        }
        self.remember()
    }

    /// For what another run would not mend, so the loop waits for a person.
    fn fail_run(&mut self, error: &str) -> Result<()> {
        self.end_turn(Outcome::Failed { error: error.to_owned(), retry_after_s: None }, None)
    }
}
