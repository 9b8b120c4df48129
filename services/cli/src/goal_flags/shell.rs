//! Splits a shell line into its simple commands, without expanding anything.

/// One program with its arguments. Quotes are removed; `$HOME` and `*` stay as written.
#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    pub words: Vec<String>,
    /// The files that `>` writes.
    pub outputs: Vec<String>,
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Simple>,
    current: Simple,
    word: Option<String>,
    word_is_output: bool,
}

impl Splitter {
    fn push(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        let is_output = std::mem::take(&mut self.word_is_output);
        if is_output { &mut self.current.outputs } else { &mut self.current.words }.push(word);
    }

    fn end_command(&mut self) {
        self.end_word();
        self.word_is_output = false;
        self.commands.push(std::mem::take(&mut self.current));
    }
}

/// Every simple command in the line, those in subshells and substitutions included.
pub fn split(line: &str) -> Vec<Simple> {
    let mut splitter = Splitter::default();
    let mut quote = None;
    // What each open `$(`, `(` or backtick interrupted: its closer, the quote, and the command so far.
    let mut outer: Vec<(char, Option<char>, Simple, Option<String>)> = Vec::new();
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        let closes = quote.is_none() && outer.last().is_some_and(|(closer, ..)| *closer == c);
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => splitter.push(c),
            (_, '\\') => chars.next().filter(|c| *c != '\n').into_iter().for_each(|c| splitter.push(c)),
            _ if closes => {
                splitter.end_command();
                (_, quote, splitter.current, splitter.word) = outer.pop().expect("one is open");
                splitter.word.get_or_insert_default().push_str("$()");
            }
            _ if c == '`' || (c == '(' && quote.is_none()) || (c == '$' && chars.next_if_eq(&'(').is_some()) => {
                let closer = if c == '`' { '`' } else { ')' };
                outer.push((closer, quote.take(), std::mem::take(&mut splitter.current), splitter.word.take()));
            }
            (Some(_), _) => splitter.push(c),
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') if splitter.word.is_none() => while chars.next_if(|c| *c != '\n').is_some() {},
            (None, ';' | '&' | '|' | '\n' | ')') => splitter.end_command(),
            (None, '>') => {
                splitter.end_word();
                splitter.word_is_output = true;
                chars.next_if_eq(&'&');
            }
            (None, _) if c.is_whitespace() => splitter.end_word(),
            (None, _) => splitter.push(c),
        }
    }
    splitter.end_command();
    splitter.commands
}
