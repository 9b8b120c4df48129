//! Shares a model's window between prompt and answer, and finds a smaller one when a request does not fit.

pub use goalpost_schemas::MIN_WINDOW;

pub const DEFAULT_WINDOW: u64 = 32_000;
/// How often one request is sent again smaller.
pub const MAX_SHRINKS: u32 = 6;
const MAX_ANSWER_TOKENS: u64 = 16_000;
/// Smaller counts prove nothing: some servers leave out what they had cached, or count nothing at all.
const MIN_TRUNCATED_TOKENS: u64 = 1024;
const BYTES_PER_TOKEN: u64 = 4;

/// The cap on the answer. A reasoning model's thoughts count towards it.
pub(super) fn answer_tokens(window: u64) -> u64 {
    (window / 4).min(MAX_ANSWER_TOKENS)
}

/// The room for the prompt. Code takes more tokens than prose, so this assumes fewer bytes to a token than is typical.
pub(super) fn prompt_bytes(window: u64) -> usize {
    usize::try_from((window - answer_tokens(window)).saturating_mul(3)).unwrap_or(usize::MAX)
}

pub fn typical_tokens(bytes: u64) -> u64 {
    bytes / BYTES_PER_TOKEN
}

/// The size of a prompt, kept after its text is gone.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    window: u64,
    tokens: u64,
    /// A low estimate, for any tokenizer.
    at_least: u64,
}

impl Sent {
    pub fn new(window: u64, parts: [&str; 2]) -> Self {
        let tokens = typical_tokens(parts.iter().map(|part| part.len() as u64).sum());
        let can_tell = far_fewer(MIN_TRUNCATED_TOKENS, tokens);
        Self { window, tokens, at_least: if can_tell { tokens.min(parts.into_iter().map(pieces).sum()) } else { 0 } }
    }

    /// Whether a provider that counted `reported` tokens must have dropped part of the prompt.
    pub fn was_truncated(self, reported: u64) -> bool {
        reported >= MIN_TRUNCATED_TOKENS && far_fewer(reported, self.at_least)
    }

    /// Whether an answer was cut off early because the prompt, denser than expected, took its room.
    pub fn crowded_out(self, input: u64, output: u64) -> bool {
        let cap = answer_tokens(self.window);
        output < cap && input > self.window - cap
    }

    /// The window to try next. `named` is what the provider gave away about its real one.
    pub fn smaller_window(self, named: Option<u64>) -> u64 {
        let used = self.window.min(self.tokens / 9 * 16);
        named.filter(|named| *named < self.window).unwrap_or(used / 5 * 3).max(MIN_WINDOW)
    }
}

fn far_fewer(reported: u64, sent: u64) -> bool {
    reported < sent / 3 * 2
}

/// Counts words and runs of punctuation. Tokenizers split at least there, but fold long rules and indentation.
fn pieces(text: &str) -> u64 {
    const LONGEST_WORD_PIECE: usize = 8;
    let kind = |byte: &u8| (byte.is_ascii_whitespace(), byte.is_ascii_punctuation());
    let count = |run: &[u8]| match kind(&run[0]) {
        (true, _) => 0,
        (_, true) => 1,
        _ => run.len().div_ceil(LONGEST_WORD_PIECE) as u64,
    };
    text.as_bytes().chunk_by(|left, right| kind(left) == kind(right)).map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_far_below_the_prompt_is_truncation() {
        let code = Sent::new(DEFAULT_WINDOW, ["", &"+    let total = items.iter().sum();\n".repeat(2000)]);
        assert!(code.was_truncated(4096) && code.was_truncated(1024));
        assert!(!code.was_truncated(1023) && !code.was_truncated(15_000));
    }

    #[test]
    fn text_that_tokenizers_fold_is_not_mistaken_for_truncation() {
        let rules = format!("{}{}\n", " ".repeat(40), "=".repeat(80)).repeat(600);
        assert!(!Sent::new(DEFAULT_WINDOW, ["", &rules]).was_truncated(1800));
    }

    #[test]
    fn the_next_window_is_smaller_than_what_was_sent() {
        let sent = Sent::new(DEFAULT_WINDOW, ["", &"x".repeat(40_000)]);
        assert!(prompt_bytes(sent.smaller_window(None)) < 25_000);
        assert_eq!(sent.smaller_window(Some(4096)), 4096);
        assert_eq!(sent.smaller_window(Some(DEFAULT_WINDOW)), sent.smaller_window(None));
        assert_eq!(sent.smaller_window(Some(0)), MIN_WINDOW);
    }
}
