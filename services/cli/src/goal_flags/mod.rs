//! The flags that describe a goal, shared by every command that sets or edits one.

mod amounts;
mod branch;
mod destructive;
mod files;
mod shell;

use std::path::{Path, PathBuf};

use goalpost_schemas::text::one_line;
use goalpost_schemas::{GoalSettings, LimitChanges};

use self::amounts::dollars;
pub use self::amounts::{Limit, count, limit, seconds};
pub use self::branch::Branch;
use self::files::read_text;
use crate::exit::usage;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Goal")]
pub struct GoalFlags {
    /// A criterion that must be met too; repeat for more
    #[arg(long, visible_alias = "success", value_name = "TEXT", allow_hyphen_values = true)]
    pub acceptance: Vec<String>,
    /// A shell command that must exit 0 after every turn; repeat for more
    #[arg(long = "check", visible_alias = "verify", value_name = "COMMAND")]
    pub checks: Vec<String>,
    /// Paths that the agent must not change, as a gitignore-style glob; repeat for more
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// Let passing checks complete the goal with no verifier, when there is no criterion or finding
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub complete_when_checks_pass: Option<bool>,
    /// A short name for lists and reports
    #[arg(long)]
    pub name: Option<String>,
    /// Read the objective from this file, after any that is given inline
    #[arg(long, value_name = "FILE")]
    pub goal_file: Option<PathBuf>,
    /// Instructions for the agent's prompt, which the verifier does not see
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// A file to quote in the agent's prompt; repeat for more
    #[arg(long = "include-file", value_name = "FILE")]
    pub include_files: Vec<PathBuf>,
    /// Write the report to this file
    #[arg(long, value_name = "FILE")]
    pub evidence_file: Option<PathBuf>,
    #[command(flatten)]
    pub branch: Branch,
    /// Accept a check that looks destructive
    #[arg(long, visible_alias = "force")]
    pub allow_destructive: bool,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Limits (`none` lifts any but --max-rounds)")]
pub struct LimitFlags {
    /// Rounds that goalpost may ask for [default: 8]
    #[arg(long, visible_aliases = ["max-turns", "max-runs"], value_name = "N", value_parser = count)]
    pub max_rounds: Option<u64>,
    /// Time spent active, such as 90m or 3h
    #[arg(long, value_name = "DURATION", value_parser = limit(seconds))]
    pub max_runtime: Option<Limit<u64>>,
    /// Tokens of agent and verifier together, such as 500k or 2m
    #[arg(long, value_name = "N", value_parser = limit(count))]
    pub max_tokens: Option<Limit<u64>>,
    /// Cost of agent and verifier together, in US dollars
    #[arg(long, value_name = "USD", value_parser = limit(dollars))]
    pub max_cost: Option<Limit<f64>>,
    /// Failed turns in a row [default: 3]
    #[arg(long, value_name = "N", value_parser = limit(count))]
    pub max_failures: Option<Limit<u64>>,
    /// Rounds in a row that change nothing [default: 3]
    #[arg(long, visible_alias = "max-no-progress", value_name = "N", value_parser = limit(count))]
    pub max_stalls: Option<Limit<u64>>,
    /// Time that one round may take [default: 2h]
    #[arg(long, value_name = "DURATION", value_parser = limit(seconds))]
    pub timeout: Option<Limit<u64>>,
    /// Time that the host may stay silent [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = limit(seconds))]
    pub max_silence: Option<Limit<u64>>,
}

impl LimitFlags {
    /// `None` when no limit was given.
    pub fn changes(&self) -> Option<LimitChanges> {
        let changes = LimitChanges {
            max_rounds: self.max_rounds,
            max_stalls: self.max_stalls,
            max_failures: self.max_failures,
            max_silence_s: self.max_silence,
            round_timeout_s: self.timeout,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost,
            max_runtime_s: self.max_runtime,
        };
        (changes != LimitChanges::default()).then_some(changes)
    }
}

impl GoalFlags {
    /// A new goal, with files named from `directory`.
    pub fn settings_in(&self, directory: &Path, objective: Option<String>) -> anyhow::Result<GoalSettings> {
        let settings = self.changes_in(directory, objective)?;
        if settings.objective.is_none() {
            return Err(usage("a goal needs an objective: give it in quotes, or with --goal-file"));
        }
        for (flag, values) in
            [("--check", &self.checks), ("--acceptance", &self.acceptance), ("--protect", &self.protect)]
        {
            if values.iter().any(|value| value.trim().is_empty()) {
                return Err(usage(format!("a {flag} is empty; is a shell variable unset?")));
            }
        }
        goalpost_evidence::check_globs(&self.protect).map_err(usage)?;
        if settings.complete_when_checks_pass == Some(true) && self.checks.is_empty() {
            return Err(usage("--complete-when-checks-pass needs at least one --check"));
        }
        Ok(settings)
    }

