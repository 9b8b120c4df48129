//! Bounds on text.

use std::borrow::Cow;

/// At most `max_bytes` of `text`: its start and its end, with a note of how much is missing between them.
pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    const NOTE_BYTES: usize = 40;
    if text.len() <= max_bytes {
        return text.into();
    }
    let Some(kept) = max_bytes.checked_sub(NOTE_BYTES) else {
        return text[..text.floor_char_boundary(max_bytes)].into();
    };
    let head = text.floor_char_boundary(kept / 3);
    let tail = text.ceil_char_boundary(text.len() - (kept - head));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// [`clip`], in place.
pub fn clip_in_place(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        *text = clip(text, max_bytes).into_owned();
    }
}

/// The text on one line without control characters, cut to about `max_bytes`. Safe to print on a terminal.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let cut = text.floor_char_boundary(max_bytes);
    let words = text[..cut].split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = String::with_capacity(cut + '…'.len_utf8());
    for word in words {
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    line + if cut < text.len() { "…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_both_ends_within_the_bound() {
        let text = format!("start{}end", "é".repeat(500));
        for max in 0..200 {
            assert!(clip(&text, max).len() <= max);
        }
        let clipped = clip(&text, 100);
        assert!(clipped.starts_with("start") && clipped.ends_with("end") && clipped.contains("left out"));
    }

    #[test]
    fn one_line_drops_escapes_and_breaks() {
        assert_eq!(one_line("a\r\n\x1b[31mb\0c", 100), "a [31mb c");
        assert_eq!(one_line("ééé", 3), "é…");
    }
}
