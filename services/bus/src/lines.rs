//! Many values in one message, each with an attachment that passes through unread.
//!
//! A line is a value's JSON, a tab and the attachment, which is JSON too. Our JSON holds neither tabs nor line breaks.

use goalpost_schemas::json;
use serde::Serialize;

pub fn push(message: &mut Vec<u8>, value: &impl Serialize, attachment: &[u8]) {
    json::append(message, value);
    message.reserve(attachment.len() + 2);
    message.push(b'\t');
    message.extend_from_slice(attachment);
    message.push(b'\n');
}

/// Each line's value and attachment.
pub fn read(message: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', message).map(move |end| split(&message[std::mem::replace(&mut start, end + 1)..end]))
}

/// The value and attachment of a message that is one line. This attachment may hold anything.
pub fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    memchr::memchr(b'\t', line).map_or((line, &[]), |tab| (&line[..tab], &line[tab + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tabs_and_breaks_in_a_value_end_nothing() {
        let mut message = Vec::new();
        push(&mut message, &"a\tb\n", b"[1]");
        push(&mut message, &2, b"");
        let lines: Vec<_> = read(&message).collect();
        assert_eq!(lines, [(&br#""a\tb\n""#[..], &b"[1]"[..]), (b"2", b"")]);
        assert_eq!(split(b"2\t[\n\t1]"), (&b"2"[..], &b"[\n\t1]"[..]));
    }
}
