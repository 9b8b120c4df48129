//! Compares what the deployment recorded with what it acknowledged.

use futures::{StreamExt, TryStreamExt, stream};
use goalpost_client::Session;
use goalpost_schemas::{LogEntry, Phase};

use crate::figures::Figures;
use crate::hosts::{Fault, FaultKind};
use crate::roster::{Registrar, Roster};
use crate::tally::Finished;
use crate::work::EventId;

const READS_AT_ONCE: usize = 8;

/// Reads the log and the goal of each sampled session, and adds what is amiss to the figures' faults.
pub async fn audit(figures: &mut Figures, registrar: &Registrar, roster: &Roster) -> anyhow::Result<()> {
    let events_per_turn = figures.scenario.turn.events();
    // A stored session may have had a later goal, and a real provider may leave a goal unmet.
    let knows_the_end = figures.scenario.stored_sessions == 0 && figures.spent_usd.is_none();
    let audit_one = async |finished: Finished| {
        let session = registrar.session(roster, finished.session);
        let mut fault = compare(finished, events_per_turn, &whole_log(&session).await?);
        if fault.is_none() && knows_the_end {
            let end = session.goal().await?.map(|goal| (goal.phase, goal.rounds));
            let wrong =
                || FaultKind::Wrong.because(format!("it is {end:?}, and completed in round {}", finished.rounds));
            fault = (end != Some((Phase::Completed, finished.rounds.into()))).then(wrong);
        }
        anyhow::Ok(fault.map(|fault| (finished.session, fault)))
    };
    let audits = stream::iter(figures.finished.clone()).map(audit_one).buffer_unordered(READS_AT_ONCE);
    let found: Vec<_> = audits.try_collect().await?;
    figures.audited_goals = found.len();
    found.into_iter().flatten().for_each(|(session, fault)| figures.faults.add(session, fault));
    Ok(())
}

/// The log of a loop's session must show each run that its host carried out, once.
pub async fn audit_loop(session: &Session, runs: usize) -> anyhow::Result<Option<Fault>> {
    let logged = whole_log(session).await?.iter().filter(|entry| entry.kind == "loop.ran").count();
    let kind = if logged > runs { FaultKind::Repeated } else { FaultKind::Lost };
    Ok((logged != runs).then(|| kind.because(format!("its loop ran {runs} times, and its log says {logged}"))))
}

pub async fn whole_log(session: &Session) -> goalpost_client::Result<Vec<LogEntry>> {
    let (mut entries, mut after) = (Vec::new(), 0);
    loop {
        let page = session.log(after).await?;
        if page.entries.is_empty() {
            return Ok(entries);
        }
        entries.extend(page.entries);
        after = page.next;
    }
}

/// Every acknowledged event of the goal must be in the log exactly once, and in order.
fn compare(finished: Finished, events_per_turn: usize, log: &[LogEntry]) -> Option<Fault> {
    let id = |round, index| EventId { goal: finished.goal, round, index }.to_string();
    let turns = (1..=finished.rounds).flat_map(|round| (0..events_per_turn).map(move |index| id(round, index)));
    let sent: Vec<_> = std::iter::once(id(0, 0)).chain(turns).collect();
    let prefix = sent[0].trim_end_matches("0-0");
    let ids = log.iter().filter_map(|entry| entry.fields.get("event")?.as_str());
    let logged: Vec<_> = ids.filter(|id| id.starts_with(prefix)).collect();
    if !log.is_sorted_by(|a, b| a.seq < b.seq) {
        return Some(FaultKind::Wrong.because("the log's numbers do not rise"));
    }
    let at =
        (0..sent.len().max(logged.len())).find(|at| sent.get(*at).map(String::as_str) != logged.get(*at).copied())?;
    Some(match (sent.get(at), logged.get(at)) {
        (_, Some(found)) if logged[..at].contains(found) => {
            FaultKind::Repeated.because(format!("{found} is logged twice"))
        }
        (Some(id), _) if !logged.contains(&id.as_str()) => FaultKind::Lost.because(format!("{id} is not in the log")),
        (sent, found) => FaultKind::Wrong.because(format!("the log has {found:?} in place of {sent:?}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict_on(ids: &[&str]) -> Option<FaultKind> {
        let entry = |(seq, id): (usize, &&str)| {
            let entry = serde_json::json!({"seq": seq, "at": "2027-01-01T00:00:00Z", "type": "t", "actor": "host", "event": id});
            serde_json::from_value(entry).unwrap()
        };
        let log: Vec<LogEntry> = ids.iter().enumerate().map(entry).collect();
        compare(Finished { goal: 10, session: 1, rounds: 1 }, 2, &log).map(|fault| fault.kind)
    }

    #[test]
    fn each_event_must_be_there_once_and_in_order() {
        assert_eq!(verdict_on(&["g100-0-0", "g10-0-0", "g10-1-0", "g10-1-1"]), None);
        assert_eq!(verdict_on(&["g10-0-0", "g10-1-0"]), Some(FaultKind::Lost));
        assert_eq!(verdict_on(&["g10-0-0", "g10-1-0", "g10-1-1", "g10-1-1"]), Some(FaultKind::Repeated));
        assert_eq!(verdict_on(&["g10-0-0", "g10-1-1", "g10-1-0"]), Some(FaultKind::Wrong));
    }
}
