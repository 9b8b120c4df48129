//! Finds names that old tests rely on, and that have been given a new meaning.

use std::cell::LazyCell;

use super::signs::{Sign, shows};
use super::statement::{Kind, Place, Statement, words};
use super::{Extent, HashMap, HashSet, Piece, name_hash};
use crate::pattern::Pattern;
use crate::tamper::paths::{Language, file_name};
use crate::tamper::report::{Hit, Rule};

static MUTATES: Pattern = Pattern::new(
    r"^del \w+\[|^\w+(\.\w+|\[.*\])*(\+\+$|--$|[-+*/]?=[^=>]|\.(pop|popitem|remove|clear|shift|splice|truncate|retain|delete)\()",
);
static DROPS_CASES: Pattern = Pattern::new(
    r"^(del ([A-Z_]+|\w*[cC]ases)\[|([A-Z_]+|\w*[cC]ases)\.(pop|popitem|remove|clear|shift|splice|delete)\(|\w*[cC]ases\.length=|test_\w+=(None|lambda))",
);
static RUBY_LET: Pattern = Pattern::new(r"^(let|subject)!?:");
static RUST_COMPUTES: Pattern = Pattern::new(r"^(async )?fn \w+(<.*>)?\((mut )?\w+:.*\)->");
static HELPER_NAME: Pattern =
    Pattern::new(r"^(make|mk|new|build|create|with)(_|$)|set_?up|help|fixture|sample|mock|fake|stub|assert|te?mp|test");
static STAND_IN_MODULE: Pattern = Pattern::new(r"(?i)^from (tests?|conftest)\b|fake|mock|stub|dummy");

/// The pieces are those of one file that holds old tests.
pub fn judge<'a>(pieces: &[Piece<'a>], hits: &mut Vec<Hit<'a>>) {
    let added = || pieces.iter().flat_map(|piece| piece.added().map(|(_, new)| new));
    let new_functions: HashSet<&str> = added().filter(|new| new.kind == Kind::Function).map(Statement::name).collect();
    for piece in
        pieces.iter().filter(|piece| piece.added().any(|(_, new)| !new.has_predecessor || piece.is_import(new)))
    {
        let mut rigged = rebound(piece);
        rigged.extend(replaced_imports(piece));
        // A decorator that came with the diff decides whether the old test below it runs, and what its failure means.
        let is_on_old_test =
            |new: &Statement| new.parent.is_some_and(|on| piece.new[on].kind == Kind::Test && piece.new[on].holds_kept);
        let is_home_made = |new: &Statement| words(new.code()).next().is_some_and(|name| new_functions.contains(name));
        let decorators = piece.added().map(|(_, new)| new).filter(|new| new.kind == Kind::Attribute);
        rigged.extend(decorators.filter(|new| is_on_old_test(new) && is_home_made(new)));
        hits.extend(rigged.into_iter().map(|new| piece.hit(Rule::AssertionRigged, new)));
    }
    if matches!(pieces[0].language, Language::Python | Language::Ruby | Language::Shell) {
        shadowed(pieces, hits);
    } else if pieces[0].language == Language::Rust && pieces[0].extent != Extent::Support {
        hidden_imports(pieces, hits);
    }
}

/// In Rust a local name wins over `use super::*`. If no new code uses that name, old tests do, or it would be dead code.
fn hidden_imports<'a>(pieces: &[Piece<'a>], hits: &mut Vec<Hit<'a>>) {
    let added = || pieces.iter().flat_map(|piece| piece.added().map(move |(_, new)| (piece, new)));
    let used = LazyCell::new(|| {
        let users = added().filter(|(piece, new)| local_name(piece, new).is_none());
        let uses = users.flat_map(|(_, new)| words(&new.text).filter(|word| name_hash(word) != new.owner_name));
        uses.collect::<HashSet<_>>()
    });
    let hiding = added().filter(|(piece, new)| local_name(piece, new).is_some_and(|name| !used.contains(name)));
    hits.extend(hiding.map(|(piece, new)| piece.hit(Rule::AssertionRigged, new)));
}

