//! The agent's five tools.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

use crate::goal::words;
use crate::{Item, Problem, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input_schema: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tools {
    pub tools: Vec<Tool>,
}

/// What a tool answers the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolAnswer {
    pub message: String,
    /// The agent's own items, from `goal_todo`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub todos: Vec<Item>,
}

words! {
    GoalAction {
        Edit = "edit",
        Pause = "pause",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoalTool {
    pub action: GoalAction,
    /// For `edit`: the objective in your own words.
    pub objective: Option<String>,
}

words! {
    TodoStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TodoChange {
    /// The item to change, such as `t1`. Leave it out to add one.
    pub id: Option<String>,
    pub content: Option<String>,
    /// How to tell from files or tool results that it is done.
    pub acceptance: Option<String>,
    pub status: Option<TodoStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TodoTool {
    pub todos: Vec<TodoChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProgressTool {
    pub summary: String,
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockedTool {
    pub reason: String,
    /// What a person must provide.
    pub needed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CompleteTool {
    pub summary: String,
    #[serde(default, deserialize_with = "text_or_lines")]
    pub evidence: Option<String>,
}

/// Models often send a list here, whatever the schema says.
fn text_or_lines<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "text, or a list of texts")]
    enum Given {
        Text(String),
        Lines(Vec<String>),
    }
    Ok(Option::deserialize(field)?.map(|given| match given {
        Given::Text(text) => text,
        Given::Lines(lines) => lines.join("\n"),
    }))
}

macro_rules! tools {
    ($($name:literal => $variant:ident($input:ty), $description:literal;)*) => {
        /// A call of one of the tools, with its input.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum ToolUse { $(#[serde(rename = $name)] $variant($input),)* }

        pub const TOOL_NAMES: &[&str] = &[$($name),*];

        impl ToolUse {
            pub fn parse(name: &str, input: &[u8]) -> Result<Self, Problem> {
                match name {
                    $($name => json::parse(input).map(Self::$variant),)*
                    _ => Err(Problem::new(404, "no_such_tool", format!("`{name}` is not one of {}", TOOL_NAMES.join(", ")))),
                }
            }
        }

        impl Tools {
            pub fn all() -> Self {
                Self { tools: vec![$(describe::<$input>($name, $description)),*] }
            }
        }
    };
}

tools! {
    "goal" => Goal(GoalTool),
        "Restate the goal in your own words (edit), or pause it. The user's words stay what is judged.";
    "goal_todo" => Todo(TodoTool),
        "Add or change your own items, up to 50. Each must be met or cancelled before the goal completes. \
         Only the verifier marks one completed.";
    "goal_progress" => Progress(ProgressTool),
        "Note what you did and what comes next. The latest notes are repeated in later rounds.";
    "goal_blocked" => Blocked(BlockedTool),
        "Stop the goal because only a person can move it on. Say why, and what you need.";
    "goal_complete" => Complete(CompleteTool),
        "Say that you believe the goal is met, then end your turn. A verifier decides from files and tool results.";
}

fn describe<T: JsonSchema>(name: &str, description: &str) -> Tool {
    // Many model APIs refuse `$ref`, so each schema stands alone.
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    Tool { name: name.to_owned(), description: description.to_owned(), input_schema: schema.to_value() }
}

/// Whether a host's name for a tool is one of these, alone or behind a `goalpost` server prefix.
pub fn is_own_tool(tool: &str) -> bool {
    TOOL_NAMES
        .iter()
        .filter_map(|name| tool.strip_suffix(name))
        .any(|prefix| prefix.is_empty() || prefix.trim_end_matches(['_', '.', '/', ':', '-']).ends_with("goalpost"))
}
