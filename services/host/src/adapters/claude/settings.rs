//! Puts the hooks into the user's settings, and takes them out again. Everything else there stays as it was written.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstRootNode};
use jsonc_parser::{ParseOptions, json};

use super::COMMAND;
use crate::workspace::replace_file;

/// With each hook's time limit in seconds. `Stop` waits for the checks and the verdict.
const EVENTS: &[(&str, u32)] = &[
    ("UserPromptSubmit", 600),
    ("PostToolUse", 60),
    ("PostToolUseFailure", 60),
    ("Stop", 3600),
    ("StopFailure", 60),
    ("SessionEnd", 10),
];
/// Also marks a hook as goalpost's. Whatever goes wrong with the program, the hook must not block Claude.
const ENDING: &str = " hook claude || true";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Makes the command known to Claude Code. The hook does its work.
const COMMAND_FILE: &str = "---
description: Work on a goal until goalpost's verifier says it is met
argument-hint: OBJECTIVE [--check CMD] | status | pause | resume | edit | clear
disable-model-invocation: true
---
Do what goalpost's prompt, which comes with this message, asks. If none came, do nothing but tell the user that \
goalpost's hook did not run, and that `goalpost install claude` mends that.
";

/// Adds `/goalpost` to this user's Claude Code, and names the settings file.
pub fn install(program: &Path) -> Result<PathBuf> {
    let (settings, command) = paths()?;
    let program = shlex::try_quote(program.to_str().context("the path of goalpost is not UTF-8")?)?;
    let is_free = read(&command)?.is_none_or(|text| is_own_command(&text));
    ensure!(is_free, "{} was not written by goalpost; move it away first", command.display());
    let merged = edit(&settings, |root| add_hooks(root, &format!("{program}{ENDING}")))?;
    let folder = command.parent().context("the command has no folder")?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    replace_file(&command, COMMAND_FILE.as_bytes())?;
    merged.map_or(Ok(()), |text| write(&settings, &text)).map(|()| settings)
}

/// Removes the hooks and the command. `None` when there was neither.
pub fn uninstall() -> Result<Option<PathBuf>> {
    let (settings, command) = paths()?;
    let cleaned = edit(&settings, |root| {
        remove_hooks(root, |_| true);
        Ok(())
    })?;
    cleaned.iter().try_for_each(|text| write(&settings, text))?;
    let had_command = read(&command)?.is_some_and(|text| is_own_command(&text));
    if had_command {
        std::fs::remove_file(&command).with_context(|| format!("cannot remove {}", command.display()))?;
    }
    Ok((had_command || cleaned.is_some()).then_some(settings))
}

fn paths() -> Result<(PathBuf, PathBuf)> {
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".claude"))).context("HOME is not set")?;
    Ok((folder.join("settings.json"), folder.join(format!("commands/{COMMAND}.md"))))
}

fn is_own_command(text: &str) -> bool {
    text.contains("`goalpost install claude`")
}

