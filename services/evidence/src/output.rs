//! The useful part of a command's output.

use std::borrow::Cow;

use goalpost_schemas::text::clip;

use crate::pattern::Pattern;

/// Lines kept after one that reports a failure, since the expected and actual values usually follow it.
const LINES_AFTER_FAILURE: usize = 3;
const MAX_FAILURE_BYTES: usize = 600;
const GAP: &str = "\n[…]\n";

static FAILURE: Pattern = Pattern::new(concat!(
    r"\bFAIL|\bFail(?:ed|ure)\b|\bERROR\b|(?:Error|Exception)[:(\n]|\berror(?:\[\w+\]| \w+)?:|\bpanic(?:ked|:)",
    r"|Traceback|[Aa]ssertion .{0,80}failed|Segmentation fault|\bfatal:|(?m:^(?:E  |not ok |\s{0,8}(?u:[✕✗✖×●]) ))",
));

static TERMINAL_CODES: Pattern = Pattern::new(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]");

/// The text without colours, and without control characters other than tabs and line feeds.
pub fn plain(text: &str) -> Cow<'_, str> {
    let is_control = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f);
    // A fold has no early exit, so it is vectorised.
    if text.bytes().fold(false, |found, byte| found | is_control(byte)) {
        return TERMINAL_CODES.replace_all(text, "");
    }
    text.into()
}

/// At most `max_bytes`: the start, the first failures reported in between, and the end.
pub fn excerpt(output: &str, max_bytes: usize) -> String {
    let output = plain(output);
    let output = output.trim_end();
    if output.len() <= max_bytes {
        return output.to_owned();
    }
    let head = output.floor_char_boundary(max_bytes / 8);
    let middle = &output[head..output.ceil_char_boundary(output.len() - max_bytes / 3)];
    let failures = failures(middle, max_bytes / 2);
    if failures.is_empty() {
        return clip(output, max_bytes).into_owned();
    }
    let tail = max_bytes.saturating_sub(head + failures.len() + GAP.len());
    [&output[..head], &failures, GAP, &output[output.ceil_char_boundary(output.len() - tail)..]].concat()
}

fn failures(mut text: &str, max_bytes: usize) -> String {
    let mut kept = String::new();
    while let Some(found) = FAILURE.find(text) {
        let room = max_bytes.saturating_sub(kept.len() + GAP.len()).min(MAX_FAILURE_BYTES);
        let line_start = text[..found.start()].rfind('\n').map_or(0, |at| at + 1);
        let start = text.floor_char_boundary(line_start.max(found.start().saturating_sub(room / 3)));
        let lines = text[start..text.floor_char_boundary(start + room)].split_inclusive('\n');
        let end = start + lines.take(1 + LINES_AFTER_FAILURE).map(str::len).sum::<usize>();
        if end < found.end() {
            break;
        }
        kept.push_str(if start > 0 || kept.is_empty() { GAP } else { "" });
        kept.push_str(&text[start..end]);
        text = &text[end..];
    }
    kept
}