    /// An edit, which holds only what was given. A repeatable flag replaces its whole list, and `''` empties it.
    pub fn changes_in(&self, directory: &Path, objective: Option<String>) -> anyhow::Result<GoalSettings> {
        if !self.allow_destructive {
            self.checks.iter().try_for_each(|check| refuse_destructive(check))?;
        }
        Ok(GoalSettings {
            objective: self.objective(directory, objective)?,
            acceptance: list(&self.acceptance),
            checks: list(&self.checks),
            protect: list(&self.protect),
            complete_when_checks_pass: self.complete_when_checks_pass,
            limits: self.limits.changes(),
            name: self.name.as_ref().map(|name| Some(name.clone()).filter(|name| !name.is_empty())),
            context: self.context(directory)?.map(Some),
            revision: None,
        })
    }

    fn objective(&self, directory: &Path, inline: Option<String>) -> anyhow::Result<Option<String>> {
        let mut parts: Vec<_> = inline.into_iter().filter(|text| !text.trim().is_empty()).collect();
        if let Some(path) = &self.goal_file {
            let text = read_text("--goal-file", &directory.join(path))?;
            if text.is_empty() {
                return Err(usage(format!("--goal-file {} is empty", path.display())));
            }
            parts.push(text);
        }
        Ok(paragraphs(parts))
    }

    fn context(&self, directory: &Path) -> anyhow::Result<Option<String>> {
        let prompt = self.prompt_file.iter().map(|path| read_text("--prompt-file", &directory.join(path)));
        let included = self.include_files.iter().map(|path| {
            let text = read_text("--include-file", &directory.join(path))?;
            Ok(format!("The file {}, as it was when the goal was set:\n\n{text}", path.display()))
        });
        Ok(paragraphs(prompt.chain(included).collect::<anyhow::Result<_>>()?))
    }
}

/// Refuses a command that would run unattended after every turn and looks as if it destroys something.
pub fn refuse_destructive(command: &str) -> anyhow::Result<()> {
    let Some(harm) = destructive::harm(command) else { return Ok(()) };
    let command = one_line(command, 200);
    Err(usage(format!("`{command}` {harm}, and would run after every turn. If you mean it, add --allow-destructive")))
}

fn paragraphs(parts: Vec<String>) -> Option<String> {
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

/// Only a lone `''` is dropped. Among others it is more likely an unset shell variable, which the server refuses.
fn list(values: &[String]) -> Option<Vec<String>> {
    match values {
        [] => None,
        [only] if only.is_empty() => Some(Vec::new()),
        _ => Some(values.to_vec()),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;

    #[derive(Parser)]
    struct Line {
        objective: Option<String>,
        #[command(flatten)]
        flags: GoalFlags,
    }

    fn settings(directory: &Path, words: &str) -> Result<serde_json::Value, String> {
        let line = Line::try_parse_from(["goalpost"].into_iter().chain(words.split('|'))).map_err(|e| e.to_string())?;
        let settings = line.flags.settings_in(directory, line.objective).map_err(|error| error.to_string())?;
        Ok(serde_json::to_value(settings).unwrap())
    }

    #[test]
    fn aliases_fill_the_same_settings() {
        let words = "fix|--success|- a|--acceptance|b|--verify|make|--max-turns|4|--timeout|90s|--max-failures|none\
                     |--max-cost|$2.50|--max-tokens|2M|--max-runtime|3h|--complete-when-checks-pass|--protect|t/**";
        let limits = json!({"max_rounds": 4, "round_timeout_s": 90, "max_failures": null, "max_cost_usd": 2.5,
                            "max_tokens": 2_000_000, "max_runtime_s": 10_800});
        let expected = json!({"objective": "fix", "acceptance": ["- a", "b"], "checks": ["make"], "protect": ["t/**"],
                              "complete_when_checks_pass": true, "limits": limits});
        assert_eq!(settings(Path::new(""), words), Ok(expected));
    }

    #[test]
    fn files_become_the_objective_and_the_context() {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in [("goal", "\u{feff}\r\nline 1\r\nline 2\r\n\r\n"), ("prompt", "be brief"), ("notes", "n")] {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        let read =
            settings(directory.path(), "fix|--goal-file|goal|--prompt-file|prompt|--include-file|notes").unwrap();
        assert_eq!(read["objective"], "fix\n\nline 1\nline 2");
        assert_eq!(read["context"], "be brief\n\nThe file notes, as it was when the goal was set:\n\nn");
    }

    #[test]
    fn mistakes_are_named() {
        for (words, cause) in [
            ("--name|x", "needs an objective"),
            ("fix|--include-file|missing.md", "missing.md"),
            ("fix|--complete-when-checks-pass", "--check"),
            ("fix|--check|git push -f", "--allow-destructive"),
            ("fix|--max-rounds|none", "--max-rounds"),
            ("fix|--check|", "--check is empty"),
        ] {
            let error = settings(Path::new(""), words).unwrap_err();
            assert!(error.contains(cause), "{words}: {error}");
        }
        assert!(settings(Path::new(""), "fix|--check|git push -f|--allow-destructive").is_ok());
    }
}
