//! What a release stored opens, whole, in every later one. These files are never rewritten.

use goalpost_core::{Entry, Session, Terms};
use goalpost_schemas::Millis;

use crate::script::Script;

/// A simulated session's log, one entry a line, and then its row.
const FORMAT_1: &str = include_str!("format_1.jsonl");
/// The same session's state in format 2.
const FORMAT_2: &[u8] = include_bytes!("format_2.cbor");

#[test]
fn a_stored_log_and_its_row_in_each_format_still_agree() {
    let (log, row) = FORMAT_1.trim_end().rsplit_once('\n').unwrap();
    let mut session = Script::new().session;
    for line in log.lines() {
        let (at, entry): (Millis, Entry) = serde_json::from_str(line).unwrap();
        session.apply(&entry, at);
    }
    assert_eq!(session, serde_json::from_str::<Session>(row).unwrap());
    let terms = Terms::clone(session.terms().unwrap());
    assert_eq!(session, Session::from_stored(FORMAT_2).unwrap().with_terms(terms));
}
