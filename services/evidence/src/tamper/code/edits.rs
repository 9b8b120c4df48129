//! Tells the edits that keep what a statement tests from those that may not.

use super::statement::{Kind, Place, Statement, is_word, words};
use super::{HashMap, HashSet, Piece};
use crate::pattern::Pattern;
use crate::tamper::hunk::Side;
use crate::tamper::paths::Language;

static STAND_IN: Pattern = Pattern::new(r"(?i)mock|fake|stub|dummy|lambda|expect|want");
static GO_FAILURE: Pattern = Pattern::new(r"^\w+\.(Error|Fatal)f?\(");
/// Assertions whose last argument may be a message.
static TAKES_MESSAGE: Pattern = Pattern::new(r"^(self\.)?([aA]ssert|require\.)");
static MESSAGE: Pattern = Pattern::new(r#"^(,(msg=|message=|f)?""|<<"")"#);

/// `expected = [1, 2]` is one value, whereas `cases = [1, 2]` may grow.
static ONE_VALUE: Pattern = Pattern::new(r"^[^(\[{]*(?i:expect|want|golden|\bexp\b|toleran)");
static LOOP: Pattern = Pattern::new(r"^for(?:each)?\b([\w ,()\[\]&]+?)(?:\b(?:in|of)\b|:=range\b|:)");
static CONSTRUCTS: Pattern = Pattern::new(r"^(new )?(\w+(\.|::))*([A-Z]\w*(::new)?\(|\w+\(\)$)");

/// Formatters add and remove braces, and a hunk that begins inside a long statement is cut at its line breaks.
pub fn is_only_laid_out_anew(piece: &Piece) -> bool {
    // Ruby writes a block in two ways.
    let is_ruby = piece.language == Language::Ruby;
    let is_layout = |token: &&str| match *token {
        "" | " " | "," | ")" => true,
        "{" | "}" => matches!(piece.language, Language::Ruby | Language::Rust | Language::JavaScript | Language::Java),
        "do" | "end" => is_ruby,
        _ => false,
    };
    let is_same = |(old, new): &(&Statement, &Statement)| {
        (&old.text, old.place, old.owner_name) == (&new.text, new.place, new.owner_name)
    };
    let same = piece.old.iter().zip(&piece.new).take_while(is_same).count();
    let [old, new] = [&piece.old[same..], &piece.new[same..]].map(|side| {
        let code = side.iter().flat_map(|statement| {
            let owner = (!is_ruby).then_some((statement.place, statement.owner_name));
            tokens(statement.code()).filter(|token| !is_layout(token)).map(move |token| (token, owner))
        });
        code.chain(side.iter().flat_map(Statement::strings).map(|string| (string, None)))
    });
    old.eq(new)
}

/// Whether tests changed places in a file that keeps all its lines. A diff interleaves tests that look alike, and
/// its hunks may then cut their statements apart.
pub fn only_reorders_tests(file: &[Piece]) -> bool {
    let old = || file.iter().flat_map(|piece| &piece.old).filter(|old| old.kind == Kind::Test);
    let sorted = |side| {
        let lines = file.iter().flat_map(|piece| piece.hunk.changed(side)).map(|line| line.text);
        let mut lines: Vec<&str> = lines.filter(|text| !text.trim().is_empty()).collect();
        lines.sort_unstable();
        lines
    };
    old().any(|test| test.line.changed) && old().all(|test| test.is_kept) && sorted(Side::Old) == sorted(Side::New)
}

/// Each word, and each other character.
fn tokens(code: &str) -> impl Iterator<Item = &str> {
    let is_sign = |c: char| c.is_ascii() && !is_word(c as u8);
    code.split_inclusive(is_sign).flat_map(move |piece| {
        let (word, sign) = piece.split_at(piece.len() - usize::from(piece.ends_with(is_sign)));
        [word, sign]
    })
}

/// Whether two assertions differ only in their failure message or their test's title.
pub fn only_words_differ(old: &Statement, new: &Statement) -> bool {
    if GO_FAILURE.is_match(old.code()) && GO_FAILURE.is_match(new.code()) {
        return true;
    } else if old.kind == Kind::Test {
        return old.code() == new.code() && old.strings().skip(1).eq(new.strings().skip(1));
    }
    let is_bare = old.code().starts_with("assert ") || !old.code().ends_with(')');
    let claim = match old.code().strip_suffix(",\"\"").or(old.code().strip_suffix(",f\"\"")) {
        Some(claim) if old.code().starts_with("assert ") => claim,
        _ if is_bare => old.code(),
        _ => &old.code()[..old.code().len() - 1],
    };
    let Some(rest) = new.code().strip_prefix(claim) else { return false };
    let strings = claim.matches("\"\"").count();
    let is_message = rest.is_empty() || MESSAGE.is_match(rest.strip_prefix(")<<").map_or(rest, |_| &rest[1..]));
    (TAKES_MESSAGE.is_match(claim) || new.code().contains(")<<"))
        && is_message
        && old.strings().take(strings).eq(new.strings().take(strings))
}

/// Whether arguments or rows were only added, or rows sorted anew.
pub fn only_grew(language: Language, old: &Statement, new: &Statement) -> bool {
    if old.kind == Kind::Plain && ONE_VALUE.is_match(old.code()) {
        return value(old) == value(new) && old.strings().eq(new.strings());
    }
    let [before, after] = [old, new].map(|statement| elements(language, statement));
    let is_row = |element: &&Element| element.code.starts_with(['(', '[', '{']) || element.code.contains(':');
    let rows: HashSet<&Element> = after.iter().filter(is_row).collect();
    (old.kind == Kind::Test || outside_brackets(value(old)) == outside_brackets(value(new)))
        && before.iter().filter(is_row).all(|row| rows.contains(row))
        && is_subsequence(before.iter().filter(|element| !is_row(element)), &after)
}

/// Whether an object that a test needs is made in another way from the same values.
pub fn is_rebuilt(old: &Statement, new: &Statement) -> bool {
    let stands_in = STAND_IN.is_match(new.code()) && !STAND_IN.is_match(old.code());
    let constructs = old.assigned().is_some() && CONSTRUCTS.is_match(value(old)) && new.code().ends_with(')');
    let [callee, new_callee] = [old, new].map(|statement| statement.code().split('(').next());
    let has_other_parameters = old.kind == Kind::Closure && new.kind == Kind::Closure && callee == new_callee;
    (constructs
        || has_other_parameters
        || old.place == Place::Helper && new.kind == old.kind && old.code().ends_with('{') == new.code().ends_with('{'))
        && !stands_in
        && is_subsequence(old.literals(), new.literals())
}

/// The code without what it assigns to.
fn value<'s>(statement: &'s Statement) -> &'s str {
    let code = statement.code();
    statement.assigned().and(code.split_once('=')).map_or(code, |(_, value)| value)
}

