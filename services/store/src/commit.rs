//! A batch's writes, and the one call that commits them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use goalpost_core::{Entry, Session};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{Hash, Millis, Phase, ReasonCode, SessionKey, Source, TenantId, Tokens, Webhook, json};

use tokio_postgres::types::ToSql;

use crate::{Lease, Result, bigint, hash_uuid, key_uuid};

const SEARCHED_BYTES: usize = 300;
const PARAMETERS: usize = 55;

/// The columns that sessions are found by. They seldom change, and a commit that leaves them alone is cheaper.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub phase: Option<Phase>,
    pub code: Option<ReasonCode>,
    pub goal_created_at: Option<Millis>,
    pub search: Option<String>,
    pub in_progress: bool,
    pub has_loops: bool,
    pub wake_at: Option<Millis>,
}

impl Listing {
    pub fn of(session: &Session, wake_at: Option<Millis>) -> Self {
        let goal = session.summary();
        let search = goal.map(|goal| {
            let objective = &goal.objective[..goal.objective.floor_char_boundary(SEARCHED_BYTES)];
            one_line(&[session.id().as_str(), goal.name.unwrap_or_default(), objective].join(" "), usize::MAX)
                .to_lowercase()
        });
        Self::with_search(session, wake_at, search)
    }

    pub fn with_search(session: &Session, wake_at: Option<Millis>, search: Option<String>) -> Self {
        let goal = session.summary();
        Self {
            phase: goal.map(|goal| goal.phase),
            code: goal.and_then(|goal| goal.code),
            goal_created_at: goal.map(|goal| goal.created_at),
            search,
            in_progress: session.in_progress(),
            has_loops: session.has_open_loop(),
            wake_at,
        }
    }
}

pub struct SessionRow<'a> {
    key: SessionKey,
    session: &'a Session,
    recent_ids: &'a [Hash],
    /// Present for a new session, and when it or the terms changed.
    listing: Option<&'a Listing>,
    state: Vec<u8>,
    /// Present when they changed.
    terms: Option<String>,
}

impl<'a> SessionRow<'a> {
    /// Writes the state of a session that has a row, and leaves the rest of that row alone.
    pub fn new(key: SessionKey, session: &'a Session, recent_ids: &'a [Hash]) -> Self {
        Self { key, session, recent_ids, listing: None, state: session.to_stored(), terms: None }
    }

    /// Writes the listing too, and makes the row if there is none.
    pub fn listed(self, listing: &'a Listing, with_terms: bool) -> Self {
        let terms = self.session.terms().filter(|_| with_terms).map(json::write);
        Self { listing: Some(listing), terms, ..self }
    }

    pub fn sizes(&self) -> RowSizes {
        RowSizes { state: self.state.len(), terms: self.terms.as_ref().map(String::len) }
    }
}

/// In bytes, of the columns that were read or written.
#[derive(Clone, Copy)]
pub struct RowSizes {
    pub state: usize,
    pub terms: Option<usize>,
}

pub enum EvidenceBody {
    Inline(Vec<u8>),
    Blob(Hash),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    pub rounds: u64,
    pub tokens: Tokens,
}

