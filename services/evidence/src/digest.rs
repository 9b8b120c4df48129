//! What is kept of a turn and of a call.

use goalpost_schemas::internal::{CheckDigest, TurnDigest, TurnEvidence, protect_hash};
use goalpost_schemas::text::{clip, clip_in_place};
use goalpost_schemas::{CheckResult, Hash, ToolCall};

use crate::budget::shares;
use crate::{diff, output, protect, tamper};

/// Twice what a goal may have, since a host may still be running the checks of before an edit.
pub const MAX_CHECKS: usize = 64;
const EXCERPT_BYTES: usize = 10_000;
const STORED_CALL_BYTES: usize = 48 * 1024;
const STORED_INPUT_BYTES: usize = 12 * 1024;

/// All that the state machine needs of a turn, in time linear in its size.
pub fn digest(turn: &TurnEvidence, protect: &[String]) -> TurnDigest {
    let files = diff::files(&turn.diff);
    let globs = protect_hash(protect);
    TurnDigest {
        diff: (!files.is_empty()).then(|| Hash::of([&turn.diff])),
        bytes: turn.diff.len() as u64,
        files: files.len() as u64,
        protect: globs,
        protected: globs.map(|hash| protect::protected_paths(&files, protect, hash)).unwrap_or_default(),
        findings: tamper::findings(&files, &turn.checks),
        checks: check_digests(&turn.checks),
    }
}

/// Cuts the middle out of a long input or output. A long input becomes a string.
pub fn call_for_storage(mut call: ToolCall) -> ToolCall {
    let input = call.input.to_string();
    if input.len() > STORED_INPUT_BYTES {
        call.input = clip(&input, STORED_INPUT_BYTES).into();
    }
    clip_in_place(&mut call.output, STORED_CALL_BYTES - input.len().min(STORED_INPUT_BYTES));
    call
}

fn check_digests(results: &[CheckResult]) -> Vec<CheckDigest> {
    let results = worst_of_each(results);
    let wanted = |result: &&CheckResult| if passed(result) { 0 } else { result.output.len() };
    let shares = shares(results.iter().map(wanted), EXCERPT_BYTES, 0);
    let digest = |(result, share): (&&CheckResult, usize)| CheckDigest {
        command: Hash::of([&result.command]),
        exit_code: result.exit_code,
        excerpt: if share == 0 { String::new() } else { output::excerpt(&result.output, share) },
    };
    results.iter().zip(shares).map(digest).collect()
}

/// One result for each command, a failure if it has any. A command that is dropped has no result, so it fails too.
fn worst_of_each(results: &[CheckResult]) -> Vec<&CheckResult> {
    let mut kept: Vec<&CheckResult> = Vec::new();
    for result in results {
        if let Some(earlier) = kept.iter_mut().find(|earlier| earlier.command == result.command) {
            if passed(earlier) {
                *earlier = result;
            }
        } else if kept.len() < MAX_CHECKS {
            kept.push(result);
        }
    }
    kept
}

fn passed(result: &CheckResult) -> bool {
    result.exit_code == Some(0)
}
