//! What is known of a session. Only [`Session::apply`] changes it.
//!
//! This is a stored format: add fields with defaults, and never rename one.

use std::sync::Arc;

use goalpost_schemas::internal::{Calls, TurnDigest};
use goalpost_schemas::{
    CheckOutcome, Claim, Command, GoalUsage, Hash, ItemStatus, Millis, Owner, Phase, Progress, Reason, ReasonCode,
    SessionId, TenantId, WaitingOn,
};
use serde::{Deserialize, Serialize};

use crate::loops::Loops;
use crate::terms::Terms;

/// Leaves defaults out of stored JSON, which is rewritten on every input.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Its JSON leaves out the goal's [terms](Self::terms), which can be large and seldom change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub(crate) tenant: TenantId,
    pub(crate) id: SessionId,
    pub(crate) log_seq: u64,
    pub(crate) command_seq: u64,
    pub(crate) updated_at: Millis,
    pub(crate) host: Host,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) goal: Option<GoalState>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) loops: Loops,
    /// The latest commands, but for rounds, runs and interrupts, which follow from the rest of the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) outbox: Vec<Command>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Host {
    #[serde(skip_serializing_if = "is_default")]
    pub turn: Option<Turn>,
    #[serde(skip_serializing_if = "is_default")]
    pub inbox: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Hold>,
    /// The last event, or when the goal began to wait for what it now waits for.
    pub quiet_since: Millis,
    pub last_event_seq: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// The log entry that began it.
    pub seq: u64,
    /// The goal that was current then.
    pub goal: Option<String>,
    /// The command that it claimed. A person's turn has none.
    pub command: Option<u64>,
    /// The loop that it is a run of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loop_id: Option<u64>,
    /// Stands still under a hold.
    pub clock: Stopwatch,
    /// The `seq` of the command that told the host to stop it.
    pub interrupt: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub id: String,
    pub expires_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stopwatch {
    #[serde(skip_serializing_if = "is_default")]
    pub counted: Millis,
    pub since: Option<Millis>,
}

impl Stopwatch {
    pub fn elapsed(&self, now: Millis) -> Millis {
        self.counted + self.since.map_or(0, |since| now.saturating_sub(since))
    }

    pub fn set_running(&mut self, running: bool, now: Millis) {
        if running != self.since.is_some() {
            *self = Self { counted: self.elapsed(now), since: running.then_some(now) };
        }
    }

    pub fn skip(&mut self, ms: Millis) {
        self.since = self.since.map(|since| since + ms);
    }

