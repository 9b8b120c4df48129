//! Every subject. None holds a session's name, which may contain dots, spaces and wildcards.

use std::sync::LazyLock;

use async_nats::Subject;
use goalpost_schemas::{SHARDS, SessionKey, TenantId};

/// [Parcels](crate::parcels) of `JobNews` after each commit that asks for or withdraws a verification.
pub const JOBS: &str = "goalpost.v1.jobs";
/// Every session's `SessionCommands`.
pub const ALL_COMMANDS: &str = "goalpost.v1.commands.>";
/// Tells drivers that a lane came or went, so that they need not wait for their next look.
pub const REBALANCE: &str = "goalpost.v1.rebalance";
/// An empty request, answered with the verifier queue's `QueueStatus`.
pub const QUEUE_STATUS: &str = "goalpost.v1.verify.status";
/// A request with a tenant and a session, answered with what holds up the session's job, or null.
pub const JOB_STATUS: &str = "goalpost.v1.verify.job";
/// The id of a tenant whose settings have changed. It only hastens what would be noticed anyway.
pub const TENANT_CHANGED: &str = "goalpost.v1.verify.tenant";

/// Each gateway that takes requests says so here twice a second. Drivers that hear none stop the clocks.
pub const BEACON: &str = "goalpost.v1.beacon";

const EVENTS: &str = "goalpost.v1.events.";
const PING: &str = "goalpost.v1.ping.";

/// What a message to a shard holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// An `Envelope` from one of goalpost's services.
    Input,
    /// An `EventBatch` from a host. Its own subject lets NATS permissions keep hosts from sending anything else.
    Events,
    Ping,
}

pub fn inputs(shard: u8) -> Subject {
    static SUBJECTS: LazyLock<Vec<Subject>> =
        LazyLock::new(|| (0..SHARDS).map(|shard| format!("goalpost.v1.inputs.{shard:02x}").into()).collect());
    SUBJECTS[usize::from(shard)].clone()
}

pub fn events(shard: u8) -> String {
    format!("{EVENTS}{shard:02x}")
}

pub fn ping(shard: u8) -> String {
    format!("{PING}{shard:02x}")
}

/// All that is sent to one shard.
pub fn shard(shard: u8) -> String {
    format!("goalpost.v1.*.{shard:02x}")
}

pub fn kind(subject: &str) -> Kind {
    if subject.starts_with(EVENTS) {
        Kind::Events
    } else if subject.starts_with(PING) {
        Kind::Ping
    } else {
        Kind::Input
    }
}

pub fn commands(tenant: &TenantId, key: SessionKey) -> String {
    format!("goalpost.v1.commands.{tenant}.{key}")
}

pub fn tenant_commands(tenant: &TenantId) -> String {
    format!("goalpost.v1.commands.{tenant}.*")
}

/// The tenant and session of a [`commands`] subject, so that a reader can skip a message without parsing it.
pub fn parse_commands(subject: &str) -> Option<(&str, SessionKey)> {
    let (tenant, key) = subject.strip_prefix("goalpost.v1.commands.")?.split_once('.')?;
    Some((tenant, SessionKey(key.parse().ok()?)))
}
