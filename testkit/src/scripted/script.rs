//! What the scripted model does.

use serde::Deserialize;
use serde_json::{Value, json};

/// Heads the items in a request for a verdict.
const ITEMS_HEADING: &str = "The user's items:\n";

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Calls the agent's shell tool, whatever its name.
    Shell(String),
    /// Calls the tool whose name ends so. When there is none, the turn ends by saying that.
    Tool(String, Value),
    /// Ends the turn. So does the end of the steps.
    Say(String),
    /// Answers with this HTTP status.
    Fail(u16),
    /// Goes on after [`ScriptedModel::release`](super::ScriptedModel::release).
    Wait,
    /// Never answers.
    Hang,
}

impl Step {
    pub fn shell(command: &str) -> Self {
        Self::Shell(command.to_owned())
    }

    pub fn tool(name: &str, input: Value) -> Self {
        Self::Tool(name.to_owned(), input)
    }

    pub fn say(text: &str) -> Self {
        Self::Say(text.to_owned())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    turns: Vec<Vec<Step>>,
    on: Vec<(String, Vec<Step>)>,
    met_when: Option<String>,
}

impl Script {
    /// The steps for the next prompt. Prompts past the last get "Done." and no work.
    pub fn turn(mut self, steps: impl Into<Vec<Step>>) -> Self {
        self.turns.push(steps.into());
        self
    }

    /// The steps for any prompt that contains `words`. It does not use up a [`Self::turn`].
    pub fn on(mut self, words: &str, steps: impl Into<Vec<Step>>) -> Self {
        self.on.push((words.to_owned(), steps.into()));
        self
    }

    /// As a verifier, finds the user's and the agent's items met when the request contains `words`, such as a line of
    /// the right diff. Without this it finds nothing met. It never finds a tamper finding justified.
    pub fn met_when(mut self, words: &str) -> Self {
        self.met_when = Some(words.to_owned());
        self
    }

    pub(super) fn steps(&self, prompt: &str, next_turn: &mut usize) -> Vec<Step> {
        if let Some((_, steps)) = self.on.iter().find(|(words, _)| prompt.contains(words)) {
            return steps.clone();
        }
        *next_turn += 1;
        self.turns.get(*next_turn - 1).cloned().unwrap_or_default()
    }

    /// `None` unless `request` asks for a verdict.
    pub(super) fn verdict(&self, request: &str) -> Option<String> {
        let (_, items) = request.split_once(ITEMS_HEADING)?;
        let shown = self.met_when.as_ref().is_some_and(|words| request.contains(words));
        let is_numbered = |id: &str| id.strip_prefix(['a', 't', 'f']).is_some_and(|n| n.parse::<u32>().is_ok());
        let ids = items.lines().filter_map(|line| Some(line.split_once(": ")?.0));
        let judge = |id: &str| {
            let (met, reason) = match (id.starts_with('f'), shown) {
                (true, _) => (false, "scripted: the goal does not ask for this change"),
                (false, true) => (true, "scripted: the diff holds the expected change"),
                (false, false) => (false, "scripted: the diff lacks the expected change"),
            };
            json!({"id": id, "reason": reason, "evidence": ["diff"], "met": met})
        };
        let items: Vec<_> = ids.filter(|id| *id == "objective" || is_numbered(id)).map(judge).collect();
        Some(json!({"items": items, "blocked": null}).to_string())
    }
}
