//! What the agent's tools do. None of them completes anything or touches the user's items.

use goalpost_schemas::{
    Actor, GoalAction, GoalTool, Owner, Phase, Problem, ReasonCode, TodoChange, ToolAnswer, ToolUse,
};

use crate::fact::Fact;
use crate::person::MAX_NOTE_BYTES;
use crate::state::{ItemKind, Session};
use crate::step::Step;
use crate::terms::{optional, required};

const MAX_TODOS: usize = 50;
const MAX_TODO_BYTES: usize = 1000;
const MAX_PROGRESS_BYTES: usize = 2000;

impl Step {
    pub(crate) fn use_tool(&mut self, tool: &ToolUse) -> Result<(), Problem> {
        let goal = self.goal_in(Phase::OPEN, "use the goal's tools")?;
        match tool {
            ToolUse::Goal(GoalTool { action: GoalAction::Edit, objective }) => {
                let restatement = objective.clone().unwrap_or_default();
                required("objective", &restatement, MAX_NOTE_BYTES)?;
                self.record_as(Actor::Agent, Fact::Restated { restatement });
            }
            ToolUse::Goal(GoalTool { action: GoalAction::Pause, .. }) => {
                self.goal_in(&[Phase::Active], "pause")?;
                let message = "The agent paused it. Resume it to go on.".to_owned();
                self.stop(Actor::Agent, Phase::Paused, ReasonCode::Agent, message);
            }
            ToolUse::Todo(_) if goal.judging.verification.is_some() => {
                return Err(Problem::new(409, "verifying", "the items cannot change while a verification is out"));
            }
            ToolUse::Todo(changes) => {
                if changes.todos.len() > 2 * MAX_TODOS {
                    return Err(too_many_todos());
                }
                changes.todos.iter().try_for_each(|change| self.change_todo(change))?;
            }
            ToolUse::Progress(note) => {
                required("summary", &note.summary, MAX_PROGRESS_BYTES)?;
                optional("next", &note.next, MAX_PROGRESS_BYTES)?;
                self.record_as(
                    Actor::Agent,
                    Fact::Progressed { summary: note.summary.clone(), next: note.next.clone() },
                );
            }
            ToolUse::Blocked(block) => {
                required("reason", &block.reason, MAX_NOTE_BYTES)?;
                optional("needed", &block.needed, MAX_NOTE_BYTES)?;
                self.goal_in(&[Phase::Active], "block")?;
                let needed = block.needed.as_ref().map(|needed| format!("; it needs: {needed}")).unwrap_or_default();
                let message =
                    format!("The agent cannot go on: {}{needed} (resume when that is settled).", block.reason);
                self.stop(Actor::Agent, Phase::Blocked, ReasonCode::Agent, message);
            }
            ToolUse::Complete(claim) => {
                required("summary", &claim.summary, MAX_NOTE_BYTES)?;
                optional("evidence", &claim.evidence, MAX_NOTE_BYTES)?;
                let (summary, evidence) = (claim.summary.clone(), claim.evidence.clone());
                self.record_as(Actor::Agent, Fact::Claimed { summary, evidence });
            }
        }
        Ok(())
    }

    fn change_todo(&mut self, change: &TodoChange) -> Result<(), Problem> {
        let goal = self.goal_in(Phase::OPEN, "change items")?;
        let count = goal.items_of(Owner::Agent).count();
        let (id, old_text, old_acceptance) = match change.id.as_ref().map(|id| (id, goal.item(id))) {
            None if count >= MAX_TODOS => return Err(too_many_todos()),
            None => (format!("t{}", count + 1), None, None),
            Some((id, None)) => {
                return Err(Problem::invalid(format!("there is no item `{id}`; leave `id` out to add one")));
            }
            Some((id, Some(item))) => match &item.kind {
                ItemKind::Todo { text, acceptance } => (id.clone(), Some(text), acceptance.as_ref()),
                _ => return Err(Problem::new(403, "not_your_item", format!("the agent may not change item `{id}`"))),
            },
        };
        let text = change.content.as_ref().or(old_text).cloned().unwrap_or_default();
        let acceptance = change.acceptance.as_ref().or(old_acceptance).cloned();
        required("content", &text, MAX_TODO_BYTES)?;
        optional("acceptance", &acceptance, MAX_TODO_BYTES)?;
        self.record_as(Actor::Agent, Fact::TodoChanged { id, text, acceptance, status: change.status });
        Ok(())
    }
}

fn too_many_todos() -> Problem {
    Problem::invalid(format!("todos: the agent has at most {MAX_TODOS} items"))
}

impl Session {
    /// What the agent is told after it used `tool`.
    pub fn tool_answer(&self, tool: &ToolUse) -> ToolAnswer {
        let message = match tool {
            ToolUse::Goal(GoalTool { action: GoalAction::Edit, .. }) => {
                "Your restatement is noted. The user's words stay what is judged."
            }
            ToolUse::Goal(_) => "The goal is paused until the user resumes it.",
            ToolUse::Todo(_) => "Your items are updated. Each must be met or cancelled before the goal completes.",
            ToolUse::Progress(_) => "Noted.",
            ToolUse::Blocked(_) => "The goal is blocked, and the user is told. End your turn.",
            ToolUse::Complete(_) => {
                "Your claim is noted. It completes nothing: end your turn, and a verifier will judge the evidence."
            }
        };
        let goal = self.goal.iter().filter(|_| matches!(tool, ToolUse::Todo(_)));
        let todos = goal.flat_map(|goal| goal.items_of(Owner::Agent).map(|item| goal.show(item))).collect();
        ToolAnswer { message: message.to_owned(), todos }
    }
}
