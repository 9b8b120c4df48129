//! Reads the commands of the checks for the files, targets and scripts that they run.

use goalpost_schemas::CheckResult;

use super::paths::file_name;
use crate::digest::MAX_CHECKS;
use crate::pattern::Pattern;
use crate::{HashMap, HashSet};

const MAX_COMMAND_BYTES: usize = 8192;
/// How deep `sh -c '...'` is followed.
const MAX_NESTING: usize = 2;

/// Words that only lead up to the real program.
static PREAMBLE: Pattern = Pattern::new(concat!(
    r"^(\w+=.*|-.*|\d+[smh]?|!|\{|if|then|else|do|env|exec|time|timeout|nice|sudo|command|xvfb-run|npx|bunx",
    r"|uv|uvx|poetry|pipenv|pdm|hatch|bundle|coverage|run)$",
));
static INTERPRETER: Pattern =
    Pattern::new(r"^(\.|source|(ba|da|z|k)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|deno|bun|ruby|perl|php|pwsh|go)$");
static TASK_RUNNER: Pattern = Pattern::new(r"^(g?make|just|task|rake|npm|pnpm|yarn|bun|deno|composer)$");

/// How a check uses a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// Its exit status is the check's.
    Run,
    /// Its output goes to something else that judges it, so it may well be the product itself.
    Piped,
    Settings,
    /// As a Makefile.
    Tasks,
    /// Output is compared with it.
    Compared,
}

#[derive(Default)]
pub struct Checks {
    /// All commands, one a line.
    pub text: String,
    /// The make targets and package scripts that they name.
    pub tasks: HashSet<String>,
    pub programs: HashSet<String>,
    uses: HashMap<String, Use>,
    /// Any argument, read as a path.
    arguments: HashSet<String>,
}

impl Checks {
    pub fn read(results: &[CheckResult]) -> Self {
        let mut checks = Self::default();
        for CheckResult { command, .. } in results.iter().take(MAX_CHECKS) {
            let command = &command[..command.floor_char_boundary(MAX_COMMAND_BYTES)];
            checks.text.extend([command, "\n"]);
            checks.read_script(command, String::new(), 0);
        }
        checks
    }

    pub fn use_of(&self, path: &str) -> Option<Use> {
        self.uses.get(path).copied()
    }

    /// Whether a check names the file, or a folder that holds it.
    pub fn reach(&self, path: &str) -> bool {
        path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]).any(|part| self.arguments.contains(part))
    }

    fn read_script(&mut self, script: &str, mut folder: String, nesting: usize) {
        for (command, is_piped) in simple_commands(script) {
            let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(Into::into).collect());
            let words: Vec<&str> =
                words.iter().map(String::as_str).skip_while(|word| PREAMBLE.is_match(word)).collect();
            match words[..] {
                ["cd", to, ..] => folder = joined(&folder, to),
                [_, "-c" | "-ec" | "-lc", script, ..] if words[0].ends_with("sh") && nesting < MAX_NESTING => {
                    self.read_script(script, folder.clone(), nesting + 1);
                }
                [program, ref arguments @ ..] => self.read_command(program, arguments, &folder, is_piped),
                [] => {}
            }
        }
    }

    fn read_command(&mut self, program: &str, arguments: &[&str], folder: &str, is_piped: bool) {
        let mut used = |path: &str, how| {
            self.uses.insert(joined(folder, path), how);
        };
        let run = if is_piped { Use::Piped } else { Use::Run };
        let name = file_name(program);
        let mut operands = arguments.iter().copied().filter(|word| !word.starts_with('-'));
        if program.contains('/') {
            used(program, run);
        }
        if INTERPRETER.is_match(name) && !matches!(arguments.first(), Some(&("-n" | "--check" | "-c" | "-e"))) {
            match operands.find(|word| !matches!(*word, "run" | "pipefail")) {
                Some(module) if arguments[0] == "-m" => used(&(module.replace('.', "/") + ".py"), run),
                Some(script) => used(script, run),
                None => {}
            }
        } else if matches!(name, "diff" | "cmp") && (arguments.contains(&"-") || operands.clone().count() == 1) {
            operands.for_each(|path| used(path, Use::Compared));
        }
        let words = || arguments.iter().flat_map(|word| word.splitn(2, '='));
        for (flag, value) in words().zip(words().skip(1)) {
            match flag {
                "-f" | "--file" if name.ends_with("make") => used(value, Use::Tasks),
                "-c" | "--config" | "--config-file" | "--rcfile" | "--settings" => used(value, Use::Settings),
                _ => {}
            }
        }
        if TASK_RUNNER.is_match(name) {
            let tasks = if arguments.is_empty() { &["all", "default"] } else { arguments };
            self.tasks.extend(tasks.iter().map(|&task| if task == "t" { "test" } else { task }.to_owned()));
        }
        self.programs.insert(name.to_owned());
        self.arguments.extend(words().filter_map(|word| word.split("::").next()).map(|path| joined(folder, path)));
    }
}

/// Whether ending a script with `last` hides that the command `before` it failed.
pub fn masks_status(before: &str, last: &str, script: &str) -> bool {
    static SUCCEEDS: Pattern = Pattern::new(r"^(true|:|exit 0|(echo|printf)\b[^|&;]*)\s*$");
    static ENDS_BY_ITSELF: Pattern = Pattern::new(r"\bexit\b|^\s*(fi|done|esac|\}|echo\b.*)\s*$");
    SUCCEEDS.is_match(last) && !ENDS_BY_ITSELF.is_match(before) && !script.contains("set -e")
}

/// Cuts a script at its operators, and says of each command whether another takes its output.
fn simple_commands(script: &str) -> Vec<(&str, bool)> {
    let mut commands = Vec::new();
    let (mut start, mut quote) = (0, None);
    for (at, byte) in script.bytes().chain([b'\n']).enumerate() {
        match (quote, byte) {
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            (None, b';' | b'&' | b'|' | b'(' | b')' | b'\n') => {
                let (command, rest) = (&script[start..at], &script[at..]);
                let is_piped = rest.starts_with('|') && !rest.starts_with("||") || command.contains(" > ");
                commands.push((command, is_piped));
                start = at + 1;
            }
            _ => {}
        }
    }
    commands
}

/// The path from the workspace's root. A leading variable, as in `$PWD/check.sh`, is taken for the folder itself.
fn joined(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            ".." => drop(parts.pop()),
            "" | "." => {}
            _ if part.starts_with('$') => {}
            _ => parts.push(part),
        }
    }
    let mut path = parts.join("/");
    path.truncate(path.floor_char_boundary(crate::diff::MAX_PATH_BYTES));
    path
}
