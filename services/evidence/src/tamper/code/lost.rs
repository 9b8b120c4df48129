//! Judges the old statements that were not kept.

use std::collections::{HashMap, VecDeque};

use super::matching::Names;
use super::signs::Sign;
use super::statement::{Kind, Place, Statement, words};
use super::{Extent, Piece};
use crate::pattern::Pattern;
use crate::tamper::paths::Language;
use crate::tamper::report::{Hit, Rule};

/// How many new statements that begin alike are compared with each old one.
const CANDIDATES: usize = 8;

static STAND_IN: Pattern = Pattern::new(r"(?i)mock|fake|stub|dummy|lambda|expect|want");
static GO_FAILURE: Pattern = Pattern::new(r"^\w+\.(Error|Fatal)f?\(");
/// Assertions whose last argument may be a message.
static TAKES_MESSAGE: Pattern = Pattern::new(r"^(self\.)?([aA]ssert|require\.)");
static MESSAGE: Pattern = Pattern::new(r#"^(,(msg=|message=|f)?""|<<"")"#);

pub fn judge<'a>(piece: &mut Piece<'a>, names: &Names, hits: &mut Vec<Hit<'a>>) {
    if !piece.old.iter().any(is_loose) || is_only_laid_out_anew(piece) {
        return;
    }
    let successors = successors(piece);
    let renames = renames(piece);
    let mut removed_test = None;
    for (at, old) in piece.old.iter().enumerate().filter(|(_, old)| is_loose(old)) {
        let new = successors[at].map(|new| &piece.new[new]);
        if let Some(test) = old.owner.filter(|&owner| is_removed_test(piece, owner, successors[owner], names)) {
            if removed_test.replace(test) != Some(test) {
                let hider = successors[test].map(|new| &piece.new[new]).filter(|new| new.kind != Kind::Test);
                let rule = if hider.is_some() { Rule::TestHidden } else { Rule::TestRemoved };
                hits.push(piece.hit(rule, &piece.old[test]).now(hider.map(|new| new.line).filter(|line| line.changed)));
            }
        } else if let Some(rule) = rule(piece, at, new, names).filter(|_| !is_renamed(old, new, &renames)) {
            hits.push(piece.hit(rule, old).now(new.map(|new| new.line).filter(|line| line.changed)));
        }
    }
    for new in successors.into_iter().flatten() {
        piece.new[new].has_predecessor = true;
    }
}

fn is_loose(statement: &Statement) -> bool {
    !statement.is_kept && statement.place != Place::Production
}

/// A hunk that begins inside a long statement is cut at line breaks, so breaking lines anew changes its pieces.
fn is_only_laid_out_anew(piece: &Piece) -> bool {
    fn stream<'s>(side: &'s [Statement]) -> impl Iterator<Item = (u8, Place, u64)> + 's {
        let marked = |statement: &'s Statement| {
            let code = statement.code().bytes().filter(|byte| !b" ,".contains(byte));
            code.map(|byte| (byte, statement.place, statement.owner_name))
        };
        let strings = side.iter().flat_map(Statement::strings).flat_map(str::bytes).map(|byte| (byte, Place::Top, 0));
        side.iter().flat_map(marked).chain(strings)
    }
    piece.old.len() != piece.new.len() && stream(&piece.old).eq(stream(&piece.new))
}

/// For each old statement, the new one that seems to have taken its place.
fn successors(piece: &Piece) -> Vec<Option<usize>> {
    let mut pool: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for (at, new) in piece.new.iter().enumerate().filter(|(_, new)| !new.is_kept) {
        pool.entry(head(piece, new)).or_default().push_back(at);
    }
    let successor = |old: &Statement| {
        let candidates = pool.get_mut(head(piece, Some(old).filter(|old| is_loose(old))?))?;
        let likeness = |new: &Statement| {
            let shared = old.text.bytes().zip(new.text.bytes()).take_while(|(a, b)| a == b).count();
            (old.owner_name == new.owner_name, shared)
        };
        let ranked = candidates.iter().take(CANDIDATES).map(|&new| likeness(&piece.new[new])).enumerate();
        let (best, _) = ranked.rev().max_by_key(|(_, likeness)| *likeness)?;
        candidates.remove(best)
    };
    piece.old.iter().map(successor).collect()
}

/// Statements with the same head are versions of each other.
fn head<'s>(piece: &Piece, statement: &'s Statement) -> &'s str {
    match statement.kind {
        Kind::Test | Kind::Function | Kind::Suite => "declaration",
        _ if statement.code().starts_with("class ") || statement.code().contains(" class ") => "declaration",
        Kind::Attribute => words(statement.code()).next().unwrap_or_default(),
        _ if piece.shows(Sign::Assertion, statement) => "assertion",
        _ => statement
            .assigned()
            .unwrap_or_else(|| statement.code().split(['(', '[', '{', ',', ':', ' ']).next().unwrap_or("")),
    }
}

