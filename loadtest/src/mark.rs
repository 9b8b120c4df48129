//! The line in each diff that tells the scripted LLM which turn it is judging, and that its answer quotes.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;

const PREFIX: &str = "loadtest-turn-";
const MAX_BYTES_AFTER_PREFIX: usize = 40;

/// What the scripted LLM is to say of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cue {
    Unmet = b'u' as isize,
    Met = b'm' as isize,
    /// Met, at once and outside the script. It ends a goal when the run is over.
    Closing = b'c' as isize,
    /// Met, after the neighbours' latency.
    Neighbour = b'n' as isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    /// Counted from 0 across all runs on one deployment.
    pub goal: u64,
    pub round: u32,
    pub cue: Cue,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}-{}-{}", self.goal, self.round, self.cue as u8 as char)
    }
}

impl Mark {
    /// The first mark in `text`.
    pub fn find(text: &[u8]) -> Option<Self> {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(PREFIX));
        let rest = &text[FINDER.find(text)? + PREFIX.len()..];
        let mut parts = rest[..rest.len().min(MAX_BYTES_AFTER_PREFIX)].split(|byte| *byte == b'-');
        let mut number = || str::from_utf8(parts.next()?).ok()?.parse::<u64>().ok();
        let (goal, round) = (number()?, number()?.try_into().ok()?);
        let letter = *parts.next()?.first()?;
        let cue = [Cue::Unmet, Cue::Met, Cue::Closing, Cue::Neighbour].into_iter().find(|cue| *cue as u8 == letter)?;
        Some(Self { goal, round, cue })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_found_again_and_a_cut_one_is_not() {
        let mark = Mark { goal: u64::MAX, round: 8, cue: Cue::Met };
        let text = format!("+// {mark}");
        assert_eq!(Mark::find(format!("{text}\\n-é").as_bytes()), Some(mark));
        assert!((0..text.len()).all(|end| Mark::find(&text.as_bytes()[..end]).is_none()));
    }
}
