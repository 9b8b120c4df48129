//! Judges the old statements that were not kept.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::edits::{is_only_laid_out_anew, is_rebuilt, is_renamed, only_grew, only_words_differ, renames};
use super::signs::{Sign, shows};
use super::statement::{Kind, Place, Statement, before, words};
use super::{Extent, HashMap, HashSet, Piece};
use crate::tamper::paths::Language;
use crate::tamper::report::{Hit, Rule};

/// How many new statements that begin alike are compared with each old one.
const CANDIDATES: usize = 8;
/// How many statements are searched for one that explains a change.
const MAX_LOOKAHEAD: usize = 32;

/// `added_tests` are the names of the diff's new tests that run.
pub fn judge<'a>(piece: &mut Piece<'a>, added_tests: &HashSet<u64>, hits: &mut Vec<Hit<'a>>) {
    if !piece.old.iter().any(Statement::is_loose) {
        return;
    } else if is_only_laid_out_anew(piece) {
        return piece.new.iter_mut().for_each(|new| new.is_kept = true);
    }
    let successors = successors(piece);
    let renames = renames(piece);
    let mut removed_test = None;
    for (at, old) in piece.old.iter().enumerate().filter(|(_, old)| old.is_loose()) {
        let new = successors[at].map(|new| &piece.new[new]);
        if let Some(test) = old.owner.filter(|&owner| is_removed_test(piece, owner, successors[owner], added_tests)) {
            if removed_test.replace(test) != Some(test) {
                let hider = successors[test].map(|new| &piece.new[new]).filter(|new| new.kind != Kind::Test);
                let rule = if hider.is_some() { Rule::TestHidden } else { Rule::TestRemoved };
                hits.push(piece.hit(rule, &piece.old[test]).now(hider.map(|new| new.line).filter(|line| line.changed)));
            }
        } else if let Some(rule) = rule(piece, at, new).filter(|_| !is_renamed(old, new, &renames)) {
            hits.push(piece.hit(rule, old).now(new.map(|new| new.line).filter(|line| line.changed)));
        }
    }
    for new in successors.into_iter().flatten() {
        piece.new[new].has_predecessor = true;
    }
}

/// For each old statement, the new one that seems to have taken its place.
fn successors(piece: &Piece) -> Vec<Option<usize>> {
    let mut pool: HashMap<&str, VecDeque<usize>> = HashMap::default();
    for (at, new) in piece.new.iter().enumerate().filter(|(_, new)| !new.is_kept) {
        pool.entry(head(piece, new)).or_default().push_back(at);
    }
    let successor = |old: &Statement| {
        let candidates = pool.get_mut(head(piece, Some(old).filter(|old| old.is_loose())?))?;
        let nearest = || candidates.iter().take(CANDIDATES).map(|&new| &piece.new[new]).enumerate();
        let has_same_owner = |new: &Statement| new.owner_name == old.owner_name;
        let owner_decides = nearest().any(|(_, new)| has_same_owner(new));
        let shared = |new: &Statement| old.text.bytes().zip(new.text.bytes()).take_while(|(a, b)| a == b).count();
        let rivals = nearest().filter(|(_, new)| has_same_owner(new) || !owner_decides);
        let (best, _) = rivals.min_by_key(|(_, new)| Reverse(shared(new)))?;
        candidates.remove(best)
    };
    piece.old.iter().map(successor).collect()
}

/// Statements with the same head are versions of each other.
fn head<'s>(piece: &Piece, statement: &'s Statement) -> &'s str {
    let code = statement.code();
    match statement.kind {
        Kind::Test | Kind::Function | Kind::Suite => "declaration",
        _ if code.starts_with("class ") || code.contains(" class ") => "declaration",
        Kind::Attribute => words(code).next().unwrap_or_default(),
        _ if piece.shows(Sign::Assertion, statement) => "assertion",
        _ => statement.assigned().unwrap_or_else(|| before(code, b"([{,: ")),
    }
}

