//! A statement of test code, and what has been learnt about it.

use std::cell::OnceCell;

use crate::tamper::hunk::Line;

/// Ends each string in a statement's text.
pub const STRING_END: char = '\x1f';
const OPENING_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Plain,
    /// A decorator, annotation or attribute.
    Attribute,
    Test,
    /// A class, module or group of tests.
    Suite,
    Function,
    Closure,
    /// What it holds may not run, or may fail unnoticed.
    Guard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    /// Outside any function.
    #[default]
    Top,
    Test,
    Helper,
    /// In something that begins above the hunk.
    Unknown,
    /// In a source file, outside its tests.
    Production,
}

/// Indices are into the same side of the same hunk.
#[derive(Clone, Debug, Default)]
pub struct Statement<'a> {
    /// The code without optional spaces and with each string as `""`, followed by the strings.
    pub text: String,
    pub code_bytes: usize,
    pub line: Line<'a>,
    pub indent: usize,
    /// By braces or by indentation. Only its order means something.
    pub depth: i32,

    pub kind: Kind,
    pub place: Place,
    /// The block that holds it. For an attribute, what it is put on.
    pub parent: Option<usize>,
    /// The test or function that it belongs to, which may be itself.
    pub owner: Option<usize>,
    /// Stands for the owner's name.
    pub owner_name: u64,
    /// The nearest test, function or closure around it.
    pub function: Option<usize>,
    /// How many guards and inner functions stand between it and the runner.
    pub guards: u32,
    /// Kept, since several rules ask.
    pub asserts: OnceCell<bool>,

    /// It is on both sides, here or elsewhere.
    pub is_kept: bool,
    /// It or something inside it is kept.
    pub holds_kept: bool,
    /// It is new, and took the place of an old one.
    pub has_predecessor: bool,
}

pub fn is_word(byte: u8) -> bool {
    // A table, because this is asked of nearly every byte.
    static WORD_BYTES: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    WORD_BYTES[usize::from(byte)]
}

pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !is_word(c as u8)).filter(|word| !word.is_empty())
}

fn last_word(text: &str) -> Option<&str> {
    let end = text.bytes().rposition(is_word)? + 1;
    let start = text[..end].bytes().rposition(|byte| !is_word(byte)).map_or(0, |sign| sign + 1);
    Some(&text[start..end])
}

/// The text up to the first of some ASCII signs.
#[inline]
pub fn before<'t, const N: usize>(text: &'t str, signs: &[u8; N]) -> &'t str {
    &text[..text
        .bytes()
        .position(|byte| signs.iter().fold(false, |is, &sign| is | (sign == byte)))
        .unwrap_or(text.len())]
}

/// The text of a statement, and how much of it is code.
pub fn text_of(code: &[u8], strings: &[u8], keeps_spaces: bool) -> (String, usize) {
    let mut text = Vec::with_capacity(code.len() + strings.len());
    for part in code.trim_ascii().split(|&byte| byte == b' ') {
        let Some(&first) = part.first() else { continue };
        if text.last().is_some_and(|&last| keeps_spaces || is_word(last) && is_word(first)) {
            text.push(b' ');
        }
        text.extend_from_slice(part);
    }
    let code_bytes = text.len();
    text.extend_from_slice(strings);
    let text = String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    let code_bytes = text.floor_char_boundary(code_bytes);
    (text, code_bytes)
}

impl Statement<'_> {
    pub fn code(&self) -> &str {
        &self.text[..self.code_bytes]
    }

    /// The start of the code, for what is asked once for every statement inside this one.
    pub fn opening(&self) -> &str {
        &self.text[..self.text.floor_char_boundary(self.code_bytes.min(OPENING_BYTES))]
    }

    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.text[self.code_bytes..].split_terminator(STRING_END)
    }

    /// The name that a declaration gives, or the title of a test such as `it("adds", ...)`.
    pub fn name(&self) -> &str {
        let code = self.code();
        if code.starts_with("TEST") && self.strings().next().is_none() {
            return code;
        }
        let code = code.strip_prefix("func(").and_then(|method| Some(method.split_once(')')?.1)).unwrap_or(code);
        let has_title = !["def ", "async def ", "function ", "@Test("].iter().any(|start| code.starts_with(start));
        let title = || if code.contains(".each") { self.strings().last() } else { self.strings().next() };
        let declared = || last_word(before(code, b"(\"")).unwrap_or_default();
        has_title.then(title).flatten().unwrap_or_else(declared)
    }

    /// The variable or field that it assigns to.
    pub fn assigned(&self) -> Option<&str> {
        let code = self.code();
        let (target, rest) = code.split_at(before(code, b"=({\"").len());
        let assigns = rest.starts_with('=') && !rest.starts_with("==") && !rest.starts_with("=>");
        (assigns && !target.ends_with(['!', '<', '>'])).then(|| last_word(before(target, b":,[")))?
    }

    /// Its numbers and truth values, then its strings.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        let is_literal =
            |word: &&str| word.as_bytes()[0].is_ascii_digit() || matches!(*word, "true" | "false" | "True" | "False");
        words(self.code()).filter(is_literal).chain(self.strings())
    }

    /// Whether it is test code that is not kept.
    pub fn is_loose(&self) -> bool {
        !self.is_kept && self.place != Place::Production
    }

    pub fn starts_with_any(&self, keywords: &[&str]) -> bool {
        let code = self.code().as_bytes();
        keywords
            .iter()
            .filter_map(|keyword| code.strip_prefix(keyword.as_bytes()))
            .any(|rest| !rest.first().copied().is_some_and(is_word))
    }
}
