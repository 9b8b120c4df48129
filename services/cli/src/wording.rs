//! The API names its fields, and a person typed flags. This says the one in terms of the other.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use clap::CommandFactory;
use goalpost_schemas::{Problem, Reason, ReasonCode};

use crate::exit::usage;
use crate::output::{MAX_TEXT_BYTES, brief};

/// The fields that are not spelt as their flags.
const RENAMED: &[(&str, &str)] = &[
    ("?tenant=", "--tenant"),
    ("`checks`", "--check"),
    ("include_files", "--include-file"),
    ("interval_s", "the interval"),
    ("max_cost_usd", "--max-cost"),
    ("round_timeout_s", "--timeout"),
    ("verifier.input_usd_per_mtok", "--verifier-input-price"),
    ("verifier.output_usd_per_mtok", "--verifier-output-price"),
];
/// Ordinary words, which name a field only at the start of a message.
const SUBJECTS: &[(&str, &str)] = &[
    ("acceptance", "--acceptance"),
    ("checks", "--check"),
    ("context", "the text of --prompt-file and --include-file"),
    ("name", "--name"),
    ("protect", "--protect"),
    ("role", "--role"),
    ("text", "the prompt or command"),
];
/// The objects whose name their fields' flags leave out.
const GROUPS: &[&str] = &["ceilings.", "limits.", "options."];

static FLAGS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let cli = crate::Cli::command();
    crate::settings::arguments(&cli).iter().filter_map(|argument| Some(format!("--{}", argument.get_long()?))).collect()
});

/// The flag that sets a field such as `limits.max_runtime_s`.
pub fn flag(field: &str) -> Option<String> {
    let field = GROUPS.iter().find_map(|group| field.strip_prefix(group)).unwrap_or(field);
    let spelt = format!("--{}", field.trim_end_matches("_s").replace(['_', '.'], "-"));
    look_up(RENAMED, field).or(FLAGS.contains(&spelt).then_some(spelt))
}

/// Makes a refusal of what was asked, by the API or by its rules, a usage error that names flags.
pub fn reword(error: anyhow::Error) -> anyhow::Error {
    let answered = || error.downcast_ref::<goalpost_client::Error>()?.problem();
    match error.downcast_ref::<Problem>().or_else(answered) {
        Some(Problem { status: 409 | 413 | 422, detail, .. }) => {
            usage(format!("{error:#}").replace(detail, &in_flags(detail)))
        }
        _ => error,
    }
}

/// Why a goal stopped, on one harmless line. Only goalpost's own advice is reworded, never what others said.
pub fn why(reason: &Reason) -> String {
    use ReasonCode::*;
    let is_limit = matches!(reason.code, MaxRounds | MaxTokens | MaxCost | MaxRuntime);
    brief(&if is_limit { in_flags(&reason.message) } else { reason.message.clone() }, MAX_TEXT_BYTES)
}

/// What is in double quotes is the person's own text, and stays as it is.
pub fn in_flags(message: &str) -> String {
    let (own, quoted) = message.split_at(message.find('"').unwrap_or(message.len()));
    let reword = |(index, word): (usize, &str)| {
        let bare = word.trim_end_matches([':', ',', '.']);
        let field = bare.split('[').next().unwrap_or(bare);
        let subject = look_up(SUBJECTS, field).filter(|_| index == 0);
        let Some(name) = subject.or_else(|| flag(field).filter(|_| field.contains(['_', '.', '`', '?']))) else {
            return word.to_owned();
        };
        let is_in_seconds = index == 0 && field.ends_with("_s") && own.contains(|c: char| c.is_ascii_digit());
        format!("{name}{}{}", if is_in_seconds { ", in seconds," } else { "" }, &word[bare.len()..])
    };
    own.split(' ').enumerate().map(reword).collect::<Vec<_>>().join(" ") + quoted
}

fn look_up(table: &[(&str, &str)], field: &str) -> Option<String> {
    table.iter().find(|(name, _)| *name == field).map(|(_, words)| (*words).to_owned())
}

#[cfg(test)]
mod tests {
    use goalpost_schemas::{LimitChanges, LoopLimitChanges, LoopOptions, VerifierSettings};

    use super::*;

    #[test]
    fn fields_become_flags_and_other_words_stay() {
        for (message, expected) in [
            ("Resume with a higher max_cost_usd.", "Resume with a higher --max-cost."),
            ("limits.timeout_s may be at most 60", "--timeout, in seconds, may be at most 60"),
            ("interval_s may be at most a year", "the interval may be at most a year"),
            ("acceptance[1] is required", "--acceptance is required"),
            ("webhook.secret_ref: no name or text", "--webhook-secret-ref: no name or text"),
            (r#"options.watch: "../a max_runs b" is outside"#, r#"--watch: "../a max_runs b" is outside"#),
            ("it has no loop `max_runs`, nor a snake_case", "it has no loop `max_runs`, nor a snake_case"),
        ] {
            assert_eq!(in_flags(message), expected);
        }
    }

    #[test]
    fn every_limit_and_option_has_a_flag() {
        use schemars::schema_for;
        for (group, schema) in [
            ("limits", schema_for!(LimitChanges)),
            ("limits", schema_for!(LoopLimitChanges)),
            ("options", schema_for!(LoopOptions)),
            ("verifier", schema_for!(VerifierSettings)),
        ] {
            for field in schema.as_value()["properties"].as_object().unwrap().keys() {
                assert!(flag(&format!("{group}.{field}")).is_some(), "{group}.{field}");
            }
        }
    }
}
