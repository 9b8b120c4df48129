//! Loops: one more thing that the loop table may offer, after people and after the goal.

mod apply;
mod person;
mod runs;
mod view;

use goalpost_schemas::{LoopKind, LoopLimits, LoopOptions, Millis, Phase, Reason, Tokens};
use serde::{Deserialize, Serialize};

pub use self::person::check_loop;
pub(crate) use self::runs::RunEnd;
use crate::state::{Stopwatch, is_default};

/// A stored format, like the rest of the session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Loops {
    pub all: Vec<LoopState>,
    /// The command on offer, and the id of its loop.
    pub offer: Option<(u64, u64)>,
    /// The kinds that the host said it can do.
    pub host_kinds: Option<Vec<LoopKind>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoopState {
    /// The log entry that made it. A name can be used again; this cannot.
    pub id: u64,
    pub created_at: Millis,
    pub terms: LoopTerms,
    pub phase: Phase,
    pub reason: Option<Reason>,
    /// Absent while it waits for a watched path alone.
    pub due: Option<Millis>,
    pub runs: u64,
    pub failures: u64,
    /// The log entry and the instant of its last start.
    pub last_run: Option<(u64, Millis)>,
    pub last_failure: Option<String>,
    pub usage: Tokens,
    pub runtime: Stopwatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopTerms {
    pub name: String,
    pub kind: LoopKind,
    pub interval_s: u64,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: LoopOptions,
    pub limits: LoopLimits,
}

impl LoopTerms {
    /// Whether its runs call a model.
    fn spends(&self) -> bool {
        self.kind != LoopKind::Shell
    }

    fn due_after(&self, at: Millis) -> Option<Millis> {
        let waits_for_changes = self.interval_s == 0 && !self.options.watch.is_empty();
        (!waits_for_changes).then(|| at.saturating_add(self.interval_s.saturating_mul(1000)))
    }
}

impl Loops {
    pub fn by_id(&self, id: u64) -> Option<&LoopState> {
        self.all.iter().find(|state| state.id == id)
    }

    pub fn by_name(&self, name: &str) -> Option<&LoopState> {
        self.all.iter().find(|state| state.terms.name == name)
    }

    pub fn active(&self) -> impl Iterator<Item = &LoopState> {
        self.all.iter().filter(|state| state.phase == Phase::Active)
    }
}
