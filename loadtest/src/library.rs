//! Finds a scenario by name or path, and applies changes from the command line.

use anyhow::{Context, anyhow};
use toml::{Table, Value};

use crate::Scenario;

macro_rules! shipped {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../scenarios/", $name, ".toml")))),*] };
}

/// The name and text of each scenario that is built in.
pub const SHIPPED: &[(&str, &str)] = shipped!(
    "baseline",
    "production",
    "outage",
    "quota",
    "realistic",
    "in-flight",
    "stored",
    "long-polls",
    "noisy-tenant",
    "stuck-calls",
    "waiting-loops",
    "soak",
    "faults"
);

pub fn shipped(name: &str) -> Option<&'static str> {
    SHIPPED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text)
}

/// Reads a shipped scenario or a file. Each change is `field=value`, such as `llm.latency=5s`.
pub fn load(name_or_path: &str, changes: &[String]) -> anyhow::Result<Scenario> {
    let text = match shipped(name_or_path) {
        Some(text) => text.to_owned(),
        None => std::fs::read_to_string(name_or_path).with_context(|| {
            let names: Vec<_> = SHIPPED.iter().map(|(name, _)| *name).collect();
            format!("`{name_or_path}` is neither a shipped scenario ({}) nor a readable file", names.join(", "))
        })?,
    };
    parse(name_or_path, &text, changes).with_context(|| format!("scenario {name_or_path}"))
}

fn parse(name: &str, text: &str, changes: &[String]) -> anyhow::Result<Scenario> {
    let mut table: Table = text.parse()?;
    table.entry("description").or_insert(name.into());
    changes.iter().try_for_each(|change| apply(&mut table, change))?;
    let mut scenario: Scenario = table.try_into()?;
    scenario.check()?;
    let is_shown = |change: &&str| !change.ends_with('=') && !change.contains("environment");
    let shown: Vec<_> = changes.iter().map(String::as_str).filter(is_shown).collect();
    if !shown.is_empty() {
        scenario.description += &format!(" (changed: {})", shown.join(", "));
    }
    Ok(scenario)
}

fn apply(mut table: &mut Table, change: &str) -> anyhow::Result<()> {
    let (path, text) = change.split_once('=').ok_or_else(|| anyhow!("`{change}` is not field=value"))?;
    let mut names: Vec<_> = path.split('.').map(str::trim).collect();
    let field = names.pop().unwrap_or_default();
    for name in &names {
        let inner = table.entry(*name).or_insert_with(|| Table::new().into());
        table = inner.as_table_mut().with_context(|| format!("`{name}` has no fields"))?;
    }
    // Shells eat quotes, so what is no TOML value is a string. Variables are always strings.
    let typed = text.trim().parse::<Value>().ok().filter(|_| names.last() != Some(&"environment"));
    match text.trim() {
        "" => table.remove(field),
        text => table.insert(field.to_owned(), typed.unwrap_or_else(|| text.into())),
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn refusal(text: &str) -> String {
        format!("{:#}", parse("mine.toml", text, &[]).unwrap_err())
    }

    #[test]
    fn every_shipped_scenario_is_valid_and_described() {
        for (name, _) in SHIPPED {
            assert!(!load(name, &[]).unwrap().description.is_empty(), "{name}");
        }
    }

    #[test]
    fn changes_set_and_remove_fields_of_a_file_as_windows_saves_it() {
        let changes = ["llm.latency=250ms", "sessions=3", "rate=", "local.environment.GOALPOST_X=7"].map(String::from);
        let scenario = parse("mine.toml", "\u{feff}rate = 5\r\n\r\nsessions = 9\r\n", &changes).unwrap();
        assert_eq!((scenario.sessions, scenario.rate), (Some(3), None));
        assert_eq!(scenario.llm.latency.0, Duration::from_millis(250));
        assert_eq!(scenario.description, "mine.toml (changed: llm.latency=250ms, sessions=3)");
        assert_eq!(scenario.local.environment["GOALPOST_X"], "7");
    }

    #[test]
    fn a_refusal_names_the_field() {
        assert!(refusal("sesions = 3").contains("sesions"));
        assert!(refusal("duration = 10").contains("duration"));
        assert!(refusal("rate = nan").contains("rate must be"));
        assert!(refusal("[llm]\nerrors = 0.6\nhangs = 0.6").contains("sum"));
        assert!(refusal("[local.environment]\nLD_PRELOAD = 'x'").contains("LD_PRELOAD"));
    }
}