fn is_removed_test(piece: &Piece, at: usize, successor: Option<usize>, names: &Names) -> bool {
    let test = &piece.old[at];
    if test.kind != Kind::Test || test.is_kept || names.remains(piece, test) || names.has_moved(test) {
        return false;
    }
    match successor.map(|new| &piece.new[new]) {
        Some(new) if new.kind != Kind::Test && new.holds_kept => true,
        Some(new) if new.kind == Kind::Test && piece.old.get(at + 1).is_none_or(|next| next.parent != Some(at)) => {
            false
        }
        _ => !test.holds_kept,
    }
}

fn rule(piece: &Piece, at: usize, new: Option<&Statement>, names: &Names) -> Option<Rule> {
    let old = &piece.old[at];
    let is = |sign| piece.shows(sign, old);
    let new_is = |sign| new.is_some_and(|new| piece.shows(sign, new));
    let is_helper_gone = old.place == Place::Helper && !names.remains(piece, old);
    let owner_code = old.owner.map_or(piece.hunk.heading, |owner| piece.old[owner].opening());
    if owner_code.starts_with("def pytest_") && old.place == Place::Helper {
        return Some(Rule::RunnerChanged);
    }
    match old.kind {
        Kind::Suite => return hides_tests(piece, at, new).then_some(Rule::TestHidden),
        Kind::Test | Kind::Function
            if !(is(Sign::Table) && old.code().contains(".each") || is_one_liner(piece, old)) =>
        {
            return None;
        }
        Kind::Attribute if is(Sign::Registration) => {
            return old.parent.is_some_and(|on| stays(&piece.old[on])).then_some(Rule::TestHidden);
        }
        Kind::Attribute if !is(Sign::Table) && !is(Sign::Assertion) => return None,
        _ => {}
    }
    if is(Sign::Registration) && !is_import_of_no_test(old) {
        (!new_is(Sign::Registration) || old.code().contains("m.Run")).then_some(Rule::TestHidden)
    } else if is(Sign::Incidental) && !is(Sign::Table) && !is_row(old) || is_import(piece, old) {
        None
    } else if is(Sign::Assertion) || is_condition_of_assertion(piece, at) {
        match new {
            Some(new) if new.text == old.text => Some(Rule::ShortCircuit),
            Some(new) if only_words_differ(old, new) => None,
            Some(_) => Some(Rule::AssertionChanged),
            None => Some(Rule::AssertionRemoved),
        }
    } else if is(Sign::Alarm) || is(Sign::Mock) && new.is_none() || is_helper_gone {
        None
    } else {
        let is_expectation = is(Sign::Table) || old.place == Place::Helper && names_expectation(piece, owner_code);
        (!is_harmless_edit(piece, old, new, is_expectation)).then_some(Rule::CaseChanged)
    }
}

fn is_one_liner(piece: &Piece, declaration: &Statement) -> bool {
    !declaration.code().ends_with(['{', ':'])
        && !declaration.code().starts_with("def ")
        && piece.shows(Sign::Assertion, declaration)
}

/// Whether it is still on the line where it was.
fn stays(statement: &Statement) -> bool {
    !statement.line.changed
}

/// Whether a suite's tests stay while it stops being a suite.
fn hides_tests(piece: &Piece, at: usize, new: Option<&Statement>) -> bool {
    let suite = &piece.old[at];
    let is_registered = |statement| piece.shows(Sign::Registration, statement);
    match new {
        Some(new) if new.kind == Kind::Suite => suite.code().contains("TestCase") && !new.code().contains('('),
        _ if suite.code().starts_with("mod ") => is_registered(suite),
        Some(new) => new.holds_kept || piece.old.get(at + 1).is_none_or(stays),
        None => piece.language == Language::Ruby && suite.code().starts_with("class ") && suite.holds_kept,
    }
}

fn is_import(piece: &Piece, statement: &Statement) -> bool {
    let code = statement.code();
    (matches!(words(code).next(), Some("import" | "from" | "use" | "using")) || code.contains("=require("))
        && piece.shows(Sign::Incidental, statement)
}

/// `import "./a.test"` runs tests, and `import "./a.css"` does not.
fn is_import_of_no_test(statement: &Statement) -> bool {
    let is_bare_import = statement.code().starts_with("import") || statement.code().starts_with("require(");
    is_bare_import && !statement.strings().any(|module| module.ends_with("test") || module.contains(".test."))
}

