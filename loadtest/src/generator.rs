//! Keeps sessions working through goals, and checks every answer against what the LLM was told to say.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::arrivals::{Arrivals, Occupied, schedule};
use crate::hosts::{Fault, FaultKind, Hosts, Told};
use crate::llm::{Calls, Llm};
use crate::mark::Cue;
use crate::roster::Roster;
use crate::scenario::Scenario;
use crate::tally::{Finished, Round, Tally};
use crate::work::Turn;

/// The run ends early after this many.
const MAX_FAULTS: u64 = 100;
/// Sessions kept ready in an open loop, so that a turn seldom waits for a goal to be set.
const SPARE_SESSIONS: usize = 16;
/// A prime, which scatters consecutive goals over the stored sessions.
const STRIDE: u64 = 2_654_435_761;

/// What the runs on one deployment share.
pub struct Stage<H> {
    pub hosts: H,
    pub llm: Arc<Llm>,
    pub roster: Option<Arc<Roster>>,
    goals: AtomicU64,
}

impl<H> Stage<H> {
    pub fn new(hosts: H, llm: Arc<Llm>, roster: Option<Arc<Roster>>) -> Arc<Self> {
        Arc::new(Self { hosts, llm, roster, goals: AtomicU64::new(0) })
    }

    /// A number that no goal has had.
    pub fn next_goal(&self) -> u64 {
        self.goals.fetch_add(1, Ordering::Relaxed)
    }
}

pub struct Generator<H> {
    stage: Arc<Stage<H>>,
    scenario: Scenario,
    arrivals: Arrivals,
    goals_begun: AtomicU64,
    stored_in_use: Mutex<HashSet<u64>>,
    pub began: Instant,
    pub ramp: Duration,
    pub tally: Mutex<Tally>,
    /// After this no turn is measured, and each goal is brought to its end by one more round.
    pub over: CancellationToken,
}

impl<H: Hosts> Generator<H> {
    pub fn new(stage: Arc<Stage<H>>, scenario: &Scenario, over: CancellationToken) -> Arc<Self> {
        let ramp = if scenario.goals.is_some() { Duration::ZERO } else { scenario.ramp.0 };
        let began = Instant::now();
        Arc::new(Self {
            stage,
            scenario: scenario.clone(),
            arrivals: Arrivals::new(),
            goals_begun: AtomicU64::new(0),
            stored_in_use: Mutex::default(),
            began,
            ramp,
            tally: Mutex::new(Tally::new(began + ramp)),
            over,
        })
    }

    /// Offers the load, and waits for every goal's end. Returns how many turns found no free session.
    pub async fn run(self: Arc<Self>) -> usize {
        let (mut sessions, most) = (JoinSet::new(), self.scenario.max_sessions());
        let mut unsent = 0;
        if let Some(rate) = self.scenario.rate {
            self.over.run_until_cancelled(self.keep_rate(rate, &mut sessions)).await;
            unsent = self.arrivals.close();
            // A few turns are always on their way to a session.
            unsent *= usize::from(sessions.len() == most);
        } else {
            for index in 0..most {
                sessions.spawn(self.clone().pursue_goals(self.ramp.mul_f64(index as f64 / most as f64) / 2));
            }
        }
        sessions.join_all().await;
        unsent
    }

    async fn keep_rate(self: &Arc<Self>, rate: f64, sessions: &mut JoinSet<()>) {
        let mut demand = 0;
        for offset in schedule(rate, self.ramp, self.scenario.seed) {
            while sessions.len() < self.scenario.max_sessions().min(demand + demand / 8 + SPARE_SESSIONS) {
                sessions.spawn(self.clone().pursue_goals(Duration::ZERO));
            }
            let scheduled = self.began + offset;
            tokio::time::sleep_until(scheduled.into()).await;
            let mut tally = self.tally.lock();
            tally.lateness.add(scheduled.elapsed());
            tally.offer(scheduled);
            demand = self.arrivals.push(scheduled);
        }
    }

    async fn pursue_goals(self: Arc<Self>, delay: Duration) {
        self.rest(delay).await;
        let is_wanted = |limit| self.goals_begun.fetch_add(1, Ordering::Relaxed) < limit;
        while !self.over.is_cancelled() && self.scenario.goals.is_none_or(is_wanted) {
            let (goal, session) = self.next_goal();
            let ended = self.pursue(goal, session).await;
            self.stored_in_use.lock().remove(&session);
            let mut tally = self.tally.lock();
            match ended {
                Ok(rounds) => tally.finish(Finished { goal, session, rounds }, self.scenario.audited_goals),
                Err(fault) => tally.faults.add(session, fault),
            }
            if tally.faults.total() >= MAX_FAULTS {
                self.over.cancel();
            }
        }
    }

    /// A goal's number and its session's. The session is new, unless sessions were stored.
    fn next_goal(&self) -> (u64, u64) {
        loop {
            let goal = self.stage.next_goal();
            let Some(session) = goal.wrapping_mul(STRIDE).checked_rem(self.scenario.stored_sessions) else {
                return (goal, goal);
            };
            if self.stored_in_use.lock().insert(session) {
                return (goal, session);
            }
        }
    }

