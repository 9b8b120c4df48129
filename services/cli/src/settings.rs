//! Reads the command line and the environment, and refuses settings that would be silently ignored.

use std::collections::BTreeSet;
use std::env;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Command};
use goalpost_local::{NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE};

use crate::exit;

pub const TOKEN: &str = "GOALPOST_TOKEN";
pub const ADMIN_TOKEN: &str = "GOALPOST_ADMIN_TOKEN";

/// The variables that no flag stands for, and what each is.
pub const OTHER_VARIABLES: &[(&str, &str)] = &[
    (TOKEN, "The token for GOALPOST_URL"),
    (POSTGRES_BIN_VARIABLE, "The folder that holds `postgres` and `initdb`, for the local stack"),
    (NATS_SERVER_VARIABLE, "The `nats-server` program, for the local stack"),
];

/// Names that begin so are the operator's own, for references such as `env:GOALPOST_SECRET_ACME`.
const SECRET_PREFIX: &str = "GOALPOST_SECRET_";
const PREFIX: &str = "GOALPOST_";
/// How alike two names must be for one to be offered in place of the other.
const MIN_LIKENESS: f64 = 0.6;

/// A variable's value. Compose files and charts pass an unset variable as an empty one.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn parse<Cli: clap::Parser>() -> anyhow::Result<Cli> {
    let command = Cli::command();
    let known = known_variables(&command);
    let explain = |error| explain(&Cli::command(), &error);
    let matches = without_empty_variables(command).try_get_matches().map_err(explain)?;
    for (name, _) in env::vars_os().filter(|(_, value)| !value.is_empty()) {
        check_name(&name.to_string_lossy(), &known)?;
    }
    Cli::from_arg_matches(&matches).map_err(explain)
}

/// The arguments of a command and of all below it.
pub fn arguments(command: &Command) -> Vec<&Arg> {
    command.get_arguments().chain(command.get_subcommands().flat_map(arguments)).collect()
}

pub fn known_variables(command: &Command) -> BTreeSet<String> {
    let flags = arguments(command).into_iter().filter_map(|argument| argument.get_env()?.to_str());
    flags.chain(OTHER_VARIABLES.iter().map(|(name, _)| *name)).map(str::to_owned).collect()
}

pub fn without_empty_variables(command: Command) -> Command {
    let is_empty = |argument: &Arg| argument.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    let unset = |argument: Arg| if is_empty(&argument) { argument.env(None) } else { argument };
    command.mut_args(unset).mut_subcommands(without_empty_variables)
}

pub fn check_name(name: &str, known: &BTreeSet<String>) -> anyhow::Result<()> {
    let Some(rest) = name.strip_prefix(PREFIX) else { return Ok(()) };
    if known.contains(name) || name.starts_with(SECRET_PREFIX) {
        return Ok(());
    }
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&rest.to_uppercase(), &other[PREFIX.len()..]);
    let ours = known.iter().filter(|other| other.starts_with(PREFIX));
    let closest =
        ours.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|other| likeness(other) >= MIN_LIKENESS);
    Err(exit::usage(match closest {
        Some(other) => format!("{name} is not a setting; did you mean {other}?"),
        None => format!("{name} is not a setting; unset it or, if it holds a key, name it {SECRET_PREFIX}{rest}"),
    }))
}

/// Clap names only the flag, also when the value came from a variable or should have.
fn explain(command: &Command, error: &clap::Error) -> anyhow::Error {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (flags, value) = (context(ContextKind::InvalidArg), context(ContextKind::InvalidValue));
    let is_named = |argument: &&Arg| {
        let long = argument.get_long().map(|long| format!("--{long}"));
        long.is_some_and(|long| flags.split([' ', ',']).any(|word| word == long))
    };
    let named: Vec<_> = arguments(command).into_iter().filter(is_named).collect();
    let variables: BTreeSet<_> = named.iter().filter_map(|argument| argument.get_env()?.to_str()).collect();
    let source = variables.iter().find(|name| env::var(name).is_ok_and(|set| set.contains(&value)));
    match (error.kind(), source) {
        (ErrorKind::InvalidValue | ErrorKind::ValueValidation, Some(name)) if !value.is_empty() => {
            let is_secret = named.iter().any(|argument| argument.is_hide_env_values_set());
            let shown = if is_secret { "not valid".to_owned() } else { format!("{value:?}") };
            let allowed = || format!("allowed values: {}", context(ContextKind::ValidValue));
            let cause = std::error::Error::source(error).map_or_else(allowed, ToString::to_string);
            exit::usage(format!("{name} is {shown}: {cause}"))
        }
        (ErrorKind::MissingRequiredArgument, _)
            if variables.len() == flags.matches("--").count() && !variables.is_empty() =>
        {
            exit::usage(format!("set {} (or give {flags})", Vec::from_iter(variables).join(" and ")))
        }
        _ => error.exit(),
    }
}
