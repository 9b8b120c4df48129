//! The little that the lexer must know of each language.

use super::lexer::Within;
use super::statement::is_word;
use crate::pattern::Pattern;
use crate::tamper::hunk::{Hunk, Side};
use crate::tamper::paths::Language::{self, *};

static SURELY_CODE: Pattern = Pattern::new(r"^(assert|self\.|def test|func Test|expect\(|(it|test|describe)\(|//|@)");

#[derive(Clone, Copy, PartialEq)]
pub struct Quote {
    pub end: &'static str,
    pub spans_lines: bool,
    pub has_escapes: bool,
}

const fn one_line(end: &'static str) -> Quote {
    Quote { end, spans_lines: false, has_escapes: true }
}

const fn many_lines(end: &'static str, has_escapes: bool) -> Quote {
    Quote { end, spans_lines: true, has_escapes }
}

pub fn has_braces(language: Language) -> bool {
    !matches!(language, Python | Ruby | Shell)
}

pub fn is_directive(language: Language, line: &[u8]) -> bool {
    match language {
        C | CSharp => line.starts_with(b"#"),
        Go => line.starts_with(b"//go:build") || line.starts_with(b"// +build") || line.starts_with(b"// Output:"),
        _ => false,
    }
}

pub fn is_line_comment(language: Language, rest: &[u8], after_space: bool) -> bool {
    match language {
        Python | Ruby => rest[0] == b'#',
        Shell => rest[0] == b'#' && after_space,
        _ => rest.starts_with(b"//"),
    }
}

pub fn block_comment_end(language: Language, rest: &[u8], at_line_start: bool) -> Option<&'static str> {
    match language {
        Ruby if at_line_start && rest.starts_with(b"=begin") => Some("=end"),
        _ if has_braces(language) && rest.starts_with(b"/*") => Some("*/"),
        _ => None,
    }
}

/// The length of the quote that `rest` starts with, and how the string ends.
#[inline]
pub fn quote(language: Language, before: &[u8], rest: &[u8]) -> Option<(usize, Quote)> {
    Some(match (language, rest) {
        (Python | Java | Kotlin | CSharp, [b'"', b'"', b'"', ..]) => (3, many_lines("\"\"\"", true)),
        (Python, [b'\'', b'\'', b'\'', ..]) => (3, many_lines("'''", true)),
        (Rust, [b'#', b'"', ..]) => (2, many_lines("\"#", false)),
        (JavaScript | Go | Kotlin, [b'`', ..]) => (1, many_lines("`", language == JavaScript)),
        (_, [b'"', ..]) => (1, one_line("\"")),
        // Any other apostrophe in Rust begins a lifetime.
        (Rust, [b'\'', b'\\', ..] | [b'\'', _, b'\'', ..]) => (1, one_line("'")),
        (Rust, _) => return None,
        (_, [b'\'', ..]) => (1, one_line("'")),
        (JavaScript | Ruby, [b'/', ..])
            if before.trim_ascii_end().last().is_some_and(|last| b"(,=~".contains(last)) =>
        {
            (1, one_line("/"))
        }
        _ => return None,
    })
}

pub fn last_word(code: &[u8]) -> &[u8] {
    &code[code.len() - code.iter().rev().take(16).take_while(|&&byte| is_word(byte)).count()..]
}

fn first_word(code: &[u8]) -> &[u8] {
    &code[..code.iter().take(16).take_while(|&&byte| is_word(byte)).count()]
}

/// As in `if err := open(); err != nil {`.
pub fn is_go_clause(language: Language, code: &[u8]) -> bool {
    language == Go && matches!(first_word(code), b"if" | b"for" | b"switch")
}

pub fn starts_python_block(code: &[u8]) -> bool {
    let branches = matches!(first_word(code), b"if" | b"elif" | b"else" | b"for" | b"while" | b"try" | b"except");
    branches || matches!(first_word(code), b"finally" | b"with" | b"def" | b"class" | b"async")
}

/// Whether a `=` after this code begins the body of a function, as in `fun one() = 1` and `int One() => 1`.
pub fn ends_signature(language: Language, code: &[u8]) -> bool {
    let declares = match language {
        Kotlin => first_word(code) == b"fun",
        CSharp => matches!(first_word(code), b"public" | b"private" | b"internal"),
        _ => false,
    };
    declares && code.ends_with(b")")
}

