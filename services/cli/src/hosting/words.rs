//! Reads what a person typed after `/goal`. The objective is free text, so it needs no quotes and may hold any.

use anyhow::{Result, anyhow, bail};
use clap::Args;

use crate::goal_flags::GoalFlags;

pub const HELP: &str = "\
/goal <objective> [--check \"COMMAND\"] [--acceptance \"TEXT\"] [--max-rounds N] and the other flags of `goalpost run`
/goal status
/goal pause [--interrupt]
/goal resume [--max-rounds N]
/goal edit [objective] [flags]
/goal clear
/goal done [\"summary\"]
/goal blocked [reason]
/goal accept f1
Put an objective in quotes if it could be taken for one of these.";

/// The flags of `/goal` that [`GoalFlags`] lacks.
const OTHER_FLAGS: &[&str] = &["interrupt", "dry-run", "revision"];
/// A word this close to a flag is a typo, not part of the objective.
const MAX_TYPO_DISTANCE: usize = 1;
const QUOTE_IT: &str = "put text that holds spaces or flags in quotes";

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Help,
    Status,
    /// As `goalpost goal` would be given it.
    Change(Vec<String>),
}

/// "edit the README" is an objective, unless there is a goal to edit.
pub fn read(words: &str, has_open_goal: bool) -> Result<Meaning> {
    let (text, flags) = split_at_flags::<GoalFlags>(words.trim());
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let rest = rest.trim();
    let is_quoted = unquoted(rest).is_some();
    let (verb, text) = match first.to_lowercase().as_str() {
        "" if matches!(flags, "--help" | "-h") => return Ok(Meaning::Help),
        "help" | "-h" if rest.is_empty() => return Ok(Meaning::Help),
        "" | "status" if rest.is_empty() && flags.is_empty() => return Ok(Meaning::Status),
        "pause" if rest.is_empty() => ("pause", rest),
        "resume" if rest.is_empty() => ("resume", rest),
        "clear" if rest.is_empty() => ("clear", rest),
        "accept" if rest.is_empty() || is_finding(rest) => ("accept", rest),
        "edit" if rest.is_empty() || has_open_goal => ("edit", rest),
        "blocked" | "block" if rest.is_empty() => ("block", "no reason was given"),
        "blocked" if has_open_goal => ("block", rest),
        "done" if rest.is_empty() || is_quoted => ("done", rest),
        // Neither guess could be taken back.
        "done" if has_open_goal => {
            bail!("To complete the goal, put the summary in quotes. For a new goal, quote it all.")
        }
        _ => ("set", text),
    };
    arguments(&[verb], text, flags).map(Meaning::Change)
}

/// As a shell would give them, with the free text last.
pub fn arguments(first: &[&str], text: &str, flags: &str) -> Result<Vec<String>> {
    let flags = shlex::split(flags).ok_or_else(|| anyhow!("A quote is not closed; {QUOTE_IT}."))?;
    let text = (!text.is_empty()).then(|| ["--".to_owned(), unquoted(text).unwrap_or(text).to_owned()]);
    Ok(first.iter().map(|word| word.to_string()).chain(flags).chain(text.into_iter().flatten()).collect())
}

/// The flags begin at the first one that stands outside leading quotes.
pub fn split_at_flags<Flags: Args>(words: &str) -> (&str, &str) {
    let command = Flags::augment_args(clap::Command::default().disable_help_flag(true));
    let aliases = command.get_arguments().flat_map(|flag| flag.get_long_and_visible_aliases().unwrap_or_default());
    let known: Vec<_> = aliases.chain(OTHER_FLAGS.iter().copied()).collect();
    let is_flag = |at: usize| {
        let name = words[at + 2..].split(|c: char| c.is_whitespace() || c == '=').next().unwrap_or_default();
        let is_known = known.iter().any(|known| strsim::osa_distance(known, name) <= MAX_TYPO_DISTANCE);
        let before = &words[..at];
        let is_inside_quotes = before.matches(['"', '`']).count() % 2 == 1;
        at == 0 || (is_known && before.ends_with(char::is_whitespace) && !is_inside_quotes)
    };
    let at = words.match_indices("--").map(|(at, _)| at).find(|at| is_flag(*at)).unwrap_or(words.len());
    (words[..at].trim_end(), &words[at..])
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote)))
}

fn is_finding(word: &str) -> bool {
    word.strip_prefix('f').is_some_and(|number| number.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn means(words: &str, has_open_goal: bool, arguments: &[&str]) {
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        assert_eq!(read(words, has_open_goal).unwrap(), Meaning::Change(arguments));
    }

    #[test]
    fn an_objective_may_begin_with_a_verb() {
        let objectives =
            ["clear the cache on logout", "pause playback on blur", "status codes must be ints", "accept gzip bodies"];
        for objective in objectives.into_iter().chain(["resume downloads", "help text is wrong", "block bad hosts"]) {
            means(objective, true, &["set", "--", objective]);
        }
        for objective in ["edit the README", "done button is green", "blocked users get a 403"] {
            means(objective, false, &["set", "--", objective]);
        }
        means("\"edit the README\"", true, &["set", "--", "edit the README"]);
        assert!(read("done button is green", true).is_err());
    }

    #[test]
    fn verbs_take_their_own_words() {
        assert_eq!(read(" ", true).unwrap(), Meaning::Status);
        assert_eq!(read("Status", true).unwrap(), Meaning::Status);
        means("clear", true, &["clear"]);
        means("resume --max-rounds 12", true, &["resume", "--max-rounds", "12"]);
        means("accept f2", true, &["accept", "--", "f2"]);
        means("edit use ISO dates", true, &["edit", "--", "use ISO dates"]);
        means("blocked I can't log in", true, &["block", "--", "I can't log in"]);
        means("done \"shipped by hand\"", true, &["done", "--", "shipped by hand"]);
    }

    #[test]
    fn the_objective_is_free_text_up_to_the_first_flag() {
        let objective = "don't break \"x\"; add a --verbose flag\nand `a --check b`";
        means(&format!("{objective} --check 'cargo test'"), false, &["set", "--check", "cargo test", "--", objective]);
        means("--check true \"fix it\"", false, &["set", "--check", "true", "fix it"]);
        // The parser of flags then names the typo.
        means("fix it --chekc true", false, &["set", "--chekc", "true", "--", "fix it"]);
        assert!(read("fix it --check \"open", false).is_err());
    }
}
