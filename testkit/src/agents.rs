//! A scratch home in which the real opencode and Codex run offline, against a scripted model.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

const OFFLINE: &[(&str, &str)] = &[
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
    ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    // With any plugin, opencode otherwise spends a minute trying to install that plugin's types.
    ("npm_config_offline", "true"),
];

pub struct AgentHome {
    dir: PathBuf,
}

impl AgentHome {
    /// Writes both agents' settings under `dir`. `model_url` is [`ScriptedModel::url`](crate::scripted::ScriptedModel::url).
    pub fn create(dir: &Path, model_url: &str) -> Result<Self> {
        let home = Self { dir: dir.to_owned() };
        home.write(".config/opencode/opencode.json", &opencode_settings(model_url))?;
        home.write(".codex/config.toml", &codex_settings(model_url))?;
        Ok(home)
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// The whole environment of an agent, or of the goalpost that starts one: `command.env_clear().envs(home.env())`.
    /// The programs that `./x tools` fetched come first on its `PATH`.
    pub fn env(&self) -> Vec<(&'static str, OsString)> {
        let mut path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".tools").join("bin:").into_os_string();
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let own = [("HOME", self.dir.clone().into()), ("PATH", path), ("SHELL", "/bin/sh".into())];
        own.into_iter().chain(OFFLINE.iter().map(|(name, value)| (*name, value.into()))).collect()
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.dir.join(file);
        std::fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn opencode_settings(model_url: &str) -> String {
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": "none"},
        "models": {"model": {"name": "Scripted model", "tool_call": true, "limit": {"context": 100_000, "output": 4000}}},
    });
    let settings = json!({
        "model": "scripted/model", "small_model": "scripted/model",
        "enabled_providers": ["scripted"], "provider": {"scripted": provider},
        "autoupdate": false, "share": "disabled", "lsp": false, "formatter": false,
    });
    format!("{settings:#}\n")
}

fn codex_settings(model_url: &str) -> String {
    format!(
        r#"model = "scripted"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[model_providers.scripted]
name = "Scripted model"
base_url = "{model_url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[features]
plugins = false
apps = false

[analytics]
enabled = false
"#
    )
}
