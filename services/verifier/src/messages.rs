//! What the dispatcher and its workers say to each other. Any of it may be lost.

use std::sync::Arc;
use std::time::Duration;

use goalpost_bus::async_nats::Subject;
use goalpost_bus::{Bus, Message, parcels};
use goalpost_schemas::internal::{Job, JobId};
use goalpost_schemas::{Hash, Millis, SessionId, TenantId, VerifierSettings, json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Workers send a [`Report`] here.
pub const REPORTS: &str = "goalpost.v1.verify.reports";
/// A new dispatcher asks every worker for a heartbeat.
pub const ROLL_CALL: &str = "goalpost.v1.verify.roll-call";
/// A dispatcher that stops tells the others to try for its lease.
pub const VACANCY: &str = "goalpost.v1.verify.vacancy";

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Drawn at random when a process starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

impl WorkerId {
    /// Where it receives parcels of [`Assignment`].
    pub fn subject(self) -> String {
        format!("goalpost.v1.verify.work.{:016x}", self.0)
    }
}

/// The worker in this process, whose assignments need not go out to NATS and back. Its free slots bound them.
#[derive(Clone)]
pub struct OwnWorker {
    pub id: WorkerId,
    pub assignments: tokio::sync::mpsc::UnboundedSender<Vec<Assignment>>,
}

/// A short name for a job, the same in every process, so that one heartbeat can list all that a worker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket(pub u64);

impl Ticket {
    pub fn of(tenant: &TenantId, session: &SessionId, job: &JobId) -> Self {
        let seq = job.seq.to_le_bytes();
        Self(short_hash([tenant.as_str().as_bytes(), session.as_str().as_bytes(), job.goal.as_bytes(), &seq]))
    }
}

pub fn short_hash<const N: usize>(parts: [&[u8]; N]) -> u64 {
    u128::from_le_bytes(Hash::of(parts).0) as u64
}

/// One attempt at a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub ticket: Ticket,
    pub job: Arc<Job>,
    /// The job's inline evidence, which only its first attempt carries, as its attachment.
    #[serde(skip)]
    pub turn: Option<Box<[u8]>>,
    /// The tenant's own verifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verifier: Option<Arc<VerifierSettings>>,
    /// In place of the model's window, which proved too large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
    /// Make no call, and fail the job for this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub give_up: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub worker: WorkerId,
    /// Calls that it makes at once; 0 when it is stopping.
    pub slots: usize,
    pub ended: Vec<Ended>,
    /// Present in a heartbeat: every job that it still has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<Vec<Ticket>>,
    /// Its last word. Whatever it was given and did not end goes to others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    pub ticket: Ticket,
    /// What the provider counted.
    pub tokens: u64,
    pub next: Next,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// The driver has the verdict, or the job was overtaken.
    Done,
    Retry {
        why: String,
        after_ms: Option<Millis>,
        rate_limited: bool,
    },
    Smaller {
        why: String,
        window: u64,
    },
}

pub async fn publish(bus: &Bus, subject: impl Into<Subject>, message: &impl Serialize) {
    bus.tell(subject.into(), json::bytes(message), None).await;
}

/// Lets a process's last words leave before it ends.
pub async fn flush(bus: &Bus) {
    tokio::time::timeout(FLUSH_TIMEOUT, bus.client().flush()).await.ok();
}

pub fn read<T: DeserializeOwned>(message: &Message) -> Option<T> {
    decode(message, &message.payload)
}

/// Each value with its attachment, if it has one.
pub fn read_parcels<T: DeserializeOwned>(message: &Message) -> impl Iterator<Item = (T, Option<Box<[u8]>>)> {
    parcels::read(&message.payload)
        .map_while(|(value, attached)| Some((decode(message, value)?, (!attached.is_empty()).then(|| attached.into()))))
}

/// Junk on a subject stops nothing.
fn decode<T: DeserializeOwned>(message: &Message, value: &[u8]) -> Option<T> {
    let junk = |_: &_| tracing::warn!(subject = %message.subject, "dropped a message that does not decode");
    serde_json::from_slice(value).inspect_err(junk).ok()
}
