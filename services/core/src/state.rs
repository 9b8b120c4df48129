//! What is known of a session. Only [`Session::apply`] changes it.
//!
//! This is a [stored format](crate::stored): add fields with defaults, and never change a number. Rows of format 1 are
//! JSON, and read by the fields' names.

use std::sync::Arc;

use goalpost_schemas::internal::{Calls, TurnDigest};
use goalpost_schemas::{
    CheckOutcome, Claim, Command, GoalUsage, Hash, ItemStatus, Millis, Owner, Phase, Progress, Reason, ReasonCode,
    SessionId, TenantId, WaitingOn,
};
use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::loops::Loops;
use crate::stored::named;
use crate::terms::Terms;

/// Leaves defaults out of what is stored.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub struct Session {
    #[cbor(n(0), with = "named")]
    pub(crate) tenant: TenantId,
    #[cbor(n(1), with = "named")]
    pub(crate) id: SessionId,
    #[n(2)]
    pub(crate) log_seq: u64,
    #[n(3)]
    pub(crate) command_seq: u64,
    #[n(4)]
    pub(crate) updated_at: Millis,
    #[n(5)]
    pub(crate) host: Host,
    #[n(6)]
    pub(crate) goal: Option<GoalState>,
    #[serde(default)]
    #[cbor(n(7), with = "named", skip_if = "is_default")]
    pub(crate) loops: Loops,
    /// The latest commands, but for rounds, runs and interrupts, which follow from the rest of the state.
    #[serde(default)]
    #[cbor(n(8), with = "named")]
    pub(crate) outbox: Vec<Command>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Encode, Decode)]
#[serde(default)]
pub(crate) struct Host {
    #[n(0)]
    pub turn: Option<Turn>,
    #[n(1)]
    pub inbox: Vec<String>,
    #[n(2)]
    pub holds: Vec<Hold>,
    /// The last event, or when the goal began to wait for what it now waits for.
    #[n(3)]
    pub quiet_since: Millis,
    #[n(4)]
    pub last_event_seq: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Turn {
    /// The log entry that began it.
    #[n(0)]
    pub seq: u64,
    /// The goal that was current then.
    #[n(1)]
    pub goal: Option<String>,
    /// The command that it claimed. A person's turn has none.
    #[n(2)]
    pub command: Option<u64>,
    /// The loop that it is a run of.
    #[n(3)]
    pub loop_id: Option<u64>,
    /// Stands still under a hold.
    #[n(4)]
    pub clock: Stopwatch,
    /// The `seq` of the command that told the host to stop it.
    #[n(5)]
    pub interrupt: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Hold {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub expires_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(default)]
pub(crate) struct Stopwatch {
    #[serde(skip_serializing_if = "is_default")]
    #[n(0)]
    pub counted: Millis,
    #[n(1)]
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

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct GoalState {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub revision: u64,
    #[n(2)]
    pub created_at: Millis,
    #[serde(default)]
    #[cbor(skip)]
    pub terms: Arc<Terms>,
    #[cbor(n(3), with = "named")]
    pub phase: Phase,
    /// Present exactly when the goal is not armed.
    #[n(4)]
    pub stopped: Option<Stopped>,
    #[cbor(n(5), with = "named")]
    pub waiting: Option<(WaitingOn, Millis)>,
    #[n(6)]
    pub items: Vec<ItemState>,
    #[n(7)]
    pub budget: Budget,
    #[n(8)]
    pub offer: Option<Offer>,
    #[serde(default)]
    #[n(9)]
    pub notes: Notes,
    #[n(10)]
    pub judging: Judging,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Stopped {
    #[cbor(n(0), with = "named")]
    pub reason: Reason,
    #[n(1)]
    pub seq: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Offer {
    #[n(0)]
    pub command: u64,
    #[n(1)]
    pub round: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Encode, Decode)]
#[serde(default)]
pub(crate) struct Budget {
    /// The highest number ever offered.
    #[n(0)]
    pub rounds: u64,
    /// The highest number that will not be used again.
    #[n(1)]
    pub spent: u64,
    #[n(2)]
    pub stalls: u64,
    #[n(3)]
    pub failures: u64,
    #[n(4)]
    pub retry_at: Option<Millis>,
    #[n(5)]
    pub runtime: Stopwatch,
    #[n(6)]
    pub usage: GoalUsage,
}

/// The agent's own words. The verifier never sees them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Encode, Decode)]
#[serde(default)]
pub(crate) struct Notes {
    #[n(0)]
    pub restatement: Option<String>,
    #[cbor(n(1), with = "named")]
    pub progress: Vec<Progress>,
    #[cbor(n(2), with = "named")]
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Encode, Decode)]
#[serde(default)]
pub(crate) struct Judging {
    #[n(0)]
    pub baseline: Option<String>,
    #[n(1)]
    pub calls: Calls,
    #[n(2)]
    pub last_turn: Option<EndedTurn>,
    #[n(3)]
    pub verification: Option<Verification>,
    /// What the last decoded verdict saw.
    #[n(4)]
    pub last_verdict: Option<Seen>,
    /// The diff of the last judged turn.
    #[n(5)]
    pub last_diff: Option<Hash>,
    #[n(6)]
    pub feedback: Option<String>,
    /// Judged turns in a row after which only findings stood in the way.
    #[n(7)]
    pub findings_alone: u64,
    #[n(8)]
    pub findings_made: u64,
}

/// The goal's last successful turn that came with a diff.
#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct EndedTurn {
    #[n(0)]
    pub seq: u64,
    #[n(1)]
    pub digest: TurnDigest,
    /// Only a round can stall, and only the first time it is judged.
    #[serde(default)]
    #[n(2)]
    pub may_stall: bool,
    #[serde(default)]
    #[n(3)]
    pub judged: bool,
    /// A turn has begun or a call has changed files since.
    #[serde(default)]
    #[n(4)]
    pub outdated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Verification {
    #[n(0)]
    pub seq: u64,
    #[n(1)]
    pub asked_at: Millis,
    #[serde(default)]
    #[n(2)]
    pub calls: Calls,
    #[n(3)]
    pub fingerprint: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct Seen {
    #[n(0)]
    pub diff: Option<Hash>,
    #[serde(default)]
    #[n(1)]
    pub last_call: u64,
    #[n(2)]
    pub fingerprint: Hash,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub(crate) struct ItemState {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub kind: ItemKind,
    #[cbor(n(2), with = "named")]
    pub status: ItemStatus,
    #[n(3)]
    pub reason: Option<String>,
    #[serde(default)]
    #[n(4)]
    pub evidence: Vec<String>,
    /// The last decoded verdict found it unmet, and it was not edited since.
    #[serde(default)]
    #[n(5)]
    pub found_unmet: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[cbor(flat)]
pub(crate) enum ItemKind {
    #[n(0)]
    Objective,
    /// An index into the terms' criteria.
    #[n(1)]
    Criterion(#[n(0)] usize),
    #[n(2)]
    Todo {
        #[n(0)]
        text: String,
        #[n(1)]
        acceptance: Option<String>,
    },
    #[n(3)]
    Finding(#[n(0)] goalpost_schemas::internal::Finding),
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

    /// Completes a session that was read without its terms.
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
