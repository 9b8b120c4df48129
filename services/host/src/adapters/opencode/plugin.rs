//! Writes the plugin, for one run or for good.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goalpost_schemas::Tools;
use serde_json::{Value, json};

use super::model::VERIFIER_AGENT;
use crate::workspace::replace_file;

const SOURCE: &str = include_str!("plugin.ts");
const PLACEHOLDER: &str = "declare const settings: Settings;";

/// The source with its settings, which `settings` adds to.
pub(super) fn source(mut settings: Value) -> String {
    settings["tools"] = json!(Tools::all().tools);
    settings["verifier"] = VERIFIER_AGENT.into();
    SOURCE.replacen(PLACEHOLDER, &format!("const settings: Settings = {settings:#};"), 1)
}

/// Adds `/goal` to this user's opencode, and says where. opencode loads every file in its plugin folder, so its
/// settings are not touched.
pub fn install(program: &Path) -> Result<PathBuf> {
    let path = installed_path()?;
    is_installed_at(&path)?;
    let folder = path.parent().context("the plugin has no folder")?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let program = program.to_str().context("the path of goalpost is not UTF-8")?;
    replace_file(&path, source(json!({"program": program})).as_bytes())?;
    Ok(path)
}

/// Removes the plugin, and says where it was.
pub fn uninstall() -> Result<Option<PathBuf>> {
    let path = installed_path()?;
    if !is_installed_at(&path)? {
        return Ok(None);
    }
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(Some(path))
}

fn installed_path() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let config = named.or_else(|| Some(std::env::home_dir()?.join(".config"))).context("HOME is not set")?;
    Ok(config.join("opencode/plugins/goalpost.ts"))
}

/// Fails if the file there is someone else's.
fn is_installed_at(path: &Path) -> Result<bool> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let is_ours = String::from_utf8_lossy(&text).lines().next() == SOURCE.lines().next();
    ensure!(is_ours, "{} was not written by goalpost; move it away first", path.display());
    Ok(true)
}
