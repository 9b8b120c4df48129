//! Turns what the agent does into events.

use anyhow::{Result, bail};
use goalpost_schemas::text::clip_in_place;
use goalpost_schemas::{EventKind, InterruptedBy, Succeeded, ToolCall, Usage, is_own_tool};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::memory::Turn;
use super::uplink::short_name;
use super::{Runtime, Update, new_id};
use crate::workspace::Evidence;
use crate::{Outcome, Signal, secrets};

/// Of a call's output, and of its input, the start and the end are kept.
const MAX_CALL_TEXT_BYTES: usize = 32 * 1024;

impl Runtime {
    pub(super) async fn on_signal(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::TurnStarted { item } => self.begin_persons_turn(item),
            Signal::ToolFinished(call) => self.report_call(call).await,
            Signal::Spent(usage) => {
                self.spent = add(&self.spent, &usage);
                Ok(())
            }
            Signal::TurnEnded(Outcome::Succeeded) => match self.running() {
                Some(run) => self.finish_run(run.clone()),
                None => self.gather_evidence(),
            },
            Signal::TurnEnded(outcome) => self.end_turn(outcome, None),
            Signal::Event(event) => self.pass_on(event),
            Signal::Gone(cause) => {
                self.report_restart()?;
                bail!(secrets::mask(&cause).into_owned())
            }
        }
    }

    fn begin_persons_turn(&mut self, item: Option<String>) -> Result<()> {
        self.leave_unjudged()?;
        // A person who was just ahead of a claimed round still goes first: its prompt is never sent.
        if self.claim.take().is_none() && self.memory.turn.is_some() {
            return item.map_or(Ok(()), |item| self.pass_on(EventKind::InboxRemoved { item }));
        }
        if let Some(item) = &item {
            self.memory.inbox.remove(item);
        }
        self.memory.turn = Some(Turn { id: new_id(), ..Turn::default() });
        self.remember()?;
        self.uplink.send(EventKind::Started { command: None, item })
    }

    async fn report_call(&mut self, mut call: ToolCall) -> Result<()> {
        secrets::mask_json(&mut call.input);
        call.flatten_deep_input();
        clip_json(&mut call.input);
        call.output = secrets::mask(&call.output).into_owned();
        clip_in_place(&mut call.output, MAX_CALL_TEXT_BYTES);
        self.tell(Update::ToolFinished(call.clone()));
        if is_own_tool(&call.tool) || (self.attached.is_none() && self.running().is_none()) {
            return Ok(());
        }
        if let Some(attached) = &self.attached {
            // When the tree cannot be read, earlier calls had better count as stale.
            let changed = attached.baseline.changed().await.unwrap_or(true) || self.change_is_unattributed;
            self.change_is_unattributed = changed && !self.signals.is_empty();
            call.changes_files = Some(changed);
        }
        call.call = short_name(&call.call);
        self.uplink.send_as(&format!("call/{}", call.call), EventKind::ToolFinished(call))?;
        // Reported with each call, tokens meet their limit within a step rather than within a minute.
        match self.unreported() {
            Some(usage) => self.report_usage(Some(usage)),
            None => Ok(()),
        }
    }

    fn gather_evidence(&mut self) -> Result<()> {
        let Some(attached) = self.attached.as_ref().filter(|_| self.memory.turn.is_some()) else {
            return self.end_turn(Outcome::Succeeded, None);
        };
        if self.interruption.is_some() {
            return self.end_turn(Outcome::Interrupted, None);
        }
        let (baseline, checks) = (attached.baseline.clone(), attached.checks.clone());
        if !checks.is_empty() {
            self.tell(Update::Checking);
        }
        let limit = self.options.check_time_limit;
        let task = tokio::spawn(async move { baseline.evidence(&checks, limit).await });
        self.gathering = Some(AbortOnDropHandle::new(task));
        Ok(())
    }

    pub(super) fn on_evidence(&mut self, evidence: Result<Evidence>) -> Result<()> {
        match evidence {
            Ok(evidence) => {
                self.tell(Update::Checked(evidence.checks.clone()));
                self.end_turn(Outcome::Succeeded, Some(evidence))
            }
            Err(error) => {
                let error = format!("cannot gather the turn's evidence: {error:#}");
                self.end_turn(Outcome::Failed { error, retry_after_s: None }, None)
            }
        }
    }

    /// Stops the checks of a finished turn that can no longer be judged.
    pub(super) fn leave_unjudged(&mut self) -> Result<()> {
        if self.gathering.is_some() { self.end_turn(Outcome::Succeeded, None) } else { Ok(()) }
    }

    pub(super) fn end_turn(&mut self, mut outcome: Outcome, evidence: Option<Evidence>) -> Result<()> {
        let Some(turn) = &self.memory.turn else { return Ok(()) };
        let usage = self.unreported();
        let event = match &mut outcome {
            Outcome::Succeeded => {
                let goal = evidence.as_ref().and(self.attached.as_ref()).map(|attached| attached.goal.clone());
                let (diff, checks) = evidence.map(|evidence| (evidence.diff, evidence.checks)).unzip();
                EventKind::Succeeded(Succeeded { goal, diff, checks, usage, run: self.loops.report.take() })
            }
            Outcome::Failed { error, retry_after_s } => {
                *error = secrets::mask(error).into_owned();
                EventKind::Failed { error: error.clone(), retry_after_s: *retry_after_s, usage }
            }
            Outcome::Interrupted => {
                EventKind::Interrupted { reason: self.interruption.map_or(InterruptedBy::User, |(by, _)| by), usage }
            }
        };
        self.uplink.send_as(&format!("{}/end", turn.id), event)?;
        if let Some(run) = &turn.run {
            self.loops.watching.after(&run.order);
            self.checkpoint(format!("after run {} of loop {}", run.order.run, run.order.name));
        } else if let Some(round) = turn.round {
            self.checkpoint(format!("after round {round}"));
        }
        self.spent = Usage::default();
        self.tell(Update::TurnEnded(outcome));
        self.forget_turn()
    }

    pub(super) fn forget_turn(&mut self) -> Result<()> {
        (self.memory.turn, self.claim, self.interruption, self.gathering) = (None, None, None, None);
        (self.change_is_unattributed, self.loops.step) = (false, None);
        self.remember()
    }

    /// Keeps track of what is open, and sends the event as it is.
    pub(super) fn pass_on(&mut self, mut event: EventKind) -> Result<()> {
        let is_news = match &mut event {
            EventKind::InboxEnqueued { item } => self.memory.inbox.insert(item.clone()),
            EventKind::InboxRemoved { item } => self.memory.inbox.remove(item),
            EventKind::HoldStarted { hold, why, .. } => {
                *why = why.as_deref().map(|why| secrets::mask(why).into_owned());
                self.memory.holds.insert(hold.clone())
            }
            EventKind::HoldEnded { hold } => self.memory.holds.remove(hold),
            _ => true,
        };
        if !is_news {
            return Ok(());
        }
        if matches!(event, EventKind::Moved | EventKind::Deleted) {
            (self.is_over, self.loops.any_open) = (true, Some(false));
        }
        if matches!(event, EventKind::HostRestarted | EventKind::Deleted) {
            self.uplink.send(event)?;
            self.memory.inbox.clear();
            self.memory.holds.clear();
            return self.forget_turn();
        }
        self.remember()?;
        self.uplink.send(event)
    }

    pub(super) fn beat(&mut self) -> Result<()> {
        let is_busy = self.memory.turn.is_some() || !self.memory.inbox.is_empty() || !self.memory.holds.is_empty();
        // Heartbeats would only pile up behind events that the server is not taking.
        if is_busy && self.uplink.is_quiet() { self.report_usage(self.unreported()) } else { Ok(()) }
    }

    fn report_usage(&mut self, usage: Option<Usage>) -> Result<()> {
        if let (Some(turn), Some(usage)) = (&mut self.memory.turn, &usage) {
            turn.reported = add(&turn.reported, usage);
            self.remember()?;
        }
        self.uplink.send(EventKind::Heartbeat { usage })
    }

    fn unreported(&self) -> Option<Usage> {
        let reported = &self.memory.turn.as_ref()?.reported;
        let usage = Usage {
            input: self.spent.input.saturating_sub(reported.input),
            output: self.spent.output.saturating_sub(reported.output),
            cost_usd: self.spent.cost_usd.map(|cost| (cost - reported.cost_usd.unwrap_or(0.0)).max(0.0)),
            model: self.spent.model.clone(),
        };
        (usage.input > 0 || usage.output > 0 || usage.cost_usd > Some(0.0)).then_some(usage)
    }
}

fn add(sum: &Usage, more: &Usage) -> Usage {
    Usage {
        input: sum.input.saturating_add(more.input),
        output: sum.output.saturating_add(more.output),
        cost_usd: [sum.cost_usd, more.cost_usd].into_iter().flatten().reduce(|sum, more| sum + more),
        model: more.model.clone().or_else(|| sum.model.clone()),
    }
}

/// An input that is too large becomes the start and the end of its text.
fn clip_json(input: &mut Value) {
    let mut text = input.to_string();
    if text.len() > MAX_CALL_TEXT_BYTES {
        clip_in_place(&mut text, MAX_CALL_TEXT_BYTES);
        *input = Value::String(text);
    }
}
