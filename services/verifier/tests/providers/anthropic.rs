use super::*;

fn message(stop_reason: &str) -> Value {
    json!({
        "type": "message",
        "content": [{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": MET}],
        "stop_reason": stop_reason,
        "usage": {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300, "output_tokens": 7},
    })
}

#[tokio::test]
async fn a_message_is_read_past_its_thinking_and_cached_tokens_count() {
    let server = ScriptedServer::always(200, message("end_turn")).await;
    for base in ["", "/v1", "/v1/messages"] {
        let Judgement { outcome, spent } = judge(&server.provider("anthropic", base), 1).await;
        assert!(is_met(&outcome));
        assert_eq!((spent.input, spent.output), (321, 7));
    }
    for Heard { uri, headers, body } in server.heard() {
        assert_eq!(uri.path(), "/v1/messages");
        assert_eq!([&headers["x-api-key"], &headers["anthropic-version"]], [KEY, "2023-06-01"]);
        assert_eq!(body["output_config"]["format"]["type"], "json_schema");
        assert!(body["system"].is_string() && body["max_tokens"].is_u64());
        assert_eq!(body["messages"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn only_the_end_of_a_turn_is_a_verdict() {
    for stop_reason in ["max_tokens", "refusal", "pause_turn", "tool_use", "stop_sequence"] {
        let server = ScriptedServer::always(200, message(stop_reason)).await;
        let outcome = judge(&server.provider("anthropic", ""), 1).await.outcome;
        assert!(matches!(outcome, Outcome::Undecoded { .. }), "{stop_reason}");
    }
}

#[tokio::test]
async fn overload_and_a_full_window_are_overcome() {
    let error = |kind, message| json!({"type": "error", "error": {"type": kind, "message": message}});
    let server = ScriptedServer::start(move |_, number| match number {
        0 => reply(529, error("overloaded_error", "Overloaded")),
        1 => reply(400, error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")),
        2 => reply(200, message("model_context_window_exceeded")),
        _ => reply(200, message("end_turn")),
    })
    .await;
    assert!(is_met(&judge(&server.provider("anthropic", ""), 5000).await.outcome));
    let sizes: Vec<_> = server.heard().iter().map(|heard| heard.body.to_string().len()).collect();
    assert!(sizes[1] > sizes[2] && sizes[2] > sizes[3], "{sizes:?}");
}
