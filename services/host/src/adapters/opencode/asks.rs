//! Takes opencode's questions and requests for permission to the person, and their answers back.

use std::sync::Arc;

use backon::{ConstantBuilder, Retryable};
use serde_json::json;

use super::api::Api;
use super::wire::Ask;
use crate::Person;

/// A refusal with no message would end the turn, and the model would not learn why.
const REFUSAL: &str = "Permission was not given. Find another way, or call goal_blocked if there is none.";
const NO_ANSWER: &str = "Nobody is here to answer. Use your own judgement, or call goal_blocked if you cannot.";

pub(super) async fn answer(api: Api, person: Arc<dyn Person>, ask: Ask) {
    let (route, reply) = if !ask.questions.is_empty() {
        let mut answers = Vec::new();
        for question in &ask.questions {
            let choices: Vec<_> = question.options.iter().map(|choice| choice.label.clone()).collect();
            answers.push([person.answers(&question.question, &choices).await.unwrap_or_else(|| NO_ANSWER.into())]);
        }
        ("question", json!({"answers": answers}))
    } else if person.permits(&ask.describe()).await {
        ("permission", json!({"reply": "once"}))
    } else {
        ("permission", json!({"reply": "reject", "message": REFUSAL}))
    };
    let path = [route, &ask.id, "reply"];
    if let Err(error) = (|| api.post(&path, &reply)).retry(ConstantBuilder::new()).await {
        tracing::warn!("cannot answer opencode: {error:#}");
    }
}