    /// When it will pass `seconds`, if it is running and had not passed them when it was started.
    pub fn passes(&self, seconds: u64) -> Option<Millis> {
        let left = seconds.saturating_mul(1000).checked_sub(self.counted).filter(|left| *left > 0)?;
        Some(self.since?.saturating_add(left))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GoalState {
    pub id: String,
    pub revision: u64,
    pub created_at: Millis,
    #[serde(default, skip_serializing)]
    pub terms: Arc<Terms>,
    pub phase: Phase,
    /// Present exactly when the goal is not armed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: Option<Stopped>,
    pub waiting: Option<(WaitingOn, Millis)>,
    pub items: Vec<ItemState>,
    pub budget: Budget,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offer: Option<Offer>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Notes,
    pub judging: Judging,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stopped {
    pub reason: Reason,
    pub seq: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub command: u64,
    pub round: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    /// The highest number ever offered.
    pub rounds: u64,
    /// The highest number that will not be used again.
    pub spent: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub stalls: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub retry_at: Option<Millis>,
    pub runtime: Stopwatch,
    pub usage: GoalUsage,
}

/// The agent's own words. The verifier never sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    pub restatement: Option<String>,
    pub progress: Vec<Progress>,
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Judging {
    #[serde(skip_serializing_if = "is_default")]
    pub baseline: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Calls,
    #[serde(skip_serializing_if = "is_default")]
    pub last_turn: Option<EndedTurn>,
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,
    /// What the last decoded verdict saw.
    #[serde(skip_serializing_if = "is_default")]
    pub last_verdict: Option<Seen>,
    /// The diff of the last judged turn.
    #[serde(skip_serializing_if = "is_default")]
    pub last_diff: Option<Hash>,
    #[serde(skip_serializing_if = "is_default")]
    pub feedback: Option<String>,
    /// Judged turns in a row after which only findings stood in the way.
    #[serde(skip_serializing_if = "is_default")]
    pub findings_alone: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub findings_made: u64,
}

/// The goal's last successful turn that came with a diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndedTurn {
    pub seq: u64,
    pub digest: TurnDigest,
    /// Only a round can stall, and only the first time it is judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_stall: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub judged: bool,
    /// A turn has begun or a call has changed files since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verification {
    pub seq: u64,
    pub asked_at: Millis,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Calls,
    pub fingerprint: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub diff: Option<Hash>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_call: u64,
    pub fingerprint: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ItemState {
    pub id: String,
    pub kind: ItemKind,
    pub status: ItemStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<String>,
    /// The last decoded verdict found it unmet, and it was not edited since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found_unmet: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ItemKind {
    Objective,
    /// An index into the terms' criteria.
    Criterion(usize),
    Todo {
        text: String,
        acceptance: Option<String>,
    },
    Finding(goalpost_schemas::internal::Finding),
}

impl ItemState {
    pub fn new(id: String, kind: ItemKind) -> Self {
        Self { id, kind, status: ItemStatus::Pending, reason: None, evidence: Vec::new(), found_unmet: false }
    }

    pub fn owner(&self) -> Owner {
        match self.kind {
            ItemKind::Objective | ItemKind::Criterion(_) => Owner::User,
            ItemKind::Todo { .. } => Owner::Agent,
            ItemKind::Finding(_) => Owner::System,
        }
    }

    pub fn text<'a>(&'a self, terms: &'a Terms) -> &'a str {
        match &self.kind {
            ItemKind::Objective => &terms.objective,
            ItemKind::Criterion(index) => &terms.acceptance[*index],
            ItemKind::Todo { text, .. } => text,
            ItemKind::Finding(finding) => &finding.text,
        }
    }

    pub fn acceptance(&self) -> Option<&str> {
        if let ItemKind::Todo { acceptance, .. } = &self.kind { acceptance.as_deref() } else { None }
    }

    /// Whether a verdict must find it met.
    pub fn counts(&self) -> bool {
        !matches!(self.status, ItemStatus::Cancelled | ItemStatus::Accepted)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status, ItemStatus::Pending | ItemStatus::InProgress)
    }
}

impl GoalState {
    pub fn is_armed(&self) -> bool {
        self.stopped.is_none()
    }

    pub fn stopped_with(&self, code: ReasonCode) -> bool {
        self.stopped.as_ref().is_some_and(|stopped| stopped.reason.code == code)
    }

    pub fn item(&self, id: &str) -> Option<&ItemState> {
        self.items.iter().find(|item| item.id == id)
    }

    pub fn items_of(&self, owner: Owner) -> impl Iterator<Item = &ItemState> {
        self.items.iter().filter(move |item| item.owner() == owner)
    }

    pub fn unjudged_turn(&self) -> Option<&EndedTurn> {
        self.judging.last_turn.as_ref().filter(|turn| !turn.judged && !turn.outdated)
    }

    /// How each of the goal's checks ended in its last turn.
    pub fn check_outcomes(&self) -> Vec<CheckOutcome> {
        let Some(turn) = &self.judging.last_turn else { return Vec::new() };
        let outcome = |command: &String| {
            let hash = Hash::of([command]);
            let result = turn.digest.checks.iter().find(|check| check.command == hash);
            CheckOutcome {
                command: command.clone(),
                exit_code: result.and_then(|check| check.exit_code),
                excerpt: result.map(|check| check.excerpt.clone()).unwrap_or_default(),
            }
        };
        self.terms.checks.iter().map(outcome).collect()
    }
}

impl Session {
    /// A session of which nothing is known yet.
    pub fn new(tenant: TenantId, id: SessionId) -> Self {
        let host = Host::default();
        Self {
            tenant,
            id,
            log_seq: 0,
            command_seq: 0,
            updated_at: 0,
            host,
            goal: None,
            loops: Loops::default(),
            outbox: Vec::new(),
        }
    }

    /// The same allocation for as long as they stay the same.
    pub fn terms(&self) -> Option<&Arc<Terms>> {
        self.goal.as_ref().map(|goal| &goal.terms)
    }

    /// Completes a session that was read from its JSON.
    pub fn with_terms(mut self, terms: Terms) -> Self {
        if let Some(goal) = &mut self.goal {
            goal.terms = terms.into();
        }
        self
    }

    /// The goal, unless it was completed or cleared.
    pub(crate) fn open_goal(&self) -> Option<&GoalState> {
        self.goal.as_ref().filter(|goal| goal.phase.is_open())
    }

    pub(crate) fn active_goal(&self) -> Option<&GoalState> {
        self.goal.as_ref().filter(|goal| goal.phase == Phase::Active)
    }

    /// The running turn, if it is a round of the current goal.
    pub(crate) fn running_round(&self) -> Option<&Turn> {
        let goal = &self.goal.as_ref()?.id;
        self.host
            .turn
            .as_ref()
            .filter(|turn| turn.command.is_some() && turn.loop_id.is_none() && turn.goal.as_ref() == Some(goal))
    }
}
