//! Plays agent hosts against an engine: goalpost, or its peer.

mod goalpost;
mod loops;
mod nats;
mod resend;
mod restate;

use goalpost_schemas::text::one_line;
use serde::Serialize;

pub use self::goalpost::Goalpost;
pub use self::resend::Resends;
pub use self::restate::Restate;
use crate::work::Turn;

const MAX_FAULT_BYTES: usize = 400;

/// What a host is told after a turn.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    NextRound {
        /// The prompt quotes the verdict on this very turn, or its failed check.
        quotes_turn: bool,
    },
    Completed,
    Blocked(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultKind {
    /// No answer came, or something acknowledged is missing.
    Lost,
    Repeated,
    Disarmed,
    Wrong,
}

/// Something that a correct engine never does. One fails the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub detail: String,
}

impl FaultKind {
    pub fn because(self, detail: impl AsRef<str>) -> Fault {
        Fault { kind: self, detail: one_line(detail.as_ref(), MAX_FAULT_BYTES) }
    }
}

pub trait Hosts: Send + Sync + 'static {
    type Session: Send;

    /// Gives the session a goal with this number, and waits until its first round is on offer.
    fn open(&self, session: u64, goal: u64) -> impl Future<Output = Result<Self::Session, Fault>> + Send;

    /// Carries out the round on offer, and waits to be told what follows.
    fn carry_out(&self, session: &mut Self::Session, turn: Turn) -> impl Future<Output = Result<Told, Fault>> + Send;

    fn resends(&self) -> &Resends;
}
