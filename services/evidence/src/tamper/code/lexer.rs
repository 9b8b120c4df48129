//! Cuts one side of a hunk into statements, in a form that layout, comments and the style of quotes do not change.
//!
//! A hunk is a fragment: it may begin and end anywhere. So this is no parser, and it never fails.

use super::statement::{STRING_END, Statement, is_word, text_of};
use super::syntax::{self, Quote};
use crate::tamper::hunk::Line;
use crate::tamper::paths::Language::{self, *};

const TYPICAL_STATEMENT_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    /// Parentheses that only group, with their place in the code. Formatters add and remove them.
    Group(usize),
    List,
    Block,
}

/// What an earlier line began and has not ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    Code,
    Comment(&'static str),
    String(Quote),
}

/// What is known of a statement from how it begins.
#[derive(Clone, Copy, Default, PartialEq)]
struct Start<'a> {
    line: Line<'a>,
    indent: usize,
    depth: i32,
    /// Like a docstring.
    is_prose: bool,
}

pub struct Lexer<'a> {
    language: Language,
    /// Statements past this many are dropped.
    pub limit: usize,
    pub statements: Vec<Statement<'a>>,
    within: Within,
    brackets: Vec<Bracket>,
    blocks: i32,
    line: Line<'a>,
    /// Whether the line has had no code yet.
    at_line_start: bool,
    /// Whether the statement is the body of the one before, as in `if x: return`.
    is_inline_body: bool,
    /// The statement so far.
    current: Start<'a>,
    code: Vec<u8>,
    strings: Vec<u8>,
}

impl<'a> Lexer<'a> {
    pub fn new(language: Language, within: Within, limit: usize) -> Self {
        let (statements, line, current, brackets) = Default::default();
        let [code, strings] = [(); 2].map(|()| Vec::with_capacity(TYPICAL_STATEMENT_BYTES));
        Self {
            language,
            limit,
            statements,
            within,
            brackets,
            blocks: 0,
            line,
            at_line_start: true,
            is_inline_body: false,
            current,
            code,
            strings,
        }
    }

    pub fn read(&mut self, line: Line<'a>) {
        (self.line, self.at_line_start) = (Line { text: line.text.trim_ascii_end(), ..line }, true);
        let mut rest = self.line.text.as_bytes().get(line.indent..).unwrap_or_default();
        if self.within == Within::Code && syntax::is_directive(self.language, rest) {
            return self.directive(rest);
        }
        while !rest.is_empty() {
            let taken = match self.within {
                Within::Code => self.token(rest),
                Within::Comment(end) => self.comment(rest, end),
                Within::String(quote) => self.string(rest, quote),
            };
            rest = &rest[taken.min(rest.len())..];
        }
        match self.within {
            Within::String(quote) if quote.spans_lines => self.strings.push(b'\n'),
            Within::String(_) => self.close_string(),
            _ => {}
        }
    }

    /// Whether the two would make the same of any lines that follow.
    pub fn is_in_step_with(&self, other: &Self) -> bool {
        (self.current, self.within, self.blocks, self.is_inline_body)
            == (other.current, other.within, other.blocks, other.is_inline_body)
            && (&self.brackets, &self.code, &self.strings) == (&other.brackets, &other.code, &other.strings)
    }

    /// As if it had read what `other` has, since the two were in step and `other` had `start` statements.
    pub fn catch_up(&mut self, other: &Self, start: usize) {
        let room = self.limit.saturating_sub(self.statements.len());
        self.statements.extend(other.statements[start..].iter().take(room).cloned());
        (self.current, self.within, self.blocks, self.is_inline_body) =
            (other.current, other.within, other.blocks, other.is_inline_body);
        self.brackets.clone_from(&other.brackets);
        self.code.clone_from(&other.code);
        self.strings.clone_from(&other.strings);
    }

    /// A line that stands alone, such as `#if 0` or `//go:build`.
    fn directive(&mut self, text: &[u8]) {
        self.end_statement();
        self.blocks -= i32::from(text.starts_with(b"#endif"));
        self.push(&text.iter().map(|&byte| if byte == b'"' { b'\'' } else { byte }).collect::<Vec<_>>());
        self.end_statement();
        self.blocks += i32::from(text.starts_with(b"#if"));
    }

