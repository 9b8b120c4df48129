use super::*;

fn completion(message: Value, finish_reason: &str, prompt_tokens: usize) -> Value {
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 100});
    json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})
}

fn met(prompt_tokens: usize) -> Value {
    completion(json!({"content": MET, "refusal": null}), "stop", prompt_tokens)
}

fn tokens(request: &Value) -> usize {
    request["messages"].to_string().len() / 4
}

#[tokio::test]
async fn a_request_is_strict_and_its_answer_is_priced() {
    let server = ScriptedServer::always(200, met(1000)).await;
    let Judgement { outcome, spent } = judge(&server.provider("openai", "/v1"), 1).await;
    assert!(is_met(&outcome));
    assert_eq!((spent.input, spent.output, spent.cost_usd), (1000, 100, 0.003));
    let Heard { headers, body, .. } = &server.heard()[0];
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    assert!(headers.contains_key("content-length") && body.get("temperature").is_none());
    assert_eq!(body["response_format"]["json_schema"]["strict"], true);
    assert_eq!(body["response_format"]["json_schema"]["schema"]["additionalProperties"], false);
    assert_eq!([&body["messages"][0]["role"], &body["messages"][1]["role"]], ["system", "user"]);
    assert!(body["messages"][1]["content"].as_str().unwrap().contains(r#"add("a", 0)"#));
}

#[tokio::test]
async fn a_url_works_as_people_write_it() {
    let server = ScriptedServer::always(200, met(10)).await;
    for path in ["/v1", "/v1/", "/v1/chat/completions", "/v1?api-version=7"] {
        judge(&server.provider("openai", path), 1).await;
    }
    assert!(server.heard().iter().all(|heard| heard.uri.path() == "/v1/chat/completions"));
    assert_eq!(server.heard()[3].uri.query(), Some("api-version=7"));
}

#[tokio::test]
async fn an_unfinished_answer_is_paid_for_but_meets_nothing() {
    let whole = json!({"content": MET});
    let cases = [
        completion(whole.clone(), "length", 10),
        completion(whole.clone(), "content_filter", 10),
        completion(whole, "tool_calls", 10),
        completion(json!({"content": MET, "refusal": "no"}), "stop", 10),
        completion(json!({"content": null}), "stop", 10),
    ];
    for case in cases {
        let server = ScriptedServer::always(200, case.clone()).await;
        let Judgement { outcome, spent } = judge(&server.provider("openai", "/v1"), 1).await;
        assert!(matches!(outcome, Outcome::Undecoded { .. }) && spent.input == 10, "{case}");
    }
}

#[tokio::test]
async fn a_huge_answer_is_not_read() {
    let padded = completion(json!({"content": MET.to_owned() + &" ".repeat(3 << 20)}), "stop", 10);
    let server = ScriptedServer::always(200, padded).await;
    assert!(matches!(judge(&server.provider("openai", "/v1"), 1).await.outcome, Outcome::Undecoded { .. }));
}

#[tokio::test]
async fn a_server_gets_the_form_of_request_that_it_asks_for_from_then_on() {
    let complaint = |message| reply(400, json!({"error": {"message": message}}));
    let server = ScriptedServer::start(move |request, _| match request {
        _ if request.get("max_tokens").is_some() => {
            complaint("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        }
        _ if request.get("response_format").is_some() => complaint("This response_format type is unavailable now"),
        _ => reply(200, met(10)),
    })
    .await;
    let provider = server.provider("openai", "/v1");
    assert!(is_met(&judge(&provider, 1).await.outcome) && is_met(&judge(&provider, 1).await.outcome));
    assert_eq!(server.heard().len(), 4);
    assert_eq!(server.heard()[3].body["max_completion_tokens"], 8000);
}

#[tokio::test]
async fn a_prompt_that_overflows_is_sent_again_smaller() {
    for (error, calls) in [
        (json!({"code": 400, "type": "exceed_context_size_error", "n_ctx": 4096}), 2..=2),
        (json!({"code": "context_length_exceeded"}), 3..=6),
    ] {
        let overflows =
            move |request: &Value, _| match tokens(request) + request["max_tokens"].as_u64().unwrap() as usize {
                ..=4096 => reply(200, met(tokens(request))),
                _ => reply(400, json!({"error": error})),
            };
        let server = ScriptedServer::start(overflows).await;
        assert!(is_met(&judge(&server.provider("openai", "/v1"), 5000).await.outcome));
        assert!(calls.contains(&server.heard().len()));
    }
}

#[tokio::test]
async fn a_dense_prompt_that_leaves_no_room_for_the_answer_is_sent_again_smaller() {
    let cut_off = completion(json!({"content": "{"}), "length", 31_900);
    let server = ScriptedServer::start(move |request, number| {
        reply(200, if number == 0 { cut_off.clone() } else { met(tokens(request)) })
    })
    .await;
    assert!(is_met(&judge(&server.provider("openai", "/v1"), 5000).await.outcome));
}

#[tokio::test]
async fn a_verdict_on_a_silently_truncated_prompt_does_not_count_but_its_tokens_do() {
    let server = ScriptedServer::start(|request, _| reply(200, met(tokens(request).min(4096)))).await;
    let Judgement { outcome, spent } = judge(&server.provider("openai", "/v1"), 5000).await;
    let [_, smaller] = &server.heard()[..] else { panic!("expected two calls") };
    assert!(is_met(&outcome) && tokens(&smaller.body) < 4096);
    assert_eq!(spent.input as usize, 4096 + tokens(&smaller.body));
}

#[tokio::test]
async fn errors_and_garbage_are_tried_again() {
    let server = ScriptedServer::start(|_, number| match number {
        0 => reply(503, json!({})),
        1 => "<html>a proxy's page</html>".into_response(),
        _ => reply(200, met(10)),
    })
    .await;
    assert!(is_met(&judge(&server.provider("openai", "/v1"), 1).await.outcome));
}

#[tokio::test]
async fn a_refusal_is_final_and_never_shows_the_key() {
    for (status, kind, advice) in [(401, "", "API key"), (403, "", "[key]"), (429, "insufficient_quota", "credit")] {
        let error = json!({"error": {"type": kind, "message": format!("no\u{1b}[2J: {KEY}")}});
        let server = ScriptedServer::always(status, error).await;
        let why = failure(judge(&server.provider("openai", "/v1?secret=hunter2"), 1).await);
        assert!(why.contains(advice) && ![KEY, "hunter2", "\u{1b}"].iter().any(|text| why.contains(text)), "{why}");
        assert_eq!(server.heard().len(), 1);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = ScriptedServer::always(200, met(10)).await;
    let target = elsewhere.url.clone();
    let server = ScriptedServer::start(move |_, _| (StatusCode::FOUND, [("location", &target)]).into_response()).await;
    assert!(failure(judge(&server.provider("openai", "/v1"), 1).await).contains("redirects are not followed"));
    assert!(elsewhere.heard().is_empty());
}

#[tokio::test]
async fn a_server_that_never_answers_times_out() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let provider = provider(&format!("http://{}", silent.local_addr().unwrap()), "openai", Duration::from_millis(20));
    assert!(failure(judge(&provider, 1).await).ends_with("did not answer in time"));
}