fn outside_brackets(code: &str) -> Vec<u8> {
    let mut depth = 0_usize;
    let is_outside = |byte: &u8| {
        depth = depth.saturating_sub(usize::from(b")]}".contains(byte)));
        let is_outside = depth == 0;
        depth += usize::from(b"([{".contains(byte));
        is_outside
    };
    code.bytes().filter(is_outside).collect()
}

/// An argument, or a row of an outermost list.
#[derive(PartialEq, Eq, Hash)]
struct Element<'s> {
    code: &'s str,
    strings: Vec<&'s str>,
    /// How many calls it is an argument of.
    calls: usize,
}

fn elements<'s>(language: Language, statement: &'s Statement) -> Vec<Element<'s>> {
    let code = value(statement);
    let mut strings = statement.strings();
    let mut elements = Vec::new();
    // `depth` counts the brackets that are open since the outermost list began, that one included.
    let (mut start, mut depth, mut calls) = (0, 0_usize, 0_usize);
    for (at, byte) in code.bytes().chain([b',']).enumerate() {
        let is_call = byte == b'(' && depth == 0 && code[..at].bytes().next_back().is_some_and(is_word);
        let (opens, closes) = (b"([{".contains(&byte), b")]}".contains(&byte));
        if opens && depth == 0 || (closes || byte == b',') && depth <= 1 || at == code.len() {
            let code = &code[std::mem::replace(&mut start, at + 1)..at];
            let is_label =
                |before: &str| language == Language::Go && (before.ends_with("name:") || before.ends_with("desc:"));
            let own = code.match_indices("\"\"").zip(strings.by_ref()).filter(|((at, _), _)| !is_label(&code[..*at]));
            elements.push(Element { code, strings: own.map(|(_, string)| string).collect(), calls });
        }
        calls = (calls + usize::from(is_call)).saturating_sub(usize::from(closes && depth == 0));
        depth = (depth + usize::from(opens && !is_call)).saturating_sub(usize::from(closes));
    }
    elements.retain(|element| !element.code.is_empty());
    if statement.kind == Kind::Test { table_of_test(elements) } else { elements }
}