/// Whether a `(` after this code only groups, rather than calls.
pub fn opens_group(language: Language, before: &[u8]) -> bool {
    match (language, last_word(before)) {
        (Ruby, _) | (Python, b"assert" | b"not" | b"and" | b"or" | b"in" | b"is" | b"if") => true,
        (_, b"return" | b"async" | b"await") => true,
        (_, b"") => before.last().is_none_or(|last| !b")]>!\"".contains(last)) || before.ends_with(b"=>"),
        _ => false,
    }
}

/// Whether a `{` after this code opens statements, rather than data.
pub fn opens_block(language: Language, code: &[u8], in_list: bool) -> bool {
    let before = code.trim_ascii_end();
    let Some(last) = before.last().filter(|_| has_braces(language)) else { return false };
    let is_initializer = matches!(first_word(before), b"let" | b"var" | b"const" | b"auto" | b"import" | b"export");
    match (language, last) {
        (Kotlin, _) => true,
        (Go, b',' | b':' | b'{') => false,
        (Go, _) => code.ends_with(b" ") && last_word(before) != b"struct" || *last == b')',
        (_, b')' | b'|') => true,
        _ if before.ends_with(b"=>") || before.ends_with(b"->") => true,
        _ if matches!(last_word(before), b"move" | b"async") => true,
        _ if in_list || last_word(before) == b"return" => false,
        (_, b'=' | b',' | b':' | b']') => false,
        _ => !is_initializer || before.starts_with(b"export ") && last_word(before) != b"export",
    }
}

/// Whether a statement goes on past a line break, outside brackets.
pub fn carries_on(language: Language, before: &[u8], next: &[u8]) -> bool {
    let ends = |endings: &[&str]| endings.iter().any(|ending| before.ends_with(ending.as_bytes()));
    let starts = |starts: &[&str]| starts.iter().any(|start| next.starts_with(start.as_bytes()));
    match language {
        Python => false,
        Shell => ends(&["&&", "|"]),
        Ruby => ends(&[",", ".", "&&", "||", "="]) || starts(&[".", "&."]),
        _ if before.ends_with(b",") => false,
        _ => {
            let is_braceless_if = first_word(before) == b"if" && before.ends_with(b")") && language != Go;
            is_braceless_if
                || ends(&["=", "&&", "||", "=>", "->", "?", "."])
                || before.ends_with(b"+") && !before.ends_with(b"++")
                || !is_word(next[0]) && starts(&[".", "&&", "||", "?", ": ", "+ ", "==", "!=", "=>", "{"])
        }
    }
}

/// Guesses whether a hunk begins inside a comment or a long string, from the first delimiter in it.
pub fn within_at_start(language: Language, hunk: &Hunk) -> Within {
    let lines = || hunk.side(Side::Old).map(|line| line.text.trim());
    if hunk.starts_file {
        return Within::Code;
    } else if has_braces(language) && lines().next().is_some_and(|line| line == "*" || line.starts_with("* ")) {
        return Within::Comment("*/");
    }
    let delimiters: &[&'static str] = match language {
        Python => &["\"\"\"", "'''"],
        Java | Kotlin | CSharp => &["\"\"\""],
        JavaScript | Go => &["`"],
        _ => return Within::Code,
    };
    // Nothing above it says whether it opens or closes, so what follows must.
    if let Some(end) = delimiters.iter().find(|end| lines().next() == Some(end)) {
        let mut inside = lines().skip(1).take_while(|line| !line.contains(end));
        return if inside.any(|line| SURELY_CODE.is_match(line)) {
            Within::String(many_lines(end, true))
        } else {
            Within::Code
        };
    }
    let mut previous = ":";
    for line in lines().take_while(|line| !SURELY_CODE.is_match(line)) {
        if let Some((end, (before, after))) = delimiters.iter().find_map(|end| Some((end, line.split_once(end)?))) {
            let lead = if before.is_empty() { previous } else { before.trim_end_matches(['r', 'f', 'b', ' ']) };
            let opens = lead.is_empty() || lead.ends_with([':', '=', '(', ',', '[']) || lead.ends_with(".each");
            let carries_on = after.trim_start().starts_with(['(', ')', ',', ';', '%', '.']) && !after.contains(end);
            let closes = (after.is_empty() || carries_on) && !opens || carries_on && before.is_empty();
            return if closes { Within::String(many_lines(end, true)) } else { Within::Code };
        }
        previous = if line.is_empty() { previous } else { line };
    }
    Within::Code
}
