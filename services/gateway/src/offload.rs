//! Takes evidence that is too large for a message out of its events. The driver then sees only digests.

use std::mem::take;

use goalpost_evidence::{call_for_storage, digest};
use goalpost_schemas::internal::{StoredEvidence, TurnDigest, TurnEvidence};
use goalpost_schemas::{Event, EventKind, Hash, SessionKey, ToolCall, is_own_tool, json};

use crate::Gateway;
use crate::api::Result;

enum Piece {
    Call(ToolCall),
    Turn(TurnEvidence),
}

pub async fn store_evidence(
    gateway: &Gateway,
    key: SessionKey,
    mut events: Vec<Event>,
) -> Result<(Vec<Event>, Vec<StoredEvidence>)> {
    let pieces: Vec<_> = events.iter_mut().enumerate().filter_map(|(at, event)| Some((at, empty(event)?))).collect();
    let session = gateway.store.session(key).await?.filter(|session| session.has_open_goal());
    let Some(protect) = session.and_then(|session| Some(session.summary()?.protect.to_vec())) else {
        return Ok((events, Vec::new()));
    };
    let prepare = move |(event, piece): (usize, Piece)| {
        let (body, digest) = piece.prepare(&protect);
        let blob = Hash::of([&body]);
        (StoredEvidence { event, blob, digest }, (blob, body))
    };
    let (stored, blobs): (Vec<_>, Vec<_>) = gateway.compute(move || pieces.into_iter().map(prepare).unzip()).await?;
    gateway.store.put_blobs(key, &blobs).await?;
    Ok((events, stored))
}

/// Empties the event of its evidence, and returns that unless it is of a kind which is never judged.
fn empty(event: &mut Event) -> Option<Piece> {
    match &mut event.kind {
        EventKind::ToolFinished(call) => {
            let (input, output) = (take(&mut call.input), take(&mut call.output));
            (!is_own_tool(&call.tool)).then(|| Piece::Call(ToolCall { input, output, ..call.clone() }))
        }
        EventKind::Succeeded(turn) => {
            let checks = turn.checks.take().unwrap_or_default();
            turn.diff.as_mut().map(|diff| Piece::Turn(TurnEvidence { diff: take(diff), checks }))
        }
        _ => None,
    }
}

impl Piece {
    fn prepare(self, protect: &[String]) -> (Vec<u8>, Option<TurnDigest>) {
        match self {
            Self::Call(call) => (json::bytes(&call_for_storage(call)), None),
            Self::Turn(turn) => (turn.to_stored(), Some(digest(&turn, protect))),
        }
    }
}
