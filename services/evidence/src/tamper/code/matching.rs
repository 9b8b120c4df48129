//! Finds each old statement among the new ones.

use super::signs::Sign;
use super::statement::{Kind, Place, Statement, words};
use super::wording::meaning;
use super::{Extent, HashMap, HashSet, Piece};
use crate::diff::FileDiff;
use crate::tamper::report::{Hit, Rule};

/// A piece, and a statement on one of its sides.
type At = (usize, usize);

/// The tests and functions that the hunks of one file show.
#[derive(Default)]
pub struct Owners {
    old: HashSet<Owner>,
    new: HashSet<Owner>,
    /// The names of the tests that were not there before.
    added_tests: Vec<u64>,
}

/// A name and a place.
type Owner = (u64, Place);

fn owner(statement: &Statement) -> Owner {
    (statement.owner_name, statement.place)
}

impl Owners {
    pub fn of(pieces: &[Piece]) -> Self {
        let [mut old, mut new] = [(); 2].map(|()| HashSet::default());
        for piece in pieces {
            for (side, owners) in [(&piece.old, &mut old), (&piece.new, &mut new)] {
                let runs = side.chunk_by(|a, b| owner(a) == owner(b)).filter(|run| run[0].place != Place::Top);
                owners.reserve(runs.clone().count());
                owners.extend(runs.map(|run| owner(&run[0])));
            }
        }
        let tests = pieces.iter().flat_map(|piece| &piece.new).filter(|new| new.kind == Kind::Test);
        let added_tests = tests.filter(|test| !old.contains(&owner(test))).map(|test| test.owner_name).collect();
        Self { old, new, added_tests }
    }

    /// Whether the test or function of an old statement is still in its file.
    pub fn remains(&self, statement: &Statement) -> bool {
        self.new.contains(&owner(statement))
    }

    fn existed(&self, statement: &Statement) -> bool {
        self.old.contains(&owner(statement))
    }
}

/// Where a statement that came from elsewhere has landed.
#[derive(Clone, Copy)]
enum Home {
    /// A new test, a new helper that is called, or the top of a file.
    New,
    /// A test that was there before. Two tests that swap their expected values have not moved anything.
    OldTest,
    /// Nothing shows that it runs.
    Dormant,
}

/// The pieces are those of one file.
pub fn keep_within_file<'a>(pieces: &mut [Piece<'a>], hits: &mut Vec<Hit<'a>>) {
    keep(pieces, unchanged(pieces), hits);
    if loose(pieces, |piece| &piece.old).next().is_some() {
        keep(pieces, within_owners(pieces), hits);
    }
}

/// `is_wanted` says whether a new statement reads like an old one that is not kept yet.
///
/// Returns the names of the new tests that run.
pub fn keep_moved<'a>(
    pieces: &mut [Piece<'a>],
    is_wanted: impl Fn(&Statement) -> bool,
    runs: impl Fn(&FileDiff) -> bool,
    hits: &mut Vec<Hit<'a>>,
) -> HashSet<u64> {
    let runs: Vec<bool> = pieces.iter().map(|piece| piece.extent != Extent::Support && runs(piece.file)).collect();
    keep(pieces, moved(pieces, is_wanted, &runs), hits);
    let run: Vec<&Piece> = pieces.iter().zip(runs).filter_map(|(piece, runs)| runs.then_some(piece)).collect();
    let files = run.chunk_by(|a, b| a.file.line == b.file.line);
    files.flat_map(|file| &file[0].owners.added_tests).copied().collect()
}

/// Once all that is kept is known, marks the blocks that hold some of it.
pub fn mark_holders(piece: &mut Piece) {
    for (at, new) in piece.new.iter_mut().enumerate() {
        new.holds_kept |= new.owner == Some(at) && piece.owners.existed(new);
    }
    spread_upwards(&mut piece.old);
    spread_upwards(&mut piece.new);
}

/// The statements of test code on one side that are not kept yet.
fn loose<'p, 'a>(
    pieces: &'p [Piece<'a>],
    side: fn(&'p Piece<'a>) -> &'p Vec<Statement<'a>>,
) -> impl DoubleEndedIterator<Item = (At, &'p Piece<'a>, &'p Statement<'a>)> {
    let all = pieces.iter().enumerate().flat_map(move |(place, piece)| {
        side(piece).iter().enumerate().map(move |(at, statement)| ((place, at), piece, statement))
    });
    all.filter(|(_, _, statement)| statement.is_loose())
}

