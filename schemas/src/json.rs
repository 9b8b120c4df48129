//! Reads JSON from outside, and writes our own.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Problem;

pub fn write(value: &(impl Serialize + ?Sized)) -> String {
    String::from_utf8(bytes(value)).expect("JSON is UTF-8")
}

/// Starts with room for a usual message, since growing by steps is a large part of the cost of writing one.
pub fn bytes(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut json = Vec::with_capacity(3072);
    append(&mut json, value);
    json
}

pub fn append(json: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(json, value).expect("our types are plain data");
}

/// Parses a request body. The problem names the field at fault.
///
/// Agents cut text in the middle of a character, so a lone surrogate escape becomes U+FFFD instead of an error.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    if let Ok(value) = serde_json::from_slice(body) {
        return Ok(value);
    }
    let body = replace_lone_surrogates(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
    let not_json = |error| Problem::new(400, "invalid_json", format!("the body is not valid JSON: {error}"));
    let mut reader = serde_json::Deserializer::from_slice(&body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        if error.inner().is_data() { Problem::invalid(error.to_string()) } else { not_json(error.into_inner()) }
    })?;
    reader.end().map_err(not_json)?;
    Ok(value)
}

fn replace_lone_surrogates(body: &[u8]) -> Vec<u8> {
    let unit_at = |at: usize| {
        let digits = body.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut repaired = body.to_vec();
    let mut at = 0;
    while at < body.len() {
        if body[at] != b'\\' {
            at += 1;
            continue;
        }
        match unit_at(at) {
            Some(0xD800..=0xDBFF) if matches!(unit_at(at + 6), Some(0xDC00..=0xDFFF)) => at += 10,
            Some(0xD800..=0xDFFF) => repaired[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let text: String = parse(br#""\ud83d \ud83d\ude00 \ude00 \\ud83d \ud83d\ud83d\ude00""#).unwrap();
        assert_eq!(text, "\u{fffd} 😀 \u{fffd} \\ud83d \u{fffd}😀");
    }

    #[test]
    fn a_byte_order_mark_is_skipped_and_trailing_text_is_not() {
        assert_eq!(parse::<u8>("\u{feff}7\r\n".as_bytes()), Ok(7));
        assert_eq!(parse::<u8>(b"7 8").unwrap_err().status, 400);
    }
}