    /// Returns how many rounds the goal took.
    async fn pursue(&self, goal: u64, number: u64) -> Result<u32, Fault> {
        let (hosts, llm) = (&self.stage.hosts, &self.stage.llm);
        let tenant = self.stage.roster.as_ref().map_or(0, |roster| roster.index_of(number));
        let mut session = self.patiently(hosts.open(number, goal)).await?;
        let mut round = 0;
        loop {
            round += 1;
            let due = self.wait_for_turn().await;
            let turn = if due.is_some() {
                Turn::of(&self.scenario, goal, round)
            } else {
                Turn::cued(goal, round, Cue::Closing)
            };
            llm.expect(turn.mark);
            let told = self.patiently(hosts.carry_out(&mut session, turn)).await;
            let calls = llm.take(turn.mark);
            let told = told.map_err(|fault| match (fault.kind, calls.count) {
                (FaultKind::Lost, 0) => fault.kind.because(format!("{} The LLM was never called.", fault.detail)),
                _ => fault,
            });
            let goes_on = told.and_then(|told| check(turn, &told, calls, llm.spent_usd().is_some()));
            if let Some((scheduled, occupied)) = due {
                self.record(Round { tenant, scheduled, call: calls.answered, told: Instant::now() }, turn, &goes_on);
                if occupied.is_some() {
                    self.rest(self.scenario.think.0).await;
                }
            }
            if !goes_on.map_err(|fault| fault.kind.because(format!("round {round}: {}", fault.detail)))? {
                return Ok(round);
            }
        }
    }

    /// When the session's next turn is to be sent, unless the run is over.
    async fn wait_for_turn(&self) -> Option<(Instant, Option<Occupied<'_>>)> {
        if self.scenario.rate.is_some() {
            return self.arrivals.take().await.map(|(scheduled, occupied)| (scheduled, Some(occupied)));
        }
        let scheduled = Instant::now() + self.scenario.think.0;
        self.rest(self.scenario.think.0).await;
        (!self.over.is_cancelled()).then(|| {
            self.tally.lock().offer(scheduled);
            (scheduled, None)
        })
    }

    fn record(&self, round: Round, turn: Turn, checked: &Result<bool, Fault>) {
        let mut tally = self.tally.lock();
        tally.backlog -= 1;
        // A turn that came after the cap on spending got no real verdict.
        if checked.is_ok() && (round.call.is_some() || turn.check_fails) {
            tally.record(&round);
        }
    }

    async fn rest(&self, span: Duration) {
        if !span.is_zero() {
            self.over.run_until_cancelled(tokio::time::sleep(span)).await;
        }
    }

    async fn patiently<T>(&self, answer: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let (patience, asked) = (self.scenario.patience.0, Instant::now());
        let answer = tokio::time::timeout(patience, answer).await;
        let mut tally = self.tally.lock();
        tally.longest_wait = tally.longest_wait.max(asked.elapsed());
        answer.unwrap_or_else(|_| {
            let cause = self.stage.hosts.resends().last_cause();
            Err(FaultKind::Lost.because(format!("no answer in {patience:?}. {cause}")))
        })
    }
}

/// Whether the goal goes on, if what the host was told is what the turn called for.
fn check(turn: Turn, told: &Told, calls: Calls, llm_is_real: bool) -> Result<bool, Fault> {
    let wrong = |why: &str| Err(FaultKind::Wrong.because(why));
    let is_unforeseen = (llm_is_real || calls.garbled) && !turn.check_fails;
    let needs_call = !turn.check_fails && turn.mark.cue != Cue::Closing && !llm_is_real;
    match told {
        _ if turn.check_fails && calls.count > 0 => wrong("the LLM was called although a check failed"),
        _ if needs_call && calls.answered.is_none() => wrong("the turn was judged with no answer from the LLM"),
        Told::Blocked(code) if llm_is_real && matches!(code.as_str(), "max_rounds" | "verifier") => Ok(false),
        Told::Blocked(code) => wrong(&format!("the goal was blocked with {code}")),
        Told::Completed if turn.mark.cue != Cue::Unmet || (llm_is_real && !turn.check_fails) => Ok(false),
        Told::Completed => wrong("the goal completed although it was not met"),
        Told::NextRound { .. } if is_unforeseen => Ok(true),
        Told::NextRound { .. } if turn.mark.cue != Cue::Unmet => wrong("a round followed although the goal was met"),
        Told::NextRound { quotes_turn: false } => wrong("the prompt does not quote this turn's verdict"),
        Told::NextRound { quotes_turn: true } => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEXT: Told = Told::NextRound { quotes_turn: true };

    fn checked(cue: Cue, check_fails: bool, told: Told, count: u32) -> Option<bool> {
        let answered = (count > 0).then(|| (Instant::now(), Instant::now()));
        let turn = Turn { check_fails, ..Turn::cued(0, 1, cue) };
        check(turn, &told, Calls { count, answered, garbled: false }, false).ok()
    }

    #[test]
    fn right_answers_pass() {
        assert_eq!(checked(Cue::Unmet, false, NEXT, 1), Some(true));
        assert_eq!(checked(Cue::Unmet, true, NEXT, 0), Some(true));
        assert_eq!(checked(Cue::Met, false, Told::Completed, 2), Some(false));
    }

    #[test]
    fn a_fast_wrong_answer_fails() {
        assert_eq!(checked(Cue::Met, false, Told::Completed, 0), None);
        assert_eq!(checked(Cue::Unmet, false, NEXT, 0), None);
        assert_eq!(checked(Cue::Unmet, false, Told::Completed, 1), None);
        assert_eq!(checked(Cue::Met, false, NEXT, 1), None);
        assert_eq!(checked(Cue::Unmet, true, NEXT, 1), None);
        assert_eq!(checked(Cue::Unmet, false, Told::NextRound { quotes_turn: false }, 1), None);
        assert_eq!(checked(Cue::Unmet, false, Told::Blocked("no_progress".into()), 1), None);
    }
}