/// Purges are made first. A session appears at most once in `sessions` and in `log`.
#[derive(Default)]
pub struct Batch<'a> {
    /// The commit fails after this instant.
    pub deadline: Option<Millis>,
    pub purged: Vec<SessionKey>,
    pub evidence_purged: Vec<SessionKey>,
    pub sessions: Vec<SessionRow<'a>>,
    /// The entries that brought the session to where it is.
    pub log: Vec<(SessionKey, &'a Session, &'a [Entry])>,
    /// Ids that leave a session's row, under the `seq` that its log had reached.
    pub seen: Vec<(SessionKey, u64, &'a [Hash])>,
    /// Under a log `seq`, with whether it is a call.
    pub evidence: Vec<(SessionKey, u64, bool, &'a EvidenceBody)>,
    pub replies: Vec<(SessionKey, Hash, &'a [u8])>,
    /// By tenant, source and model.
    pub usage: BTreeMap<(&'a TenantId, Source, &'a str), Spending>,
    /// Kept only for tenants that have a webhook.
    pub webhooks: Vec<(SessionKey, &'a Webhook)>,
}

impl Lease {
    /// Fails, and writes nothing, if the lease was lost. After a timeout or a lost connection its fate is unknown.
    pub async fn commit(&mut self, batch: Batch<'_>) -> Result<()> {
        static CALL: LazyLock<String> = LazyLock::new(|| {
            let parameters: Vec<String> = (1..=PARAMETERS).map(|number| format!("${number}")).collect();
            format!("SELECT commit_batch({})", parameters.join(", "))
        });
        macro_rules! column {
            ($rows:expr, $row:pat => $value:expr) => {
                &$rows.iter().map(|$row| $value).collect::<Vec<_>>()
            };
        }
        let Batch { sessions, log, seen, evidence, replies, usage, webhooks, .. } = &batch;
        let puts: Vec<_> = sessions.iter().filter_map(|row| Some((row, row.listing?))).collect();
        let updates: Vec<_> = sessions.iter().filter(|row| row.listing.is_none()).collect();
        let parameters: [&(dyn ToSql + Sync); PARAMETERS] = [
            &self.token,
            &self.batch,
            &batch.deadline.map(bigint),
            &self.first_shard,
            column!(batch.purged, key => key_uuid(*key)),
            column!(batch.evidence_purged, key => key_uuid(*key)),
            column!(puts, (row, _) => key_uuid(row.key)),
            column!(puts, (row, _) => row.session.tenant().as_str()),
            column!(puts, (row, _) => row.session.id().as_str()),
            column!(puts, (_, listing) => listing.phase.map(Phase::as_str)),
            column!(puts, (_, listing) => listing.code.map(ReasonCode::as_str)),
            column!(puts, (_, listing) => listing.goal_created_at.map(bigint)),
            column!(puts, (_, listing) => &listing.search),
            column!(puts, (_, listing) => listing.wake_at.map(bigint)),
            column!(puts, (_, listing) => listing.in_progress),
            column!(puts, (_, listing) => listing.has_loops),
            column!(puts, (row, _) => &row.terms),
            column!(puts, (row, _) => bigint(row.session.log_seq())),
            column!(puts, (row, _) => bigint(row.session.command_seq())),
            column!(puts, (row, _) => bigint(row.session.updated_at())),
            column!(puts, (row, _) => row.session.job_id().is_some()),
            column!(puts, (row, _) => packed(row.recent_ids)),
            column!(puts, (row, _) => &row.state[..]),
            column!(updates, row => key_uuid(row.key)),
            column!(updates, row => bigint(row.session.log_seq())),
            column!(updates, row => bigint(row.session.command_seq())),
            column!(updates, row => bigint(row.session.updated_at())),
            column!(updates, row => row.session.job_id().is_some()),
            column!(updates, row => packed(row.recent_ids)),
            column!(updates, row => &row.state[..]),
            column!(log, (key, ..) => key_uuid(*key)),
            column!(log, (_, session, _) => bigint(session.log_seq())),
            column!(log, (_, session, _) => bigint(session.updated_at())),
            column!(log, (.., entries) => json::write(entries)),
            column!(seen, (key, ..) => key_uuid(*key)),
            column!(seen, (_, seq, _) => bigint(*seq)),
            column!(seen, (.., ids) => packed(ids)),
            column!(evidence, (key, ..) => key_uuid(*key)),
            column!(evidence, (_, seq, ..) => bigint(*seq)),
            column!(evidence, (_, _, is_call, _) => *is_call),
            column!(evidence, (.., body) => body.blob().map(hash_uuid)),
            column!(evidence, (.., body) => body.inline()),
            column!(replies, (key, ..) => key_uuid(*key)),
            column!(replies, (_, request, _) => hash_uuid(*request)),
            column!(replies, (.., reply) => *reply),
            column!(usage, ((tenant, ..), _) => tenant.as_str()),
            column!(usage, ((_, source, _), _) => source.as_str()),
            column!(usage, ((.., model), _) => *model),
            column!(usage, (_, spent) => bigint(spent.rounds)),
            column!(usage, (_, spent) => bigint(spent.tokens.input)),
            column!(usage, (_, spent) => bigint(spent.tokens.output)),
            column!(usage, (_, spent) => spent.tokens.cost_usd),
            column!(webhooks, (_, webhook) => webhook.data.tenant.as_str()),
            column!(webhooks, (key, _) => key_uuid(*key)),
            column!(webhooks, (_, webhook) => json::write(webhook)),
        ];
        self.call(&CALL, &parameters).await?;
        self.batch += 1;
        Ok(())
    }
}

impl EvidenceBody {
    pub fn inline(&self) -> Option<&[u8]> {
        if let Self::Inline(body) = self { Some(body) } else { None }
    }

    fn blob(&self) -> Option<Hash> {
        if let Self::Blob(hash) = self { Some(*hash) } else { None }
    }
}

fn packed(ids: &[Hash]) -> Vec<u8> {
    ids.iter().map(|id| id.0).collect::<Vec<_>>().into_flattened()
}