fn read(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Settings are often a link into a repository of dotfiles, which must stay one.
fn write(path: &Path, text: &str) -> Result<()> {
    replace_file(&path.canonicalize().unwrap_or_else(|_| path.to_owned()), text.as_bytes())
}

/// The new text, if `change` changed it.
fn edit(path: &Path, change: impl FnOnce(&CstRootNode) -> Result<()>) -> Result<Option<String>> {
    let before = read(path)?.unwrap_or_default();
    let after = changed(&before, change).with_context(|| format!("{} was left as it is", path.display()))?;
    Ok((after != before).then_some(after))
}

fn changed(text: &str, change: impl FnOnce(&CstRootNode) -> Result<()>) -> Result<String> {
    let json = text.trim_start_matches(BYTE_ORDER_MARK);
    let root = CstRootNode::parse(json, &ParseOptions::default())?;
    change(&root)?;
    Ok(format!("{}{root}", &text[..text.len() - json.len()]))
}

fn add_hooks(root: &CstRootNode, command: &str) -> Result<()> {
    remove_hooks(root, |installed| installed != command);
    let settings = root.object_value_or_create().context("it does not hold an object")?;
    let hooks = settings.object_value_or_create("hooks").context("its `hooks` is not an object")?;
    for (event, seconds) in EVENTS {
        let groups =
            hooks.array_value_or_create(event).with_context(|| format!("its `hooks.{event}` is not a list"))?;
        let mut present =
            groups.elements().into_iter().filter_map(|group| handlers(&group)).flat_map(|list| list.elements());
        if !present.any(|handler| own_command(&handler).is_some()) {
            let (command, seconds) = (command.to_owned(), CstInputValue::Number(seconds.to_string()));
            groups.append(json!({"hooks": [{"type": "command", "command": command, "timeout": seconds}]}));
        }
    }
    Ok(())
}

/// Takes out those of goalpost's hooks that `unwanted` names, and whatever held nothing else.
fn remove_hooks(root: &CstRootNode, unwanted: impl Fn(&str) -> bool) {
    let Some(hooks) = root.object_value().and_then(|settings| settings.object_value("hooks")) else { return };
    let events = hooks.properties().into_iter().filter_map(|event| event.array_value());
    let lists = events.flat_map(|groups| groups.elements()).filter_map(|group| handlers(&group));
    let all: Vec<_> = lists.flat_map(|list| list.elements()).collect();
    for handler in all.into_iter().filter(|handler| own_command(handler).is_some_and(|command| unwanted(&command))) {
        // Above a handler are its list, `hooks`, the group, the event's list, the event, all events, and `hooks`.
        let above: Vec<_> = handler.ancestors().take(7).collect();
        let is_emptied = |&(holder, _): &(usize, usize)| holds_only_one(&above[holder].children());
        let outermost = [(0, 2), (3, 4), (5, 6)].into_iter().take_while(is_emptied).last();
        outermost.map_or(handler, |(_, owner)| above[owner].clone().into()).remove();
    }
}

/// A comment counts, so that none is lost.
fn holds_only_one(children: &[CstNode]) -> bool {
    children.iter().filter(|child| child.is_comment() || !(child.is_trivia() || child.is_token())).count() == 1
}

fn handlers(group: &CstNode) -> Option<CstArray> {
    group.as_object()?.array_value("hooks")
}

fn own_command(handler: &CstNode) -> Option<String> {
    let command = handler.as_object()?.get("command")?.value()?.as_string_lit()?.decoded_value().ok()?;
    command.ends_with(ENDING).then_some(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS: &str = "\u{feff}{\r\n\t// mine\r\n\t\"model\": \"opus\", /* too */\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\
                         \t\t\t{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}\r\n\t\t]\r\n\t}\r\n}\r\n";

    fn installed(text: &str, program: &str) -> Result<String> {
        changed(text, |root| add_hooks(root, &format!("{program}{ENDING}")))
    }

    fn uninstalled(text: &str) -> String {
        let remove = |root: &CstRootNode| {
            remove_hooks(root, |_| true);
            Ok(())
        };
        changed(text, remove).unwrap()
    }

    #[test]
    fn twice_is_the_same_as_once_and_uninstalling_gives_back_every_byte() {
        for before in [USERS, "{\n  \"model\": \"opus\"\n}\n"] {
            let once = installed(before, "/bin/goalpost").unwrap();
            assert_eq!(once.matches("/bin/goalpost hook claude").count(), EVENTS.len());
            assert_eq!(installed(&once, "/bin/goalpost").unwrap(), once);
            assert_eq!(uninstalled(&once), before);
        }
    }

    #[test]
    fn a_moved_program_replaces_the_old_hooks() {
        let moved = installed(&installed("", "/old").unwrap(), "/new").unwrap();
        assert_eq!((moved.matches("/old").count(), moved.matches("/new").count()), (0, EVENTS.len()));
        serde_json::from_str::<serde_json::Value>(&moved).unwrap();
    }

    #[test]
    fn a_hook_of_the_users_in_the_same_group_stays() {
        let shared =
            format!(r#"{{"hooks": {{"Stop": [{{"hooks": [{{"command": "a"}}, {{"command": "g{ENDING}"}}]}}]}}}}"#);
        assert_eq!(uninstalled(&shared), r#"{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}}"#);
    }

    #[test]
    fn settings_of_another_shape_are_refused() {
        for text in ["{", "[]", r#"{"hooks": []}"#, r#"{"hooks": {"Stop": {}}}"#] {
            assert!(installed(text, "goalpost").is_err(), "{text}");
        }
    }
}
