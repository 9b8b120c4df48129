//! What a release stored opens, whole, in every later one. These files are never rewritten.

use goalpost_core::{Entry, Session};
use goalpost_schemas::Millis;

use crate::script::Script;

/// A simulated session's log, one entry a line, and then its row.
const FORMAT_1: &str = include_str!("format_1.jsonl");

#[test]
fn a_log_and_a_row_of_format_1_still_agree() {
    let (log, row) = FORMAT_1.trim_end().rsplit_once('\n').unwrap();
    let mut session = Script::new().session;
    for line in log.lines() {
        let (at, entry): (Millis, Entry) = serde_json::from_str(line).unwrap();
        session.apply(&entry, at);
    }
    assert_eq!(session, serde_json::from_str::<Session>(row).unwrap());
}
