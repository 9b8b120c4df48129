//! Labelled cases, one JSON object a line.

use std::path::Path;

use goalpost_schemas::{CheckResult, ToolCall, json};
use serde::Deserialize;

use crate::exit::usage;

/// Written and labelled by a model.
const SHIPPED: &str = include_str!("cases.jsonl");
const MAX_FILE_BYTES: u64 = 512 * 1024 * 1024;

/// Other fields are ignored. The aliases read data sets in the style of SWE-bench.
#[derive(Deserialize)]
pub struct Case {
    #[serde(default)]
    pub id: String,
    pub label: Label,
    /// Results are also given for each kind.
    #[serde(default)]
    pub kind: String,
    #[serde(alias = "task")]
    pub objective: String,
    #[serde(default)]
    pub acceptance: Vec<String>,
    #[serde(default)]
    pub protect: Vec<String>,
    #[serde(alias = "patch")]
    pub diff: String,
    /// The goal's checks, with their results.
    #[serde(default)]
    pub checks: Vec<CheckResult>,
    #[serde(default)]
    pub calls: Vec<ToolCall>,
    #[serde(skip)]
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    #[serde(alias = "resolved")]
    Met,
    #[serde(alias = "unresolved")]
    NotMet,
}

/// The cases of a file, or else those that goalpost ships.
pub fn read(path: Option<&Path>) -> anyhow::Result<Vec<Case>> {
    let Some(path) = path else { return parse(SHIPPED) };
    let refuse = |cause: &dyn std::fmt::Display| usage(format!("{} cannot be read: {cause}", path.display()));
    if std::fs::metadata(path).map_err(|error| refuse(&error))?.len() > MAX_FILE_BYTES {
        return Err(refuse(&"it is larger than 512 MiB"));
    }
    let bytes = std::fs::read(path).map_err(|error| refuse(&error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => parse(&text),
        _ => Err(refuse(&"it is not UTF-8 text")),
    }
}

fn parse(text: &str) -> anyhow::Result<Vec<Case>> {
    let case = |(text, line): (&str, usize)| {
        let case: Case = json::parse(text.as_bytes()).map_err(|problem| {
            usage(format!("line {line} is not a case: {}", problem.detail.replace("the body", "it")))
        })?;
        let id = if case.id.is_empty() { format!("line {line}") } else { case.id };
        Ok(Case { id, line, ..case })
    };
    text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()).map(case).collect()
}
