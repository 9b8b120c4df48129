//! Carries out what the server asks.

use std::time::Duration;

use anyhow::{Context, Result};
use goalpost_schemas::{Command, CommandKind, EventKind, InterruptedBy};
use tokio::time::Instant;

use super::loops::Run;
use super::memory::Turn;
use super::uplink::News;
use super::{Attachment, Offer, Runtime, Update, Work, new_id};
use crate::{Outcome, Prompt};

/// An agent that has not stopped this long after an interrupt is taken to hang.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(60);
/// An agent that others run may only be restarting when it takes no prompt.
const AGENT_RESTART_S: f64 = 30.0;

impl Runtime {
    pub(super) async fn on_news(&mut self, news: News) -> Result<()> {
        match news {
            News::Command(command) => self.on_command(command).await,
            News::Delivered(id) => match self.claim.take_if(|prompt| prompt.id == id) {
                Some(prompt) => self.start_round(prompt).await,
                None => Ok(()),
            },
            News::Refused(id) => match self.claim.take_if(|prompt| prompt.id == id) {
                Some(_) => self.forget_turn(),
                None => Ok(()),
            },
        }
    }

    async fn on_command(&mut self, Command { seq, kind }: Command) -> Result<()> {
        match kind {
            CommandKind::Attach { goal, checks } => self.attach(goal, checks).await?,
            CommandKind::Detach { goal } => self.detach(&goal).await?,
            CommandKind::Round { goal, round, prompt, checks, .. } => {
                self.attach(goal, checks).await?;
                self.offer = Some(Offer { seq, work: Work::Round { round, prompt } });
            }
            CommandKind::Run(run) => {
                (self.offer, self.loops.any_open) = (Some(Offer { seq, work: Work::Run(run) }), None);
            }
            CommandKind::Watch { loops } => self.loops.watching.replace(loops),
            CommandKind::LoopNotice { name, text, phase, code, notify } => {
                self.is_over |= self.attached.is_none();
                self.loops.any_open = None;
                if seq > self.memory.noticed {
                    // Kept first, so that a crash cannot run the command twice.
                    self.memory.noticed = seq;
                    self.remember()?;
                    self.on_loop_notice(name, text, notify, (phase, code)).await;
                }
            }
            CommandKind::Interrupt { command }
                if self.memory.turn.as_ref().is_some_and(|turn| turn.command == Some(command)) =>
            {
                self.interrupt(InterruptedBy::Goal).await?;
            }
            CommandKind::Notice { text, phase, code, .. } if seq > self.memory.noticed => {
                self.agent.notify(&text).await;
                self.tell(Update::Notice { text, phase, code });
                self.memory.noticed = seq;
                self.remember()?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn attach(&mut self, goal: String, checks: Vec<String>) -> Result<()> {
        if let Some(attached) = self.attached.as_mut().filter(|attached| attached.goal == goal) {
            attached.checks = checks;
            return Ok(());
        }
        if let Some(replaced) = self.attached.as_ref().map(|attached| attached.goal.clone()) {
            self.detach(&replaced).await?;
        }
        let baseline = self.options.workspace.baseline(&goal).await.context("cannot take the baseline")?;
        self.uplink.send(EventKind::Attached { goal: goal.clone(), baseline: baseline.id().to_owned() })?;
        self.attached = Some(Attachment { goal, checks, baseline });
        self.is_over = false;
        self.agent.offer_tools(true).await;
        Ok(())
    }

    async fn detach(&mut self, goal: &str) -> Result<()> {
        if self.attached.as_ref().is_none_or(|attached| attached.goal == goal) {
            self.leave_unjudged()?;
            (self.attached, self.is_over, self.loops.any_open) = (None, true, None);
            self.offer.take_if(|offer| matches!(offer.work, Work::Round { .. }));
            self.agent.offer_tools(false).await;
        }
        self.options.workspace.forget(goal).await
    }

    /// Claims only when the server knows all that the agent has done. An offer withdrawn meanwhile is refused.
    pub(super) fn claim_offer(&mut self) -> Result<()> {
        let idle = self.is_idle() && self.agent.is_ready();
        let Some(offer) = self.offer.take_if(|_| idle) else { return Ok(()) };
        let id = new_id();
        let mut turn = Turn { id: id.clone(), command: Some(offer.seq), ..Turn::default() };
        let mut prompt = Prompt { id: id.clone(), text: String::new(), round: 0, of_loop: None };
        match offer.work {
            Work::Round { round, prompt: text } => (turn.round, prompt.round, prompt.text) = (Some(round), round, text),
            Work::Run(order) => turn.run = Some(Run::new(*order)),
        }
        self.memory.turn = Some(turn);
        self.remember()?;
        self.uplink.send_as(&id, EventKind::Started { command: Some(offer.seq), item: None })?;
        self.claim = Some(prompt);
        Ok(())
    }

    async fn start_round(&mut self, prompt: Prompt) -> Result<()> {
        if let Some(run) = self.running() {
            return self.begin_run(run.order.clone());
        }
        if prompt.round == 1 {
            self.checkpoint("before round 1".to_owned());
        }
        self.tell(Update::RoundStarted { round: prompt.round });
        let Err(error) = self.agent.prompt(&prompt).await else { return Ok(()) };
        let retry_after_s = self.options.agent_outlives_host.then_some(AGENT_RESTART_S);
        self.end_turn(Outcome::Failed { error: format!("{error:#}"), retry_after_s }, None)
    }

    /// Tells whether the agent is yet to signal the turn's end.
    pub(super) async fn interrupt(&mut self, by: InterruptedBy) -> Result<bool> {
        self.interruption = Some((by, Instant::now() + INTERRUPT_PATIENCE));
        let agent_is_idle = self.claim.take().is_some() || self.gathering.is_some() || self.loops.step.is_some();
        if agent_is_idle {
            return self.end_turn(Outcome::Interrupted, None).map(|()| false);
        }
        let asked = self.agent.interrupt().await;
        Ok(asked.inspect_err(|error| self.tell(Update::Trouble(format!("cannot interrupt: {error:#}")))).is_ok())
    }
}
