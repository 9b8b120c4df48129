//! Translates what Codex reports.

use goalpost_schemas::{ToolCall, Usage};
use serde_json::{Value, json};

use crate::Outcome;

/// Codex has already retried by itself, and passes on no `Retry-After`.
const RETRY_AFTER_S: f64 = 60.0;
const PASSING_ERRORS: &[&str] = &["rateLimitExceeded", "serverOverloaded", "flexUnavailable", "internalServerError"];

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// `None` for an item that is not evidence, such as prose or a call of goalpost's own tools.
pub fn tool_call(item: &Value) -> Option<ToolCall> {
    let (tool, input, mut output) = match item["type"].as_str()? {
        "commandExecution" => ("shell".into(), json!({"command": item["command"]}), text(&item["aggregatedOutput"])),
        "fileChange" => {
            let paths: Vec<_> = list(&item["changes"]).map(|change| &change["path"]).collect();
            ("apply_patch".into(), json!({"paths": paths}), String::new())
        }
        "mcpToolCall" => {
            let parts = list(&item["result"]["content"]).map(|part| &part["text"]).chain([&item["error"]["message"]]);
            let output = parts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
            (format!("{}.{}", text(&item["server"]), text(&item["tool"])), item["arguments"].clone(), output)
        }
        _ => return None,
    };
    let exit_code = item["exitCode"].as_i64();
    if exit_code.is_none() && item["status"] != "completed" {
        output.insert_str(0, &format!("[{}]\n", text(&item["status"])));
    }
    Some(ToolCall { call: item["id"].as_str()?.to_owned(), tool, input, output, exit_code, changes_files: None })
}

/// Of one request to the model.
pub fn usage(tokens: &Value, model: &str) -> Usage {
    let count = |name: &str| tokens[name].as_u64().unwrap_or(0);
    Usage { input: count("inputTokens"), output: count("outputTokens"), cost_usd: None, model: Some(model.to_owned()) }
}

pub fn outcome(turn: &Value) -> Outcome {
    match turn["status"].as_str() {
        Some("completed") => Outcome::Succeeded,
        Some("interrupted") => Outcome::Interrupted,
        _ => {
            let retry_after_s = will_pass(&turn["error"]["codexErrorInfo"]).then_some(RETRY_AFTER_S);
            Outcome::Failed { error: text(&turn["error"]["message"]), retry_after_s }
        }
    }
}

/// The cause is a word, or one field that holds an HTTP status. No status means that the connection broke.
fn will_pass(cause: &Value) -> bool {
    let status = cause.as_object().and_then(|cause| cause.values().next()?.get("httpStatusCode"));
    match status {
        Some(status) => status.as_u64().is_none_or(|status| matches!(status, 408 | 429 | 500..)),
        None => PASSING_ERRORS.iter().any(|word| cause == word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_that_will_pass_are_retried() {
        for (cause, passes) in [
            (json!("serverOverloaded"), true),
            (json!({"responseTooManyFailedAttempts": {"httpStatusCode": 429}}), true),
            (json!({"responseStreamDisconnected": {"httpStatusCode": null}}), true),
            (json!({"httpConnectionFailed": {"httpStatusCode": 401}}), false),
            (json!("usageLimitExceeded"), false),
            (Value::Null, false),
        ] {
            let turn = json!({"status": "failed", "error": {"message": "no", "codexErrorInfo": cause}});
            assert_eq!(
                outcome(&turn),
                Outcome::Failed { error: "no".into(), retry_after_s: passes.then_some(RETRY_AFTER_S) }
            );
        }
    }

    #[test]
    fn prose_is_no_evidence_and_a_declined_command_says_so() {
        assert_eq!(tool_call(&json!({"type": "agentMessage", "id": "1", "text": "All tests pass."})), None);
        let declined = json!({"type": "commandExecution", "id": "2", "command": "make test", "status": "declined"});
        assert_eq!(tool_call(&declined).unwrap().output, "[declined]\n");
    }
}
