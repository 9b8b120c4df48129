//! What the scripted LLM sends back, in OpenAI's shapes.

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;

use super::SCRIPTED_MODEL;
use super::provider::Tokens;
use crate::http::JSON;
use crate::mark::{Cue, Mark};

pub fn verdict(mark: Mark, tokens: Tokens) -> Response<Full<Bytes>> {
    let met = mark.cue != Cue::Unmet;
    let item = format_args!(r#"\"id\":\"objective\",\"reason\":\"{mark}\",\"evidence\":[\"diff\"],\"met\":{met}"#);
    completion(format_args!(r#"{{\"items\":[{{{item}}}]}}"#), tokens)
}

pub fn completion(content: std::fmt::Arguments, tokens: Tokens) -> Response<Full<Bytes>> {
    let Tokens { prompt_tokens, completion_tokens } = tokens;
    let choice =
        format_args!(r#""index":0,"finish_reason":"stop","message":{{"role":"assistant","content":"{content}"}}"#);
    let usage = format_args!(r#""prompt_tokens":{prompt_tokens},"completion_tokens":{completion_tokens}"#);
    json(StatusCode::OK, format!(r#"{{"model":"{SCRIPTED_MODEL}","choices":[{{{choice}}}],"usage":{{{usage}}}}}"#))
}

pub fn refusal(status: StatusCode, message: &str) -> Response<Full<Bytes>> {
    json(status, format!(r#"{{"error":{{"message":"{message}","type":"scripted"}}}}"#))
}

fn json(status: StatusCode, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, JSON);
    response
}
