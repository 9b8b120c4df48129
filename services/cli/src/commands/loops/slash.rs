//! `/loop` in the agent's own interface.

use std::path::Path;

use anyhow::{Result, anyhow};
use clap::Parser;
use goalpost_client::Session;
use goalpost_schemas::LoopKind;

use super::flags::{LoopFlags, Make, check_files, preview};
use super::show;
use super::steer::Steer;
use crate::hosting::slash::cause;
use crate::hosting::words::{arguments, split_at_flags};
use crate::hosting::{Directory, LastSession};
use crate::output::harmless;

const HELP: &str = "\
/loop [prompt] <interval> <text> [--verify \"COMMAND\"] [--max-runs N] and the other flags of `goalpost loop`
/loop ask <interval> <question>
/loop command <interval> </command>
/loop shell <interval> <command>
/loop compact <interval>
/loop list
/loop status|pause|resume|now|stop [name]
An interval of 0s means whenever the session is idle. `goalpost loop log` prints the history.";

#[derive(Parser)]
#[command(name = "/loop", no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
pub enum Slash {
    #[command(flatten)]
    Make(Box<Make>),
    #[command(alias = "ls")]
    List,
    #[command(flatten)]
    Steer(Steer),
}

impl Slash {
    /// An error is the answer, when the words only ask for help.
    pub fn read(words: &str) -> Result<Result<Self, &'static str>> {
        if matches!(words.trim(), "help" | "--help" | "-h" | "log") {
            return Ok(Err(HELP));
        }
        let parsed = Self::try_parse_from(as_arguments(words.trim())?);
        parsed.map(Ok).map_err(|error| anyhow!("{}. See /loop help.", cause(&error)))
    }

    /// What to tell the person. `goalpost loop` then finds a new loop in `directory`.
    pub async fn apply(&self, session: &Session, directory: &Directory, root: &Path) -> Result<String> {
        let make = match self {
            Self::Make(make) => make,
            Self::List => return Ok(show::list(&session.loops().await?)),
            Self::Steer(steer) => return Ok(show::describe_all(&steer.apply(session).await?)),
        };
        let new = make.new_loop(root)?;
        if make.flags().dry_run {
            return Ok(harmless(&preview(root, &new)?));
        }
        check_files(root, &new)?;
        make.flags().branch.switch_in(root).await?;
        let made = session.set_loop(&new).await?;
        let last = LastSession { session: session.id().clone(), agent: None, conversation: None };
        directory.for_loops().remember(&last)?;
        Ok(show::describe(&made))
    }
}

/// The text needs no quotes, and the kind may be left out of a prompt loop.
fn as_arguments(words: &str) -> Result<Vec<String>> {
    let (first, rest) = first_word(words);
    let (verb, rest) = match first {
        "" => ("list".to_owned(), rest),
        _ if first.starts_with(|c: char| c.is_ascii_digit()) => ("prompt".to_owned(), words),
        _ => (first.to_lowercase(), rest),
    };
    if verb.parse::<LoopKind>().is_err() {
        return arguments(&[&verb], "", rest);
    }
    let (interval, rest) = first_word(rest);
    let (text, flags) = split_at_flags::<LoopFlags>(rest);
    arguments(&[&verb, interval], text, flags)
}

fn first_word(words: &str) -> (&str, &str) {
    words.split_once(char::is_whitespace).map_or((words, ""), |(first, rest)| (first, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made(words: &str) -> Result<goalpost_schemas::NewLoop> {
        let Ok(Slash::Make(make)) = Slash::read(words)? else { panic!("{words} makes no loop") };
        make.new_loop(Path::new("/project"))
    }

    #[test]
    fn the_text_is_free_and_the_kind_may_be_left_out() {
        let new = made("0s don't stop; add a --verbose flag --verify 'make test' --watch /project/src").unwrap();
        assert_eq!((new.kind, new.interval_s, &*new.text), (LoopKind::Prompt, 0, "don't stop; add a --verbose flag"));
        assert_eq!((new.options.verify.as_deref(), new.options.watch), (Some("make test"), vec!["src".to_owned()]));
        assert_eq!(made("shell 10m grep -c 'a b' x --name count").unwrap().text, "grep -c 'a b' x");
        assert_eq!(made("5m --name dev continue the project").unwrap().text, "continue the project");
    }

    #[test]
    fn mistakes_are_named() {
        for (words, name) in [
            ("shel 1m true", "shel"),
            ("ask soon why", "soon"),
            ("5 go on", "'5'"),
            ("1m go --stop-file ../stop", "../stop"),
            ("shell 1m git push -f", "--allow-destructive"),
            ("1m go --max-runs none", "--max-runs or --max-runtime"),
        ] {
            let error = crate::wording::reword(made(words).unwrap_err()).to_string();
            assert!(error.contains(name), "{words}: {error}");
        }
    }
}