/// Of `it.each(table)(title, function)`, the table. One that is written as a template has a row on each line.
fn table_of_test(mut elements: Vec<Element>) -> Vec<Element> {
    elements.truncate(elements.iter().rposition(|element| !element.strings.is_empty()).unwrap_or(elements.len()));
    match elements.first().and_then(|runner| runner.strings.first()) {
        Some(template) => template
            .lines()
            .map(|row| Element { code: "(", strings: row.split_whitespace().collect(), calls: 0 })
            .collect(),
        None => elements.into_iter().skip(1).collect(),
    }
}

fn is_subsequence<T: PartialEq>(part: impl IntoIterator<Item = T>, whole: impl IntoIterator<Item = T>) -> bool {
    let mut whole = whole.into_iter();
    part.into_iter().all(|wanted| whole.any(|found| found == wanted))
}

/// What a statement binds, and to what.
fn definition<'s>(statement: &'s Statement) -> Option<(&'s str, &'s str)> {
    if statement.starts_with_any(&["for", "foreach"]) {
        let names = LOOP.captures(statement.code())?.get(1)?;
        return Some((&statement.text[names.end()..], names.as_str()));
    }
    statement.assigned().and_then(|name| Some((statement.text.split_once('=')?.1, name)))
}

/// Each token, and whether it may name a variable, which a method that is called does not.
fn variables(code: &str) -> impl Iterator<Item = (&str, bool)> {
    tokens(code).scan(0, move |end, token| {
        let start = std::mem::replace(end, *end + token.len());
        Some((token, !(code[..start].ends_with('.') && code[*end..].starts_with('('))))
    })
}

/// Variables that have a new name and the same value, by their old name.
pub fn renames<'p>(piece: &'p Piece) -> HashMap<&'p str, &'p str> {
    let defined: HashMap<_, _> = piece.new.iter().filter(|new| !new.is_kept).filter_map(definition).collect();
    let olds = piece.old.iter().filter(|old| old.is_loose()).filter_map(definition);
    let pairs = olds.filter_map(|(value, names)| Some(words(names).zip(words(defined.get(value)?))));
    let mut renames: HashMap<_, _> = pairs.flatten().collect();
    if !renames.is_empty() {
        let old = piece.old.iter().flat_map(|old| variables(old.code()));
        let taken: HashSet<&str> = old.filter_map(|(token, is_variable)| is_variable.then_some(token)).collect();
        renames.retain(|_, name| !taken.contains(name));
    }
    renames
}

pub fn is_renamed(old: &Statement, new: Option<&Statement>, renames: &HashMap<&str, &str>) -> bool {
    let Some(new) = new.filter(|_| !renames.is_empty()) else {
        return old.assigned().is_some_and(|name| renames.contains_key(name));
    };
    let renamed = variables(old.code())
        .map(|(token, is_variable)| renames.get(token).filter(|_| is_variable).copied().unwrap_or(token));
    renamed.eq(tokens(new.code())) && old.strings().eq(new.strings())
}
