//! Compares test code before and after, statement by statement.
//!
//! A statement that is on both sides, in a place where it still runs, is kept. Only the others are judged, which is
//! why moving, renaming and reformatting raise nothing.

mod bindings;
mod edits;
mod gained;
mod lexer;
mod lost;
mod matching;
mod outline;
mod sides;
mod signs;
mod statement;
mod syntax;
mod wording;

use std::rc::Rc;

use lexer::Lexer;
use matching::Owners;
use outline::{Above, kind_of, name_hash, outline};
use signs::Sign;
use statement::{Kind, Place, Statement};

use super::hunk::{Hunk, Line, Side, hunks};
use super::paths::Language;
use super::report::{Hit, Rule};
use crate::diff::FileDiff;
use crate::pattern::Pattern;
use crate::{HashMap, HashSet};

/// Bounds memory. Test code beyond it is reported as not inspected.
const MAX_STATEMENTS: usize = 1_500_000;

static RUST_TESTS_ABOVE: Pattern = Pattern::new(r"^(pub )?mod \w*test|^\s+(#\[(\w+::)?test\b|use super::)");
static RUST_TEST_SHAPE: Pattern = Pattern::new(r"^\s*(async )?fn \w+\(\)( -> [\w:]*Result<\(\).*)? \{");
static RUST_PRODUCTION: Pattern = Pattern::new(r"\bself\b|\bfn main\b|^\s*(pub|impl)\b|\bfn \w+(<.*>)?\([^)]");

/// How much of a file is test code.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// All of it, and the runner finds its tests.
    Tests,
    /// All of it, but nothing in it runs by itself.
    Support,
    /// Only the tests that it declares.
    Inline,
}

/// Both sides of one hunk.
struct Piece<'a> {
    file: &'a FileDiff<'a>,
    language: Language,
    extent: Extent,
    hunk: Hunk<'a>,
    old: Vec<Statement<'a>>,
    new: Vec<Statement<'a>>,
    /// Those of the whole file.
    owners: Rc<Owners>,
}

impl<'a> Piece<'a> {
    fn shows(&self, sign: Sign, statement: &Statement) -> bool {
        let shows = || signs::shows(self.language, sign, statement.code());
        if sign == Sign::Assertion { *statement.asserts.get_or_init(shows) } else { shows() }
    }

    /// The new statements of test code that were not there before.
    fn added(&self) -> impl Iterator<Item = (usize, &Statement<'a>)> {
        self.new.iter().enumerate().filter(|(_, new)| new.is_loose())
    }

    fn is_import(&self, statement: &Statement) -> bool {
        (statement.starts_with_any(&["import", "from", "use", "using"]) || statement.code().contains("=require("))
            && self.shows(Sign::Incidental, statement)
    }

    fn hit(&self, rule: Rule, statement: &Statement<'a>) -> Hit<'a> {
        Hit::at(rule, self.file, &self.hunk, statement.line)
    }
}

/// The test code of a whole diff, since a test may move from one file to another.
#[derive(Default)]
pub struct TestCode<'a> {
    pieces: Vec<Piece<'a>>,
    /// How many the pieces hold.
    statements: usize,
    /// The hashes of the old statements that are not kept within their file.
    wanted: HashSet<u64>,
    /// Read last, so that one to which nothing has moved need not be kept.
    new_files: Vec<(&'a FileDiff<'a>, Language, Extent)>,
    hits: Vec<Hit<'a>>,
}

impl<'a> TestCode<'a> {
    pub fn add(&mut self, file: &'a FileDiff<'a>, language: Language, extent: Extent) {
        if file.old.is_none() {
            return self.new_files.push((file, language, extent));
        }
        let mut pieces = self.read(file, language, extent);
        matching::keep_within_file(&mut pieces, &mut self.hits);
        let lost = pieces.iter().flat_map(|piece| &piece.old).filter(|old| old.is_loose());
        self.wanted.extend(lost.map(|old| name_hash(&old.text)));
        self.keep_pieces(pieces);
    }

