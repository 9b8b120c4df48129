//! What happens with no input but time.

use goalpost_schemas::{Millis, ReasonCode};

use crate::fact::Fact;
use crate::next::{duration, out_of_time};
use crate::state::Session;
use crate::step::Step;

enum Clock {
    HoldExpiry(String),
    Runtime(u64),
    RoundTimeout(u64),
    Silence(u64),
}

impl Session {
    /// When the session next needs [`Input::Wake`](crate::Input::Wake).
    pub fn wake_at(&self) -> Option<Millis> {
        let retry = self.goal.as_ref().filter(|goal| goal.is_armed()).and_then(|goal| goal.budget.retry_at);
        let retry = retry.filter(|_| self.waiting_on() == Some(goalpost_schemas::WaitingOn::Timer));
        let loop_ends = self.loops.active().filter_map(|state| state.runtime.passes(state.terms.limits.max_runtime_s?));
        self.next_clock().map(|(due, _)| due).into_iter().chain(retry).chain(self.next_run_at()).chain(loop_ends).min()
    }

    fn next_clock(&self) -> Option<(Millis, Clock)> {
        let holds = self.host.holds.iter();
        let holds = holds.filter_map(|hold| Some((hold.expires_at?, Clock::HoldExpiry(hold.id.clone()))));
        holds.chain(self.runtime_clock()).chain(self.round_clock()).chain(self.silence_clock()).min_by_key(|due| due.0)
    }

    /// A goal resumed with its time already spent has no clock: its last turn is judged, and the loop table blocks it.
    fn runtime_clock(&self) -> Option<(Millis, Clock)> {
        let goal = self.active_goal()?;
        let max = goal.terms.limits.max_runtime_s?;
        Some((goal.budget.runtime.passes(max)?, Clock::Runtime(max)))
    }

    /// A round of an earlier goal runs on this clock too, since the current goal waits for it.
    fn round_clock(&self) -> Option<(Millis, Clock)> {
        let max = match self.running_loop() {
            Some(state) => state.terms.limits.timeout_s?,
            None => self.open_goal()?.terms.limits.round_timeout_s?,
        };
        let round = self.host.turn.as_ref().filter(|turn| turn.command.is_some() && turn.interrupt.is_none())?;
        Some((round.clock.passes(max).or(round.clock.since)?, Clock::RoundTimeout(max)))
    }

    fn silence_clock(&self) -> Option<(Millis, Clock)> {
        let goal = self.goal.as_ref().filter(|goal| goal.is_armed())?;
        let max = goal.terms.limits.max_silence_s?;
        // The clock starts with the entry that says what the goal waits for.
        self.host.waits_on(goal.offer.is_some()).filter(|on| self.waiting_on() == Some(*on))?;
        Some((self.host.quiet_since.saturating_add(max.saturating_mul(1000)), Clock::Silence(max)))
    }
}

impl Step {
    pub(crate) fn fire_clocks(&mut self) {
        while let Some((_, clock)) = self.session.next_clock().filter(|(due, _)| *due <= self.now) {
            match clock {
                Clock::HoldExpiry(hold) => self.record(Fact::HoldExpired { hold }),
                Clock::Runtime(max) => {
                    let (code, message) = out_of_time(max);
                    self.block(code, message);
                    self.interrupt_round();
                }
                Clock::RoundTimeout(max) => {
                    self.record(Fact::InterruptSent { command: self.next_command_seq(), timed_out: true });
                    self.run_timed_out(max);
                    if self.session.running_round().is_some() && self.out_of_failures() {
                        self.disarm_on_failure(&format!("the round ran for longer than {}", duration(max)));
                    }
                }
                Clock::Silence(max) => {
                    let advice = "It goes on after the next successful turn, or when you resume it.";
                    let message = format!("The agent's host has been silent for {}. {advice}", duration(max));
                    self.disarm(ReasonCode::HostSilent, message);
                }
            }
        }
    }
}

/// The instant `seconds` after `now`.
pub(crate) fn after(now: Millis, seconds: f64) -> Millis {
    now.saturating_add((seconds * 1000.0).ceil() as Millis)
}
