//! Folds the log again, and compares the result with the sessions' rows or writes it to them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashSet;
use goalpost_core::{Fact, Session};
use goalpost_schemas::{Hash, SHARDS, SessionKey};
use goalpost_store::{Batch, Lease, Listing, LogRow, Projection, SessionRow, Store};
use serde::Serialize;

use crate::cache::Seen;

const SESSIONS_PER_PAGE: usize = 500;
const DIFFERENCES_LISTED: usize = 100;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    pub sessions: u64,
    pub entries: u64,
    /// Sessions whose row was not what their log says.
    pub differing: u64,
    /// Those of them whose row was rebuilt.
    pub rebuilt: u64,
    /// The first of the differing.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    /// `tenant/session`, or the key where the names are not known.
    pub session: String,
    pub cause: String,
}

#[derive(Default)]
struct Fold {
    session: Option<Session>,
    seen: Seen,
    damage: Option<String>,
}

/// With `only_check` it writes nothing and disturbs no driver. Otherwise drivers give up their partitions until it ends.
pub async fn replay(store: &Store, only_check: bool) -> Result<Replayed> {
    let mut lease = if only_check { None } else { Some(take_every_partition(store).await?) };
    let (mut report, mut after) = (Replayed::default(), None);
    loop {
        let mut folds: BTreeMap<SessionKey, Fold> = BTreeMap::new();
        let fold = |key, row| folds.entry(key).or_default().add(row);
        let (rows, next) = store.replay_page(after, SESSIONS_PER_PAGE, fold).await?;
        let mut repairs = Vec::new();
        for key in folds.keys().chain(rows.keys()).collect::<BTreeSet<_>>() {
            let (fold, row) = (folds.get(key), rows.get(key));
            let session = fold.and_then(|fold| fold.session.as_ref());
            report.sessions += 1;
            report.entries += session.map_or(0, Session::log_seq);
            let Some(cause) = difference(fold, row) else { continue };
            report.add(
                session.map_or(key.to_string(), |session| format!("{}/{}", session.tenant(), session.id())),
                cause,
            );
            repairs.extend(fold.and_then(|fold| fold.repair(*key, row.and_then(|row| row.as_ref().ok()))));
        }
        if let Some(lease) = &mut lease {
            let sessions = repairs
                .iter()
                .map(|(key, session, ids, listing)| SessionRow::new(*key, session, ids).listed(listing, true));
            lease.commit(Batch { sessions: sessions.collect(), ..Batch::default() }).await?;
            lease.renew().await?;
            report.rebuilt += repairs.len() as u64;
        }
        after = next;
        if after.is_none() {
            break;
        }
    }
    if let Some(lease) = lease {
        lease.leave().await?;
    }
    Ok(report)
}

async fn take_every_partition(store: &Store) -> Result<Lease> {
    let mut lease = Lease::join(store, "replay", &[], true).await?;
    let handover = async {
        while lease.renew().await?.shards.len() < SHARDS {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::Ok(())
    };
    let waited = tokio::time::timeout(HANDOVER_TIMEOUT, handover).await;
    waited.context("the partitions were not handed over; is another replay running?")??;
    Ok(lease)
}

impl Replayed {
    fn add(&mut self, session: String, cause: String) {
        self.differing += 1;
        if self.differences.len() < DIFFERENCES_LISTED {
            self.differences.push(Difference { session, cause });
        }
    }
}

type Repair<'a> = (SessionKey, &'a Session, Vec<Hash>, Listing);

impl Fold {
    fn add(&mut self, row: goalpost_store::Result<LogRow>) {
        if self.damage.is_none() {
            self.damage = row.map_err(|error| error.to_string()).and_then(|row| self.apply(&row)).err();
        }
    }

    fn apply(&mut self, row: &LogRow) -> Result<(), String> {
        for entry in &row.entries {
            if let (None, Fact::Opened { tenant, session }) = (&self.session, &entry.fact) {
                self.session = Some(Session::new(tenant.clone(), session.clone()));
            }
            self.session.as_mut().ok_or("its start is missing")?.apply(entry, row.at);
            self.seen.record(entry);
        }
        let is_whole = self.session.as_ref().is_some_and(|session| session.log_seq() == row.last_seq);
        if is_whole { Ok(()) } else { Err(format!("entries before {} are missing", row.last_seq)) }
    }

    /// A row is never rebuilt from a damaged log, since the row may be all that is left.
    fn repair(&self, key: SessionKey, row: Option<&Projection>) -> Option<Repair<'_>> {
        let session = self.session.as_ref().filter(|_| self.damage.is_none())?;
        let older: HashSet<&Hash> = row.iter().flat_map(|row| &row.older_ids).collect();
        let ids = self.seen.recent.iter().filter(|id| !older.contains(id)).copied().collect();
        Some((key, session, ids, Listing::of(session, session.wake_at())))
    }
}

fn difference(fold: Option<&Fold>, row: Option<&goalpost_store::Result<Projection>>) -> Option<String> {
    let (fold, session, row) = match (fold, row) {
        (Some(Fold { damage: Some(damage), .. }), _) => return Some(format!("its log is damaged: {damage}")),
        (None | Some(Fold { session: None, .. }), _) => return Some("it has a row but no log".to_owned()),
        (_, None) => return Some("it has no row".to_owned()),
        (_, Some(Err(error))) => return Some(error.to_string()),
        (Some(fold @ Fold { session: Some(session), .. }), Some(Ok(row))) => (fold, session, row),
    };
    let columns = (session.log_seq(), session.command_seq(), session.job_id().is_some());
    let wakes_in_time = session.wake_at().is_none_or(|due| row.listing.wake_at.is_some_and(|at| at <= due));
    let cause = if row.session != *session {
        "its state differs"
    } else if columns != (row.log_seq, row.command_seq, row.verifying)
        || row.listing != Listing::of(session, row.listing.wake_at)
    {
        "its columns differ from its state"
    } else if !wakes_in_time {
        "it would wake too late"
    } else if row.older_ids.iter().chain(&row.recent_ids).copied().collect::<HashSet<_>>() != fold.seen.all {
        "its known event ids differ"
    } else {
        return None;
    };
    Some(cause.to_owned())
}