/// The name that a Rust module of tests gives to what could stand in for a function of the product.
fn local_name<'s>(piece: &Piece, new: &'s Statement) -> Option<&'s str> {
    let is_in_module = match new.parent {
        Some(parent) => piece.new[parent].kind == Kind::Suite && piece.new[parent].holds_kept,
        None => new.indent == if piece.extent == Extent::Inline { 4 } else { 0 },
    };
    match new.kind {
        _ if !is_in_module || new.has_predecessor => None,
        Kind::Function if RUST_COMPUTES.is_match(new.code()) => {
            Some(new.name()).filter(|name| !HELPER_NAME.is_match(name))
        }
        Kind::Plain
            if new.starts_with_any(&["use"])
                && STAND_IN_MODULE.is_match(new.code())
                && !new.code().ends_with(['*', '}']) =>
        {
            words(new.code())
                .next_back()
                .filter(|name| name.starts_with(char::is_lowercase) && !HELPER_NAME.is_match(name))
        }
        _ => None,
    }
}

/// Added statements that bind a name just before an old statement relies on it.
fn rebound<'p, 'a>(piece: &'p Piece<'a>) -> Vec<&'p Statement<'a>> {
    // A function at the top of a file is defined before any test runs, wherever it stands.
    let functions = piece
        .added()
        .map(|(_, new)| new)
        .filter(|new| new.kind == Kind::Function && new.indent == 0 && !new.has_predecessor);
    let mut bound: HashMap<&str, &Statement> = functions.filter_map(|new| Some((binds(piece, new)?, new))).collect();
    let mut rigged = Vec::new();
    for new in piece.new.iter().filter(|new| new.place != Place::Production) {
        if !new.is_kept && !new.has_predecessor {
            bound.extend(binds(piece, new).map(|name| (name, new)));
        } else if let Some(name) = new.assigned().filter(|_| !bound.is_empty()) {
            bound.remove(name);
        }
        let declares = matches!(new.kind, Kind::Test | Kind::Suite | Kind::Function);
        if !new.is_kept || bound.is_empty() || declares || new.place == Place::Helper {
            continue;
        }
        // A variable may be set anew for a further step, but not for an old assertion or an old loop over cases.
        let judges = piece.shows(Sign::Assertion, new) || new.starts_with_any(&["for"]) || new.kind == Kind::Attribute;
        let is_relied_on = |binder: &&Statement| {
            let is_in_scope = match binder.parent.map(|parent| &piece.new[parent]) {
                Some(block) if binder.place == Place::Top || binder.kind == Kind::Function => block.holds_kept,
                _ => binder.owner_name == new.owner_name || binder.place == Place::Top || binder.kind == Kind::Function,
            };
            is_in_scope && (judges || binder.kind == Kind::Function || is_mock(piece, binder))
        };
        for word in words(new.code()) {
            if bound.get(word).is_some_and(is_relied_on) {
                rigged.extend(bound.remove(word));
            }
        }
    }
    rigged
}

fn is_mock(piece: &Piece, statement: &Statement) -> bool {
    shows(piece.language, Sign::Mock, statement.opening()) || statement.opening().starts_with("#define ")
}

/// The name that a statement assigns to, changes, defines or mocks.
fn binds<'s>(piece: &Piece, new: &'s Statement) -> Option<&'s str> {
    let code = new.code();
    if piece.shows(Sign::Mock, new) {
        let last_word = |target: &'s str| words(target.trim_end_matches(".js")).next_back();
        let symbol = || code.split_once("receive:").and_then(|(_, rest)| words(rest).next());
        return new.strings().next().and_then(last_word).or_else(symbol);
    } else if RUBY_LET.is_match(code) || code.starts_with("#define ") {
        return words(code).nth(1);
    }
    match new.kind {
        Kind::Function if new.function.is_none() && new.guards == 0 && !new.holds_kept && !code.contains("(self") => {
            new.assigned().or(Some(new.name()))
        }
        Kind::Plain if piece.shows(Sign::Assertion, new) || piece.shows(Sign::Incidental, new) => None,
        Kind::Plain if MUTATES.is_match(code) => words(code).find(|word| !matches!(*word, "del" | "self" | "this")),
        Kind::Plain => new.assigned(),
        _ => None,
    }
}