/// Context lines that still mean what they meant.
fn unchanged(pieces: &[Piece]) -> Vec<(At, At)> {
    let mut pairs = Vec::with_capacity(pieces.iter().map(|piece| piece.old.len()).sum());
    for (place, piece) in pieces.iter().enumerate() {
        let mut new = piece.new.iter().enumerate().filter(|(_, new)| !new.line.changed).peekable();
        for (at, old) in piece.old.iter().enumerate().filter(|(_, old)| !old.line.changed) {
            while new.next_if(|(_, new)| new.line.number < old.line.number).is_some() {}
            let is_same =
                |new: &Statement| (&new.text, new.owner_name, new.place) == (&old.text, old.owner_name, old.place);
            pairs.extend(new.next_if(|(_, new)| is_same(new)).map(|(twin, _)| ((place, at), (place, twin))));
        }
    }
    pairs
}

/// Statements that were only laid out or worded anew, or moved within their test, or with it within their file.
fn within_owners(pieces: &[Piece]) -> Vec<(At, At)> {
    let mut pool: HashMap<_, Vec<At>> = HashMap::default();
    pool.reserve(loose(pieces, |piece| &piece.new).count());
    for (at, piece, new) in loose(pieces, |piece| &piece.new).rev() {
        pool.entry((owner(new), meaning(piece.language, new))).or_default().push(at);
    }
    let olds = loose(pieces, |piece| &piece.old);
    let olds = olds.map(|(at, piece, old)| (at, (owner(old), meaning(piece.language, old))));
    olds.filter_map(|(at, key)| Some((at, pool.get_mut(&key)?.pop()?))).collect()
}

fn moved(pieces: &[Piece], is_wanted: impl Fn(&Statement) -> bool, runs: &[bool]) -> Vec<(At, At)> {
    let found: Vec<_> = loose(pieces, |piece| &piece.new).filter(|(_, _, new)| is_wanted(new)).collect();
    if found.is_empty() {
        return Vec::new();
    }
    let callers =
        loose(pieces, |piece| &piece.new).filter(|(_, _, new)| matches!(new.place, Place::Test | Place::Unknown));
    let needs_callers = found.iter().any(|(_, _, new)| new.place == Place::Helper);
    let called: HashSet<u64> = callers
        .take_while(|_| needs_callers)
        .flat_map(|(_, _, caller)| words(caller.code()).map(super::name_hash))
        .collect();

    let mut pool: HashMap<&str, [Vec<At>; 3]> = HashMap::default();
    for &(at, piece, new) in found.iter().rev() {
        let home = match new.place {
            Place::Helper if called.contains(&new.owner_name) && new.owner != Some(at.1) => Home::New,
            Place::Helper => Home::Dormant,
            Place::Top if new.function.is_some() => Home::Dormant,
            _ if !runs[at.0] => Home::Dormant,
            _ if piece.owners.existed(new) => Home::OldTest,
            _ => Home::New,
        };
        pool.entry(&new.text).or_default()[home as usize].push(at);
    }
    let mut pairs = Vec::new();
    for (at, piece, old) in loose(pieces, |piece| &piece.old) {
        let Some(homes) = pool.get_mut(&*old.text) else { continue };
        let was_run = old.place != Place::Helper && (old.place != Place::Top || old.function.is_none());
        let may_land = |home| match home {
            Home::New => true,
            Home::OldTest => !piece.owners.remains(old),
            Home::Dormant => old.kind != Kind::Test && !(was_run && piece.shows(Sign::Assertion, old)),
        };
        let twin = |home| homes[home as usize].pop_if(|_| may_land(home));
        pairs.extend([Home::New, Home::OldTest, Home::Dormant].into_iter().find_map(twin).map(|twin| (at, twin)));
    }
    pairs
}

/// Marks the pairs, and reports those that a new condition, `try` or uncalled function now surrounds.
fn keep<'a>(pieces: &mut [Piece<'a>], pairs: Vec<(At, At)>, hits: &mut Vec<Hit<'a>>) {
    for (old, new) in pairs {
        let guards = pieces[old.0].old[old.1].guards;
        pieces[old.0].old[old.1].is_kept = true;
        pieces[new.0].new[new.1].is_kept = true;
        let (piece, statement) = (&pieces[new.0], &pieces[new.0].new[new.1]);
        // What follows the last context line is out of sight, and under the same guard.
        let hides_more = new.1 + 1 == piece.new.len() && !statement.line.changed;
        let matters = || hides_more || statement.kind == Kind::Test || piece.shows(Sign::Assertion, statement);
        if statement.guards > guards && statement.place != Place::Production && matters() {
            hits.push(piece.hit(Rule::ShortCircuit, statement));
        }
    }
}

fn spread_upwards(statements: &mut [Statement]) {
    for at in (0..statements.len()).rev() {
        let statement = &mut statements[at];
        statement.holds_kept |= statement.is_kept;
        if let Some(parent) = statement.parent.filter(|_| statement.holds_kept && statement.kind != Kind::Attribute) {
            statements[parent].holds_kept = true;
        }
    }
}