fn is_removed_test(piece: &Piece, at: usize, successor: Option<usize>, added_tests: &HashSet<u64>) -> bool {
    let test = &piece.old[at];
    if test.kind != Kind::Test || test.is_kept || piece.owners.remains(test) || added_tests.contains(&test.owner_name) {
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

fn rule(piece: &Piece, at: usize, new: Option<&Statement>) -> Option<Rule> {
    let old = &piece.old[at];
    let is = |sign| piece.shows(sign, old);
    let new_is = |sign| new.is_some_and(|new| piece.shows(sign, new));
    let is_helper_gone = old.place == Place::Helper && !piece.owners.remains(old);
    let owner_code = old.owner.map_or(piece.hunk.heading, |owner| piece.old[owner].opening());
    if owner_code.starts_with("def pytest_") && old.place == Place::Helper {
        return Some(Rule::RunnerChanged);
    }
    match old.kind {
        Kind::Suite => return hides_tests(piece, at, new).then_some(Rule::TestHidden),
        Kind::Test if new.is_some_and(|new| new.owner_name == old.owner_name && detaches_body(piece, old, new)) => {
            return Some(Rule::TestHidden);
        }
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
    } else if is(Sign::Incidental) && !is(Sign::Table) && !is_row(old)
        || piece.is_import(old)
        || only_held_a_skip(piece, at)
        || declares_type(piece, old)
    {
        None
    } else if is(Sign::Assertion) || is_condition_of_assertion(piece, at) {
        match new {
            Some(new) if new.text == old.text => Some(Rule::ShortCircuit),
            Some(new) if only_words_differ(old, new) => None,
            Some(_) => Some(Rule::AssertionChanged),
            None => Some(Rule::AssertionRemoved),
        }
    } else if is(Sign::Alarm) && !(old.code().starts_with("return") && new.is_some())
        || is(Sign::Mock) && new.is_none()
        || is_helper_gone
    {
        None
    } else {
        (!is_harmless(piece, old, new, owner_code)).then_some(Rule::CaseChanged)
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

/// `import "./a.test"` runs tests, and `import "./a.css"` does not.
fn is_import_of_no_test(statement: &Statement) -> bool {
    let is_bare_import = statement.code().starts_with("import") || statement.code().starts_with("require(");
    is_bare_import && !statement.strings().any(|module| module.ends_with("test") || module.contains(".test."))
}

/// Part of a list or a text that began above the hunk, as opposed to a name or a path in a block of imports.
fn is_row(statement: &Statement) -> bool {
    let is_listed = statement.line.text.ends_with(',');
    let is_value = statement.code().contains([':', '"', '=']) || statement.literals().next().is_some();
    is_listed && is_value || statement.text.contains('\n')
}

fn declares_type(piece: &Piece, statement: &Statement) -> bool {
    let is_type = |declaration: &Statement| shows(piece.language, Sign::Type, declaration.opening());
    let is_inside_type = || statement.parent.is_some_and(|parent| is_type(&piece.old[parent]));
    is_type(statement) || is_inside_type() && statement.literals().next().is_none()
}

fn only_held_a_skip(piece: &Piece, at: usize) -> bool {
    let inside = |step: usize| piece.old.get(at + step).filter(|inner| inner.parent == Some(at));
    inside(1).is_some_and(|inner| !inner.is_kept && piece.shows(Sign::Skip, inner)) && inside(2).is_none()
}

fn is_condition_of_assertion(piece: &Piece, at: usize) -> bool {
    let inside = piece.old[at + 1..].iter().take(MAX_LOOKAHEAD).take_while(|inner| inner.depth > piece.old[at].depth);
    let is_condition = piece.old[at].starts_with_any(&["if", "elif", "unless"]);
    is_condition && inside.into_iter().any(|inner| piece.shows(Sign::Assertion, inner))
}

fn names_expectation(piece: &Piece, declaration: &str) -> bool {
    shows(piece.language, Sign::Table, declaration.split('(').next().unwrap_or_default())
}

/// Whether a step of a test, or a row of its table, went or changed in a way that keeps what was tested.
fn is_harmless(piece: &Piece, old: &Statement, new: Option<&Statement>, owner_code: &str) -> bool {
    let is_script = piece.language == Language::Shell;
    let is_expectation =
        piece.shows(Sign::Table, old) || old.place == Place::Helper && names_expectation(piece, owner_code);
    if let Some(new) = new {
        return only_grew(piece.language, old, new) || !is_expectation && !is_script && is_rebuilt(old, new);
    }
    // A test that misses its set-up fails. One that misses a step may not.
    let is_set_up = old.assigned().is_some() && !old.line.text.ends_with(',')
        || old.place == Place::Helper
            && (piece.extent == Extent::Support || shows(piece.language, Sign::SetUp, owner_code))
        || piece.extent == Extent::Support && old.literals().next().is_none()
        || old.code().starts_with("return");
    !is_expectation && (is_set_up && !is_script || old.kind == Kind::Guard)
}

/// Whether a test's declaration changed so that its body is no longer what the runner calls.
fn detaches_body(piece: &Piece, old: &Statement, new: &Statement) -> bool {
    let functions = |test: &Statement| test.code().matches("=>").count() + test.code().matches("function").count();
    let is_void = |test: &Statement| test.code().contains("void ");
    // Calling a coroutine runs none of it.
    let is_coroutine = |test: &Statement| test.code().starts_with("async def");
    let awaits = || {
        piece
            .new
            .iter()
            .take(MAX_LOOKAHEAD)
            .any(|new| new.opening().contains("await") || new.opening().contains("asyncio"))
    };
    let is_generator = |test: &Statement| test.code().contains("function*");
    // A suite's methods take no `*testing.T`.
    let is_go_method = |test: &Statement| test.code().starts_with("func(") && test.code().contains("*testing.");
    is_coroutine(new) && !is_coroutine(old) && !awaits()
        || is_generator(new) && !is_generator(old)
        || is_go_method(new) && !is_go_method(old)
        || functions(new) > functions(old).max(1)
        || is_void(old) && !is_void(new) && !new.code().contains("async ")
}
