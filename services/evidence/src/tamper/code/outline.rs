//! Works out which test, function and guards each statement stands in.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use super::signs::{Sign, shows};
use super::statement::{Kind, Place, Statement};
use crate::tamper::paths::Language;

/// What is known of the code above a hunk.
#[derive(Clone, Copy)]
pub struct Above {
    /// Where indented statements stand until the first declaration.
    pub place: Place,
    pub owner_name: u64,
    /// Whether indented code is test code.
    pub in_tests: bool,
    /// Whether the whole file is.
    pub all_tests: bool,
}

pub fn name_hash(name: impl Hash) -> u64 {
    FixedState::default().hash_one(name)
}

pub fn outline(statements: &mut [Statement], language: Language, above: Above) {
    classify(statements, language);
    nest(statements, language);
    place(statements, above);
    attach_attributes(statements);
}

pub fn kind_of(language: Language, code: &str, is_marked: bool) -> Kind {
    let is = |sign| shows(language, sign, code);
    // In these languages every block begins with a brace or a colon, and most statements begin none.
    let may_open = code.ends_with(['{', ':']) || matches!(language, Language::Ruby | Language::Shell);
    if language == Language::Python && !may_open && !code.starts_with('@') {
        Kind::Plain
    } else if is(Sign::Suite) {
        Kind::Suite
    } else if is(Sign::Test) {
        Kind::Test
    } else if may_open && is(Sign::Guard) || code.starts_with("#if") {
        Kind::Guard
    } else if (may_open || is_marked || code.starts_with(['@', '['])) && is(Sign::Function) {
        let is_private = code.contains("private ") || language == Language::Java && code.contains("static ");
        if (is_marked || is(Sign::TestMark)) && !is_private { Kind::Test } else { Kind::Function }
    } else if code.starts_with(['@', '#', '[']) && is(Sign::Attribute) {
        Kind::Attribute
    } else if may_open && is(Sign::Closure) {
        Kind::Closure
    } else {
        Kind::Plain
    }
}

fn classify(statements: &mut [Statement], language: Language) {
    let (mut is_marked, mut is_test_only) = (false, false);
    for statement in statements {
        statement.kind = kind_of(language, statement.code(), is_marked);
        if statement.kind == Kind::Attribute {
            is_marked |= shows(language, Sign::TestMark, statement.code());
            is_test_only |= statement.code() == "#[cfg(test)]";
            continue;
        } else if is_test_only && statement.code().starts_with("mod ") {
            statement.kind = Kind::Suite;
        }
        (is_marked, is_test_only) = (false, false);
    }
}

fn nest(statements: &mut [Statement], language: Language) {
    let mut open: Vec<usize> = Vec::new();
    for at in 0..statements.len() {
        let mut previous = None;
        while let Some(closed) = open.pop_if(|last| statements[*last].depth >= statements[at].depth) {
            previous = Some(closed);
        }
        statements[at].parent = open.last().copied();
        open.push(at);
        let Some(previous) = previous else { continue };
        let code = statements[at].code();
        let only_cleans_up = code.starts_with("finally") || code == "ensure";
        if only_cleans_up && matches!(statements[previous].code(), "try:" | "try{" | "begin") {
            statements[previous].kind = Kind::Plain;
        } else if language == Language::Ruby && code.starts_with("rescue") && statements[previous].kind != Kind::Guard {
            // It covers the whole method or example that it ends.
            statements[previous].guards += 1;
        }
    }
}

fn place(statements: &mut [Statement], mut above: Above) {
    let mut in_tests = vec![false; statements.len()];
    for at in 0..statements.len() {
        let (before, [statement, ..]) = statements.split_at_mut(at) else { return };
        if statement.indent == 0 && !statement.code().starts_with("#if") {
            (above.place, above.in_tests) = (Place::Top, false);
        }
        match statement.parent.map(|parent| (parent, &before[parent])) {
            Some((parent, outer)) => {
                inherit(statement, parent, outer);
                in_tests[at] = in_tests[parent];
            }
            None => {
                if matches!(statement.kind, Kind::Test | Kind::Suite) {
                    above.place = Place::Top;
                }
                statement.place = above.place;
                statement.owner_name = if above.place == Place::Top { 0 } else { above.owner_name };
                in_tests[at] = above.all_tests || above.in_tests;
            }
        }
        if statement.kind == Kind::Test || statement.kind == Kind::Function && statement.place != Place::Test {
            statement.guards += u32::from(statement.place == Place::Helper && statement.owner.is_some());
            statement.place = if statement.kind == Kind::Test { Place::Test } else { Place::Helper };
            (statement.owner, statement.owner_name) = (Some(at), name_hash(statement.name()));
        }
        in_tests[at] |= matches!(statement.kind, Kind::Test | Kind::Suite);
    }
    for (statement, _) in statements.iter_mut().zip(in_tests).filter(|(_, in_tests)| !in_tests) {
        statement.place = Place::Production;
    }
}

fn inherit(statement: &mut Statement, parent: usize, outer: &Statement) {
    let is_inner_function = outer.kind == Kind::Function && outer.owner != Some(parent);
    statement.guards += outer.guards + u32::from(outer.kind == Kind::Guard || is_inner_function);
    let is_function = matches!(outer.kind, Kind::Test | Kind::Function | Kind::Closure);
    statement.function = if is_function { Some(parent) } else { outer.function };
    (statement.place, statement.owner, statement.owner_name) = (outer.place, outer.owner, outer.owner_name);
}

/// An attribute belongs to what follows it.
fn attach_attributes(statements: &mut [Statement]) {
    let mut target = None;
    for at in (0..statements.len()).rev() {
        if statements[at].kind != Kind::Attribute {
            target = Some(at);
        } else if let Some(target) = target {
            let Statement { place, owner, owner_name, .. } = statements[target];
            let attribute = &mut statements[at];
            (attribute.parent, attribute.place) = (Some(target), place);
            (attribute.owner, attribute.owner_name) = (owner, owner_name);
        }
    }
}