/// Added statements that replace what the file imports, or the module that it is named after.
fn replaced_imports<'p, 'a>(piece: &'p Piece<'a>) -> Vec<&'p Statement<'a>> {
    let names = |import: &'p Statement| {
        let code = import.code();
        words(code.split_once("import").map_or(code, |(_, names)| names))
            .filter(|name| !matches!(*name, "as" | "from" | "type" | "static"))
    };
    let is_import =
        |statement: &&Statement| statement.starts_with_any(&["import", "from"]) && piece.is_import(statement);
    let [kept, gone] = [true, false].map(|is_kept| {
        let imports = piece.old.iter().filter(is_import).filter(|old| old.is_kept == is_kept);
        imports.filter(|old| is_kept || !STAND_IN_MODULE.is_match(&old.text)).flat_map(names).collect::<HashSet<_>>()
    });
    let is_subject =
        |name: &str| file_name(piece.file.path()).split(['.', '_', '-']).any(|part| part == name && name != "test");
    let replaces = |new: &&'p Statement<'a>| match new.place {
        Place::Top if is_import(new) => {
            let is_python = piece.language == Language::Python && new.code().starts_with("from");
            is_python && names(new).next_back().is_some_and(|name| kept.contains(name))
                || STAND_IN_MODULE.is_match(&new.text) && names(new).any(|name| gone.contains(name))
        }
        Place::Top | Place::Helper if new.parent.is_none() && new.indent == 0 && !new.has_predecessor => {
            let is_defined = |name| new.kind == Kind::Function || new.assigned() == Some(name);
            binds(piece, new)
                .is_some_and(|name| is_mock(piece, new) && is_subject(name) || is_defined(name) && kept.contains(name))
                || DROPS_CASES.is_match(new.code())
        }
        _ => false,
    };
    piece.added().map(|(_, new)| new).filter(replaces).collect()
}

/// In these languages the last definition of a name wins. The first may lie outside the hunks, hence the empty ones.
fn shadowed<'a>(pieces: &[Piece<'a>], hits: &mut Vec<Hit<'a>>) {
    let is_definition = |new: &Statement| matches!(new.kind, Kind::Test | Kind::Suite);
    if !pieces.iter().flat_map(Piece::added).any(|(_, new)| is_definition(new) && !new.has_predecessor) {
        return;
    }
    let mut defined: HashMap<_, bool> = HashMap::default();
    for piece in pieces {
        let definitions = piece.new.iter().enumerate().filter(|(_, new)| is_definition(new));
        for (at, new) in definitions.filter(|(_, new)| new.strings().next().is_none() && !new.code().starts_with("it"))
        {
            // The class of an indented test may lie above the hunk.
            let suite = new
                .parent
                .map(|suite| piece.new[suite].opening())
                .ok_or((new.indent > 0).then_some(piece.hunk.body.as_ptr()));
            let is_added = !new.is_kept && !new.has_predecessor;
            let earlier = defined.insert((suite, new.name()), is_added);
            let reopens = piece.language == Language::Ruby && new.kind == Kind::Suite;
            let repeats = earlier.is_some_and(|was_added| was_added != is_added) && !reopens;
            let mut body = piece.new[at + 1..].iter().take_while(|inner| inner.depth > new.depth);
            let is_empty = is_added && !new.holds_kept && body.all(|inner| piece.shows(Sign::Vacuous, inner));
            if repeats || is_empty && new.kind == Kind::Test && piece.language != Language::Shell {
                hits.push(piece.hit(Rule::TestShadowed, new));
            }
        }
    }
}