    /// `runs` says whether the tests of a file are run.
    pub fn hits(mut self, runs: impl Fn(&FileDiff) -> bool) -> Vec<Hit<'a>> {
        let wanted = std::mem::take(&mut self.wanted);
        let is_wanted = |new: &Statement| !wanted.is_empty() && wanted.contains(&name_hash(&new.text));
        for (file, language, extent) in std::mem::take(&mut self.new_files) {
            let pieces = self.read(file, language, extent).into_iter();
            let (received, fresh): (_, Vec<_>) = pieces.partition(|piece| piece.new.iter().any(is_wanted));
            self.keep_pieces(received);
            for piece in fresh {
                self.statements -= piece.new.len();
                gained::judge(&piece, false, &mut self.hits);
            }
        }
        let added_tests = matching::keep_moved(&mut self.pieces, is_wanted, runs, &mut self.hits);
        for file in self.pieces.chunk_by_mut(|a, b| a.file.line == b.file.line) {
            judge(file, &added_tests, &mut self.hits);
            // Freed while they are still in the processor's cache.
            file.iter_mut().for_each(|piece| (piece.old, piece.new, piece.owners) = Default::default());
        }
        self.hits
    }

    /// The pieces are those of one file.
    fn keep_pieces(&mut self, pieces: Vec<Piece<'a>>) {
        let owners = Rc::new(Owners::of(&pieces));
        self.pieces.extend(pieces.into_iter().map(|piece| Piece { owners: owners.clone(), ..piece }));
    }

    fn read(&mut self, file: &'a FileDiff<'a>, language: Language, extent: Extent) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        for hunk in hunks(file) {
            let [mut old, mut new] = sides::statements(&hunk, language, MAX_STATEMENTS - self.statements);
            self.statements += old.len() + new.len();
            if self.statements == MAX_STATEMENTS {
                self.hits.push(Hit::whole(Rule::Unreadable, file));
                break;
            }
            let above = above(&hunk, language, extent);
            outline(&mut old, language, above);
            outline(&mut new, language, above);
            pieces.push(Piece { file, language, extent, hunk, old, new, owners: Rc::default() });
        }
        pieces
    }
}

fn judge<'a>(file: &mut [Piece<'a>], added_tests: &HashSet<u64>, hits: &mut Vec<Hit<'a>>) {
    file.iter_mut().for_each(matching::mark_holders);
    let before = hits.len();
    file.iter_mut().for_each(|piece| lost::judge(piece, added_tests, hits));
    if hits.len() > before && edits::only_reorders_tests(file) {
        hits.truncate(before);
    }
    let moved_here = || file[0].new.iter().any(|new| new.kind == Kind::Test && new.holds_kept);
    let has_old_tests = file[0].file.old.is_some() || moved_here();
    file.iter().for_each(|piece| gained::judge(piece, has_old_tests, hits));
    if has_old_tests {
        bindings::judge(file, hits);
    }
}

fn above(hunk: &Hunk, language: Language, extent: Extent) -> Above {
    let mut heading = Lexer::new(language, lexer::Within::Code, 1);
    heading.read(Line { text: hunk.heading, ..Line::default() });
    heading.end_statement();
    // Where tests are known by an attribute, the heading cannot tell them from helpers.
    let names_tests = matches!(language, Language::Python | Language::Go | Language::Ruby);
    let is_helper = |heading: &Statement| {
        names_tests
            && !heading.code().starts_with("class ")
            && kind_of(language, heading.code(), false) == Kind::Function
    };
    let place = match heading.statements.first() {
        _ if hunk.starts_file => Place::Top,
        Some(heading) if is_helper(heading) => Place::Helper,
        _ => Place::Unknown,
    };
    Above {
        place,
        owner_name: name_hash(hunk.body.as_ptr()),
        in_tests: language == Language::Rust && !hunk.starts_file && begins_in_rust_tests(hunk),
        all_tests: extent != Extent::Inline,
    }
}

/// Whether a hunk of a Rust source file begins among tests whose `mod` line or attribute it does not show.
fn begins_in_rust_tests(hunk: &Hunk) -> bool {
    let is_top_level = |line: &Line| !line.text.is_empty() && line.indent == 0 && !RUST_TEST_SHAPE.is_match(line.text);
    let lines = || hunk.side(Side::Old).take_while(|line| !is_top_level(line));
    let texts = || lines().map(|line| line.text).chain([hunk.heading]);
    if texts().any(|text| RUST_TESTS_ABOVE.is_match(text)) {
        return true;
    }
    let has_test_shape = texts().any(|text| RUST_TEST_SHAPE.is_match(text));
    let asserts = |line: Line| line.text.trim_start().starts_with("assert") && (has_test_shape || line.indent >= 8);
    (has_test_shape || hunk.heading.is_empty())
        && lines().any(asserts)
        && !texts().any(|text| RUST_PRODUCTION.is_match(text))
}