    fn comment(&mut self, rest: &[u8], end: &str) -> usize {
        let Some(at) = memchr::memmem::find(rest, end.as_bytes()) else { return rest.len() };
        self.within = Within::Code;
        at + end.len()
    }

    fn string(&mut self, rest: &[u8], quote: Quote) -> usize {
        if self.code.is_empty() {
            self.push(b"\"\"");
        }
        self.note_line();
        self.at_line_start = false;
        match rest {
            _ if rest.starts_with(quote.end.as_bytes()) => {
                self.close_string();
                return quote.end.len();
            }
            [b'\\', b'"' | b'\'', ..] if quote.has_escapes => self.strings.push(rest[1]),
            [b'\\', b'\\' | b'/' | b'`', ..] if quote.has_escapes => self.strings.extend(&rest[..2]),
            _ => {
                let is_plain = |byte: &&u8| **byte != b'\\' && **byte != quote.end.as_bytes()[0];
                let length = 1 + rest[1..].iter().take_while(is_plain).count();
                self.strings.extend(&rest[..length]);
                return length;
            }
        }
        2
    }

    fn open_string(&mut self, quote: Quote) {
        self.within = Within::String(quote);
        if self.language == Python {
            self.current.is_prose = quote.spans_lines && self.code.len() <= 1;
            // Neither the `u` prefix nor cutting a string in two changes its value.
            if syntax::last_word(&self.code) == b"u" {
                self.code.pop();
            }
            if self.code.trim_ascii_end().ends_with(b"\"") {
                self.strings.pop();
                return self.note_line();
            }
        }
        self.push(b"\"\"");
    }

    fn close_string(&mut self) {
        self.strings.push(STRING_END as u8);
        self.within = Within::Code;
    }

    /// Takes the next piece of code, and returns its length.
    #[inline(always)]
    fn token(&mut self, rest: &[u8]) -> usize {
        let first = rest[0];
        if first.is_ascii_whitespace() {
            self.space();
            return 1;
        } else if matches!(first, b'#' | b'/' | b'=') {
            if syntax::is_line_comment(self.language, rest, self.at_line_start || self.code.ends_with(b" ")) {
                return rest.len();
            } else if let Some(end) = syntax::block_comment_end(self.language, rest, self.at_line_start) {
                self.within = Within::Comment(end);
                return 2;
            }
        }
        if std::mem::take(&mut self.at_line_start) {
            self.line_break(rest);
        }
        if is_word(first) {
            // Signs that mean nothing to the lexer go with the words around them.
            let mut length = 1;
            while let Some(&byte) = rest.get(length)
                && (is_word(byte) || byte == b'.' || byte == b' ' && rest[length - 1] != b' ')
            {
                length += 1;
            }
            self.push(&rest[..length]);
            return length;
        } else if let Some((length, quote)) = syntax::quote(self.language, &self.code, rest) {
            self.open_string(quote);
            return length;
        }
        self.punctuation(first);
        1
    }

    #[inline(always)]
    fn punctuation(&mut self, byte: u8) {
        match byte {
            _ if self.language == Shell => self.push(&[byte]),
            b';' if !self.in_list() && !syntax::is_go_clause(self.language, &self.code) => self.end_statement(),
            b':' if self.language == Python && !self.in_list() && syntax::starts_python_block(&self.code) => {
                self.begin_body(b":");
            }
            b'=' if !self.in_list() && syntax::ends_signature(self.language, self.code.trim_ascii_end()) => {
                self.begin_body(b"{")
            }
            b'>' if self.code.is_empty() && self.is_inline_body => {}
            b'{' if syntax::opens_block(self.language, &self.code, self.in_list()) => {
                self.push(b"{");
                self.end_statement();
                self.brackets.push(Bracket::Block);
                self.blocks += 1;
            }
            b'(' | b'[' | b'{' => {
                let groups = byte == b'(' && syntax::opens_group(self.language, self.code.trim_ascii_end());
                self.push(&[byte]);
                self.brackets.push(if groups { Bracket::Group(self.code.len() - 1) } else { Bracket::List });
            }
            b')' | b']' | b'}' => self.close(byte),
            b',' => {
                if let Some(group @ Bracket::Group(_)) =
                    self.brackets.last_mut().filter(|_| self.language != Ruby && !self.code.starts_with(b"for ("))
                {
                    *group = Bracket::List;
                }
                self.push(b",");
            }
            _ => self.push(&[byte]),
        }
    }