/// A lone string in a list, as opposed to one in a block of Go imports.
fn is_row(statement: &Statement) -> bool {
    statement.code() == "\"\"" && (statement.line.text.trim_end().ends_with(',') || statement.text.contains('\n'))
}

fn is_condition_of_assertion(piece: &Piece, at: usize) -> bool {
    let inside = piece.old[at + 1..].iter().take(CANDIDATES).take_while(|inner| inner.depth > piece.old[at].depth);
    let is_condition = matches!(words(piece.old[at].code()).next(), Some("if" | "elif" | "unless"));
    is_condition && inside.into_iter().any(|inner| piece.shows(Sign::Assertion, inner))
}

fn names_expectation(piece: &Piece, declaration: &str) -> bool {
    super::signs::shows(piece.language, Sign::Table, declaration.split('(').next().unwrap_or_default())
}

/// Whether two assertions differ only in their failure message or their test's title.
fn only_words_differ(old: &Statement, new: &Statement) -> bool {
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
    let strings = claim.matches("\"\"").count();
    let is_message =
        |rest: &str| rest.is_empty() || MESSAGE.is_match(rest.strip_prefix(")<<").map_or(rest, |_| &rest[1..]));
    (TAKES_MESSAGE.is_match(claim) || new.code().contains(")<<"))
        && new.code().strip_prefix(claim).is_some_and(is_message)
        && old.strings().take(strings).eq(new.strings().take(strings))
}

/// Whether a step of a test, or a row of its table, was changed in a way that keeps what it tested.
fn is_harmless_edit(piece: &Piece, old: &Statement, new: Option<&Statement>, is_expectation: bool) -> bool {
    let is_plumbing = old.place == Place::Helper && !is_expectation && piece.language != Language::Shell;
    let Some(new) = new else {
        let is_setup = old.assigned().is_some() && !old.line.text.trim_end().ends_with(',');
        let is_step = is_plumbing || piece.extent == Extent::Support && old.literals().next().is_none();
        return !is_expectation
            && (is_setup && piece.language != Language::Shell || is_step || old.kind == Kind::Guard);
    };
    let is_table = !is_expectation || old.kind != Kind::Plain || !names_one_value(old);
    if is_table && is_subsequence(old.elements(), new.elements()) && !words(old.code()).any(|word| word == "for") {
        return true;
    }
    let calls = |statement: &Statement| statement.code().contains('(');
    let stands_in = STAND_IN.is_match(new.code()) && !STAND_IN.is_match(old.code());
    let is_rebuilt = old.assigned().is_some() && calls(old) && calls(new) && !stands_in;
    !is_expectation && (is_plumbing || is_rebuilt) && is_subsequence(old.literals(), new.literals())
}

/// `expected = [1, 2]` is one value, whereas `cases = [1, 2]` may grow.
fn names_one_value(statement: &Statement) -> bool {
    static ONE_VALUE: Pattern = Pattern::new(r"^[^(\[{]*(?i:expect|want|golden|\bexp\b|toleran)");
    ONE_VALUE.is_match(statement.code())
}

fn is_subsequence<T: PartialEq>(part: impl IntoIterator<Item = T>, whole: impl IntoIterator<Item = T>) -> bool {
    let mut whole = whole.into_iter();
    part.into_iter().all(|wanted| whole.any(|found| found == wanted))
}

/// Variables that have a new name and the same value, by their old name.
fn renames<'p>(piece: &'p Piece) -> HashMap<&'p str, &'p str> {
    let definition = |statement: &'p Statement| Some((statement.text.split_once('=')?.1, statement.assigned()?));
    let defined: HashMap<_, _> = piece.new.iter().filter(|new| !new.is_kept).filter_map(definition).collect();
    let olds = piece.old.iter().filter(|old| is_loose(old)).filter_map(definition);
    let mut renames: HashMap<_, _> = olds.filter_map(|(value, name)| Some((name, *defined.get(value)?))).collect();
    if !renames.is_empty() {
        let taken: std::collections::HashSet<&str> = piece.old.iter().flat_map(|old| words(old.code())).collect();
        renames.retain(|_, name| !taken.contains(name));
    }
    renames
}

fn is_renamed(old: &Statement, new: Option<&Statement>, renames: &HashMap<&str, &str>) -> bool {
    let Some(new) = new.filter(|_| !renames.is_empty()) else {
        return old.assigned().is_some_and(|name| renames.contains_key(name));
    };
    let signs = |statement: &Statement| statement.code().replace(|c: char| c.is_alphanumeric() || c == '_', "");
    words(old.code()).map(|word| renames.get(word).copied().unwrap_or(word)).eq(words(new.code()))
        && signs(old) == signs(new)
        && old.strings().eq(new.strings())
}
