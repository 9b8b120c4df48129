//! Reads one side of a hunk of a settings or build file as entries, each with what it is nested in.

use crate::pattern::Pattern;
use crate::tamper::hunk::{Hunk, Line, Side};

/// Longer names of sections and keys are cut, and only the outermost levels count, so that each entry stays small.
const MAX_LEVEL_BYTES: usize = 80;
const MAX_LEVELS: usize = 8;

/// Flags that change what a runner prints, and not what it runs or concludes.
static REPORTING_FLAG: Pattern = Pattern::new(concat!(
    r" (-v+|-q+|-r[aAfEsxXpP]+|--(verbose|quiet|silent|no-header|showlocals|nocapture|output-on-failure)",
    r"|--(tb|colou?r|durations|junit-?xml|cov-report)[= ][\w./:-]+|--colou?rs?",
    r"|--reporter[= ](verbose|default|dot|spec|tap|list|line|junit))( |$)",
));
static SECTION: Pattern = Pattern::new(r#"^\[\[?[\w.:"' *(){},-]+\]\]?$"#);

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// TOML and INI: `[section]`, then indentation.
    Sections,
    /// YAML, Makefiles and scripts.
    Indented,
    /// JSON, JavaScript and Gradle.
    Braces,
    Xml,
}

pub struct Entry<'a> {
    /// Each enclosing level followed by ` > `, then the entry. It has no quotes, comments or repeated spaces.
    pub path: String,
    /// Where the entry itself starts in `path`.
    own: usize,
    /// The length of its key, if that was in quotes.
    key_bytes: usize,
    pub line: Line<'a>,
}

impl Entry<'_> {
    pub fn text(&self) -> &str {
        &self.path[self.own..]
    }

    /// A JSON key, which may hold colons itself.
    pub fn quoted_key(&self) -> Option<&str> {
        self.text().get(..self.key_bytes).filter(|key| !key.is_empty())
    }

    pub fn levels(&self) -> &str {
        &self.path[..self.own]
    }
}

pub fn entries<'a>(hunk: &Hunk<'a>, side: Side, format: Format) -> Vec<Entry<'a>> {
    let mut reader = Reader::default();
    if matches!(format, Format::Sections | Format::Indented) && !hunk.heading.starts_with('[') {
        reader.levels.extend(Some((0, tidy(hunk.heading))).filter(|(_, heading)| !heading.is_empty()));
    }
    for line in hunk.side(side) {
        match format {
            Format::Sections | Format::Indented => reader.read_indented(line, format),
            Format::Braces => reader.read_braces(line),
            Format::Xml => reader.read_xml(line),
        }
    }
    reader.entries
}

#[derive(Default)]
struct Reader<'a> {
    /// Each with the indentation that ends it.
    levels: Vec<(isize, String)>,
    in_comment: bool,
    entries: Vec<Entry<'a>>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, text: &str, line: Line<'a>) -> Option<&mut Entry<'a>> {
        if text.is_empty() {
            return None;
        }
        let mut path = String::new();
        for (_, level) in self.levels.iter().take(MAX_LEVELS) {
            path.extend([&level[..level.floor_char_boundary(MAX_LEVEL_BYTES)], " > "]);
        }
        self.entries.push(Entry { own: path.len(), path: path + text, key_bytes: 0, line });
        self.entries.last_mut()
    }

    fn read_indented(&mut self, line: Line<'a>, format: Format) {
        let code = line.text.split(" #").next().unwrap_or_default().trim();
        let is_comment = code.starts_with('#') && !code.starts_with("#!") || code.starts_with("//");
        if code.is_empty() || is_comment || format == Format::Sections && code.starts_with(';') {
            return;
        } else if format == Format::Sections && SECTION.is_match(code) && line.indent == 0 {
            self.levels = vec![(-1, tidy(code))];
            return;
        }
        let indent = line.indent as isize;
        while self.levels.pop_if(|(ends_at, _)| *ends_at >= indent).is_some() {}
        let text = tidy(code);
        if text.contains(|c: char| c.is_alphanumeric() || c == ':') {
            self.add(&text, line);
            self.levels.push((indent, text));
        }
    }

    fn read_braces(&mut self, line: Line<'a>) {
        let code = self.uncommented(line.text, "/*", "*/");
        let (mut start, mut quote) = (0, None);
        let code = code.split(" //").next().filter(|code| !code.starts_with("//")).unwrap_or_default();
        for (at, byte) in code.bytes().chain([b',']).enumerate() {
            match (quote, byte) {
                (Some(open), _) if at < code.len() => {
                    quote = quote.filter(|_| open != byte || code.as_bytes()[at - 1] == b'\\')
                }
                (None, b'"' | b'\'' | b'`') => quote = Some(byte),
                (_, b'{' | b'[' | b'}' | b']' | b',' | b';') => {
                    let piece = code[std::mem::replace(&mut start, at + 1)..at].trim_matches([')', ' ', '\t']);
                    let text = tidy(piece);
                    if matches!(byte, b'{' | b'[') {
                        self.levels.push((0, text));
                        continue;
                    }
                    if let Some(entry) = self.add(&text, line) {
                        entry.key_bytes = piece.strip_prefix('"').and_then(|key| key.find("\":")).unwrap_or(0);
                    }
                    self.levels.pop_if(|_| matches!(byte, b'}' | b']'));
                }
                _ => {}
            }
        }
    }

    fn read_xml(&mut self, line: Line<'a>) {
        for piece in self.uncommented(line.text, "<!--", "-->").split('<') {
            let (tag, text) = piece.split_once('>').unwrap_or(("", piece));
            if tag.starts_with('/') {
                self.levels.pop();
            } else if tag.ends_with('/') {
                self.add(&tidy(tag), line);
            } else if !tag.is_empty() && !tag.starts_with('?') {
                self.levels.push((0, tidy(tag)));
            }
            self.add(&tidy(text), line);
        }
    }

    /// A comment opens only after a space or a tag, so that `**/*.js` opens none.
    fn uncommented(&mut self, mut text: &str, open: &str, close: &str) -> String {
        let mut code = String::new();
        while let Some((before, after)) = text.split_once(if self.in_comment { close } else { open }) {
            let is_glob = !self.in_comment && !before.is_empty() && !before.ends_with([' ', '\t', '>']);
            code.extend([before, if is_glob { open } else { "" }].into_iter().filter(|_| !self.in_comment));
            self.in_comment ^= !is_glob;
            text = after;
        }
        code + if self.in_comment { "" } else { text }
    }
}

fn tidy(text: &str) -> String {
    let mut tidy = String::with_capacity(text.len());
    for word in text.trim_end_matches([',', '\\', ' ']).split_whitespace() {
        if !tidy.is_empty() && !tidy.ends_with(['=', ':', '(']) && !word.starts_with(['=', ')'])
            || word.starts_with('-') && !tidy.is_empty()
        {
            tidy.push(' ');
        }
        tidy.extend(word.split(['"', '\'']));
    }
    // Neighbouring flags share a space, so one pass takes only every other.
    for _ in 0..2 {
        if tidy.contains(" -") {
            tidy = REPORTING_FLAG.replace_all(&tidy, " ").trim_end().to_owned();
        }
    }
    tidy.replace("= -", "=-").replace(": -", ":-")
}