    /// Ends a declaration or condition whose body may follow without braces.
    fn begin_body(&mut self, sign: &[u8]) {
        self.push(sign);
        self.end_statement();
        self.is_inline_body = true;
    }

    fn close(&mut self, byte: u8) {
        let open = self.brackets.pop_if(|open| *open != Bracket::Block || byte == b'}');
        match open {
            Some(Bracket::Block) | None if byte == b'}' && syntax::has_braces(self.language) => {
                self.end_statement();
                self.blocks -= 1;
            }
            Some(Bracket::Group(at)) if self.language == Ruby && self.code.trim_ascii_end().len() == at + 1 => {
                self.code.truncate(at);
            }
            Some(Bracket::Group(at))
                if self.code.get(at) == Some(&b'(') && self.code.trim_ascii_end().len() > at + 1 =>
            {
                self.code[at] = b' ';
                self.space();
            }
            _ => {
                self.drop_trailing(b',');
                self.push(&[byte]);
            }
        }
    }

    /// Ends the statement, unless the line that starts with `next` carries it on.
    fn line_break(&mut self, next: &[u8]) {
        if self.code.is_empty() {
            self.is_inline_body &= self.language != Python;
        } else if self.drop_trailing(b'\\') {
            self.space();
        } else if self.in_list() {
            // A bracket that was misread must not swallow all that follows.
            if self.line.indent <= self.current.indent && (is_word(next[0]) || next[0] == b'@') {
                self.end_statement();
                while self.brackets.pop_if(|open| *open != Bracket::Block).is_some() {}
            }
            self.space();
        } else if syntax::carries_on(self.language, self.code.trim_ascii_end(), next) {
            self.space();
        } else {
            self.end_statement();
        }
    }

    fn in_list(&self) -> bool {
        self.brackets.last().is_some_and(|open| *open != Bracket::Block)
    }

    fn drop_trailing(&mut self, byte: u8) -> bool {
        let rest = self.code.trim_ascii_end().strip_suffix(&[byte]).map(<[u8]>::len);
        rest.inspect(|&length| self.code.truncate(length)).is_some()
    }

    fn space(&mut self) {
        if self.code.last().is_some_and(|&last| last != b' ') {
            self.code.push(b' ');
        }
    }

    #[inline]
    fn push(&mut self, code: &[u8]) {
        if self.code.is_empty() {
            let indent = self.line.indent;
            let depth = if syntax::has_braces(self.language) { self.blocks } else { indent as i32 };
            self.current.depth = depth + i32::from(self.is_inline_body);
            (self.current.indent, self.current.line) = (indent, self.line);
        }
        self.note_line();
        self.code.extend(code);
    }

    /// A statement is quoted by its first changed line.
    fn note_line(&mut self) {
        if self.line.changed && !self.current.line.changed {
            self.current.line = self.line;
        }
    }

    pub fn end_statement(&mut self) {
        let is_docstring = self.current.is_prose && self.code.trim_ascii_end().ends_with(b"\"") && self.code.len() <= 4;
        self.drop_trailing(b',');
        self.is_inline_body = false;
        let Start { line, indent, depth, .. } = std::mem::take(&mut self.current);
        if !is_docstring
            && self.statements.len() < self.limit
            && self.code.iter().any(|&byte| is_word(byte) || byte == b'"' || byte == b':')
        {
            let (text, code_bytes) = text_of(&self.code, &self.strings, self.language == Shell);
            self.statements.push(Statement { text, code_bytes, line, indent, depth, ..Statement::default() });
        }
        self.code.clear();
        self.strings.clear();
    }
}
