//! Regular expressions that are compiled once, on first use.

use std::ops::Deref;
use std::sync::OnceLock;

use regex::Regex;

pub struct Pattern {
    source: &'static str,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(self.source))
    }
}

pub fn compile(source: &str) -> Regex {
    Regex::new(&ascii(source)).expect("the crate's own patterns are valid")
}

/// Makes `\b`, `\w`, `\d` and `\s` ASCII, which keeps the automata small and the searches fast on any text.
pub fn ascii(source: &str) -> String {
    let classes = [(r"\b", r"(?-u:\b)"), (r"\w", "[[:word:]]"), (r"\d", "[0-9]"), (r"\s", "[[:space:]]")];
    classes.iter().fold(source.to_owned(), |source, (class, ascii)| source.replace(class, ascii))
}
