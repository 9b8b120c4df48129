//! Chooses the tool calls to show.

use goalpost_schemas::ToolCall;
use goalpost_schemas::internal::Brief;
use goalpost_schemas::text::{clip, one_line};

use super::frame::{HEADING_BYTES, MARK_BYTES, Section};
use crate::budget::shares;
use crate::output::excerpt;

const LEAST_CALL_BYTES: usize = 1000;
/// A stale call cannot be cited. It only shows how the work was done.
const MAX_STALE_CALL_BYTES: usize = 600;
const MAX_STALE_CALLS: usize = 20;

/// The calls that may be shown, newest first.
pub struct Candidates<'a> {
    calls: Vec<Candidate<'a>>,
    /// How many the goal has had.
    count: u64,
}

struct Candidate<'a> {
    seq: u64,
    call: &'a ToolCall,
    heading: String,
    input: String,
    bytes: usize,
}

impl<'a> Candidates<'a> {
    pub fn new(brief: &Brief, calls: &'a [(u64, ToolCall)]) -> Self {
        let known = brief.calls.unwrap_or_default();
        let stale = calls.partition_point(|(seq, _)| *seq < known.last_change);
        let newest_first = calls[stale.saturating_sub(MAX_STALE_CALLS)..].iter().rev();
        Self {
            calls: newest_first.map(|(seq, call)| Candidate::new(*seq, call, *seq < known.last_change)).collect(),
            count: known.count.max(calls.len() as u64),
        }
    }

    /// What it takes to show them all.
    pub fn bytes(&self) -> usize {
        HEADING_BYTES + self.calls.iter().map(|call| call.bytes).sum::<usize>()
    }

    /// The sections, oldest first, and the id and `seq` of each call in them.
    pub fn fit(self, room: usize) -> (Vec<Section<'a>>, Vec<(String, u64)>) {
        let sizes = self.calls.iter().map(|call| call.bytes);
        let shares = shares(sizes, room.saturating_sub(HEADING_BYTES), LEAST_CALL_BYTES);
        let shown = self.calls.into_iter().zip(shares).rev().filter_map(|(call, share)| call.within(share));
        let (mut sections, shown): (Vec<_>, Vec<_>) = shown.unzip();
        let left_out = self.count - shown.len() as u64;
        if left_out > 0 {
            sections.insert(0, Section::new(format!("left out: {left_out} earlier calls"), ""));
        }
        (sections, shown)
    }
}

impl<'a> Candidate<'a> {
    fn new(seq: u64, call: &'a ToolCall, is_stale: bool) -> Self {
        let heading = format!(
            "call:{} ({}{}{}{})",
            shown_id(&call.call),
            one_line(&call.tool, 60),
            call.exit_code.map(|code| format!(", exit {code}")).unwrap_or_default(),
            if call.changes_files == Some(true) { ", changed files" } else { "" },
            if is_stale { ", stale" } else { "" },
        );
        let input = call.input.to_string();
        let body = input.len() + 1 + call.output.len();
        let bytes = MARK_BYTES + heading.len() + if is_stale { body.min(MAX_STALE_CALL_BYTES) } else { body };
        Self { seq, call, heading, input, bytes }
    }

    fn within(self, share: usize) -> Option<(Section<'a>, (String, u64))> {
        let room = share.checked_sub(MARK_BYTES + self.heading.len() + 1)?;
        let input = clip(&self.input, room.saturating_sub(self.call.output.len()).max(room / 3));
        let body = format!("{input}\n{}", excerpt(&self.call.output, room - input.len()));
        Some((Section::new(self.heading, body), (self.call.call.clone(), self.seq)))
    }
}

/// A call's id as the model reads it.
pub fn shown_id(id: &str) -> String {
    one_line(id, id.len())
}
