//! The agent's tools, bound to one session.

use goalpost_client::{Patience, Session};

#[derive(Clone)]
pub struct Toolbox {
    session: Session,
}

impl Toolbox {
    pub fn new(session: &Session) -> Self {
        // The agent waits for each call, so a server that is down must not hold it for long.
        Self { session: session.client().clone().with_patience(Patience::Bounded).session(session.id().clone()) }
    }

    /// The answer, or the refusal, as text for the model.
    pub async fn call(&self, name: &str, input: &serde_json::Value) -> Result<String, String> {
        let answer = self.session.call_tool(name, input).await.map_err(|error| error.to_string())?;
        let todos = answer.todos.iter().map(|todo| format!("\n{} [{}] {}", todo.id, todo.status, todo.text));
        Ok(std::iter::once(answer.message).chain(todos).collect())
    }
}
