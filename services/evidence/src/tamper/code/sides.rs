//! Cuts both sides of a hunk into statements, reading what they share only once.

use super::lexer::Lexer;
use super::statement::Statement;
use super::syntax;
use crate::tamper::hunk::{Hunk, Side};
use crate::tamper::paths::Language;

/// The old statements and the new. Those past `limit`, in all, are dropped.
pub fn statements<'a>(hunk: &Hunk<'a>, language: Language, limit: usize) -> [Vec<Statement<'a>>; 2] {
    let within = syntax::within_at_start(language, hunk);
    let [old, new] = [Side::Old, Side::New].map(|side| {
        let mut lexer = Lexer::new(language, within, limit);
        lexer.statements.reserve_exact(hunk.lines_on(side).min(limit));
        lexer
    });
    let mut sides = Sides { old, new, limit, in_step_since: Some(0) };
    for (side, line) in hunk.lines() {
        match side {
            Some(side) => sides.apart(side).read(line),
            None if sides.in_step_since.is_some() => sides.lexer(Side::Old).read(line),
            None => {
                sides.lexer(Side::Old).read(line);
                sides.lexer(Side::New).read(line);
                sides.in_step_since = sides.old.is_in_step_with(&sides.new).then_some(sides.old.statements.len());
            }
        }
    }
    sides.apart(Side::Old).end_statement();
    sides.apart(Side::New).end_statement();
    [sides.old.statements, sides.new.statements]
}

struct Sides<'a> {
    old: Lexer<'a>,
    new: Lexer<'a>,
    limit: usize,
    /// While the old side reads for both: how many statements it had when that began.
    in_step_since: Option<usize>,
}

impl<'a> Sides<'a> {
    /// One side's lexer, with the room that the other has left it.
    fn lexer(&mut self, side: Side) -> &mut Lexer<'a> {
        let (own, other) = if side == Side::Old { (&mut self.old, &self.new) } else { (&mut self.new, &self.old) };
        own.limit = self.limit - other.statements.len();
        own
    }

    /// One side's lexer, for what the other does not have.
    fn apart(&mut self, side: Side) -> &mut Lexer<'a> {
        if let Some(start) = self.in_step_since.take() {
            self.new.limit = self.limit - self.old.statements.len();
            self.new.catch_up(&self.old, start);
        }
        self.lexer(side)
    }
}
