//! Keeps the manual true to the command line: two pages are generated from it, and the rest are checked against it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use clap::{Arg, Command, CommandFactory};
use goalpost_testkit::{manual, repository};

use crate::Cli;
use crate::settings::{OTHER_VARIABLES, check_name, known_variables};

/// A generated page is written by hand up to this line.
const MARKER: &str = "<!-- Generated from here on. To refresh: UPDATE_DOCS=1 cargo test -p goalpost reference -->\n";

/// Every command that a person can see, with the words that call it.
fn commands(command: &Command, path: &str) -> Vec<(String, Command)> {
    let shown = command.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
    let with_children = |sub: &Command| {
        let path = format!("{path} {}", sub.get_name());
        [(path.clone(), sub.clone())].into_iter().chain(commands(sub, &path))
    };
    shown.flat_map(with_children).collect()
}

fn shown(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set())
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn spelling(argument: &Arg) -> String {
    let name =
        argument.get_value_names().map_or_else(|| argument.get_id().as_str().to_uppercase(), |names| names.join(" "));
    match argument.get_long() {
        Some(long) if argument.get_action().takes_values() => format!("`--{long} {name}`"),
        Some(long) => format!("`--{long}`"),
        None => format!("`{name}`"),
    }
}

/// The columns "default" and "meaning".
fn description(argument: &Arg) -> String {
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let (help, in_words) = help.trim_end_matches(']').split_once(" [default: ").unwrap_or((&help, ""));
    let default = argument.get_default_values().first().map(|value| format!("`{}`", value.display()));
    let default = if argument.is_required_set() { "required".into() } else { default.unwrap_or(in_words.into()) };
    let values: Vec<_> = argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
    let values = if values.is_empty() || !argument.get_action().takes_values() {
        String::new()
    } else {
        format!(": {}", values.join(", "))
    };
    format!("{} | {}{values}", cell(&default), cell(help))
}

fn cli_page() -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    for (path, command) in commands(&Cli::command(), "goalpost") {
        let level = "#".repeat(path.split(' ').count());
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        writeln!(page, "\n{level} {path}\n\n{}.", about.trim_end_matches('.'))?;
        let (settings, own): (Vec<_>, Vec<_>) = shown(&command).partition(|argument| argument.get_env().is_some());
        if !own.is_empty() {
            writeln!(page, "\n| argument | default | meaning |\n|---|---|---|")?;
        }
        for argument in own {
            writeln!(page, "| {} | {} |", cell(&spelling(argument)), description(argument))?;
        }
        let flags: Vec<_> =
            settings.iter().filter_map(|setting| Some(format!("`--{}`", setting.get_long()?))).collect();
        if !flags.is_empty() {
            writeln!(page, "\n[Settings](configuration.md): {}.", flags.join(", "))?;
        }
    }
    Ok(page)
}

fn configuration_page() -> Result<String, std::fmt::Error> {
    let cli = Cli::command();
    let mut all = commands(&cli, "goalpost");
    // A setting is described as the most particular command that has it describes it.
    all.sort_by_key(|(path, _)| !path.starts_with("goalpost serve"));
    let mut rows = BTreeMap::new();
    for argument in shown(&cli).chain(all.iter().flat_map(|(_, command)| shown(command))) {
        let Some(name) = argument.get_env().and_then(|name| name.to_str()) else { continue };
        let row = format!("| `{name}` | `--{}` | {} |", argument.get_long().unwrap_or_default(), description(argument));
        rows.entry(name).or_insert((argument.get_help_heading().unwrap_or("General"), row));
    }
    rows.extend(OTHER_VARIABLES.iter().map(|(name, help)| (*name, ("General", format!("| `{name}` | | | {help} |")))));
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for (heading, row) in rows.into_values() {
        let heading = if heading == "Connection" { "General" } else { heading };
        sections.entry((heading != "General", heading)).or_default().push(row);
    }
    let mut page = String::new();
    for ((_, heading), rows) in sections {
        writeln!(
            page,
            "\n## {heading}\n\n| variable | flag | default | meaning |\n|---|---|---|---|\n{}",
            rows.join("\n")
        )?;
    }
    Ok(page)
}

fn expect_current(name: &str, generated: &str) {
    let path = repository().join("docs").join(name);
    let page = fs::read_to_string(&path).unwrap();
    let (by_hand, found) = page.split_once(MARKER).expect("the page has lost its marker");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, format!("{by_hand}{MARKER}{generated}")).unwrap();
    }
    assert!(found == generated, "docs/{name} is stale; run `UPDATE_DOCS=1 cargo test -p goalpost reference`");
}

/// The words of each `goalpost` command in a page's shell blocks.
fn examples(page: &str) -> Vec<Vec<String>> {
    let blocks = page.split("```").skip(1).step_by(2).filter(|block| block.starts_with("sh"));
    let lines: Vec<_> = blocks.map(|block| block.replace("\\\n", " ")).collect();
    let command = |line: &str| {
        let words = shlex::split(line)?.into_iter().skip_while(|word| word.contains('='));
        let words: Vec<_> = words.take_while(|word| !word.starts_with(['|', '>', '<', '&', ';'])).collect();
        (words.first()? == "goalpost").then_some(words)
    };
    lines.iter().flat_map(|block| block.lines()).filter_map(command).collect()
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn the_generated_pages_are_current() {
    expect_current("cli.md", &cli_page().unwrap());
    expect_current("configuration.md", &configuration_page().unwrap());
}

#[test]
fn every_command_in_the_manual_parses() {
    fn without_environment(command: Command) -> Command {
        let optional =
            |argument: Arg| if argument.get_env().is_some() { argument.env(None).required(false) } else { argument };
        command.mut_args(optional).mut_subcommands(without_environment)
    }
    let mut count = 0;
    for (path, page) in manual() {
        for words in examples(&page) {
            count += 1;
            let error = without_environment(Cli::command()).try_get_matches_from(&words).err();
            let has_variable = words.iter().any(|word| word.contains('$'));
            let is_excused =
                |error: &clap::Error| has_variable && error.kind() == clap::error::ErrorKind::ValueValidation;
            let error = error.filter(|error| error.use_stderr() && !is_excused(error));
            assert!(error.is_none(), "{}: {words:?}: {}", path.display(), error.unwrap());
        }
    }
    assert!(count > 0);
}

#[test]
fn every_setting_and_link_in_the_manual_exists() {
    let known = known_variables(&Cli::command());
    for (path, page) in manual() {
        let words = page.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| !word.ends_with('_')) {
            check_name(name, &known).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        }
        let links = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(path.parent().unwrap().join(link).exists(), "{}: nothing is at {link}", path.display());
        }
    }
}
