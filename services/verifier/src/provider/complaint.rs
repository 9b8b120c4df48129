//! Sorts a provider's errors by what can be done about them.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// How providers say that a request does not fit: the model's window, its cap on answers, or a whole minute's quota.
const TOO_LONG: &[&str] = &[
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum model length",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "reduce the length",
    "request too large",
    "max_tokens is too large",
    "maximum allowed number of output tokens",
];

const OUT_OF_MONEY: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance",
    "insufficient balance",
    "spend_limit",
    "spend limit",
    "api usage limits",
];

/// A response that is no completion.
pub(super) struct Complaint {
    pub status: StatusCode,
    /// The provider's words. They may quote the request, key and evidence included.
    pub message: String,
    /// The message with the error's type and code, in lower case.
    pub words: String,
    /// The server's real window, if it names it.
    pub window: Option<u64>,
    pub retry_after: Option<Duration>,
    should_retry: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Transient,
    RateLimited,
    TooLong,
    OutOfMoney,
    Refused,
}

impl Complaint {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &[u8], now: SystemTime) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let message = error["message"].as_str().or(error.as_str()).or(error["detail"].as_str());
        let message = message.map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned);
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        // Routers put the status of a failure upstream into the body of a 200.
        let inner = error["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        Self {
            status: inner.filter(|_| status.is_success()).unwrap_or(status),
            words: format!("{message} {} {} {}", error["type"], error["code"], error["details"]).to_lowercase(),
            message,
            window: error["n_ctx"].as_u64(),
            retry_after: header("retry-after-ms")
                .and_then(|millis| seconds(millis, 0.001))
                .or_else(|| header("retry-after").and_then(|value| retry_after(value, now))),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
        }
    }

    pub fn class(&self) -> Class {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.words.contains(phrase));
        match self.status.as_u16() {
            402 => Class::OutOfMoney,
            400..500 if says(OUT_OF_MONEY) => Class::OutOfMoney,
            413 => Class::TooLong,
            200 | 400 | 422 | 429 | 500 if says(TOO_LONG) => Class::TooLong,
            _ if self.should_retry == Some(false) => Class::Refused,
            429 => Class::RateLimited,
            200..300 | 408 | 409 | 500.. => Class::Transient,
            _ if self.should_retry == Some(true) => Class::Transient,
            _ => Class::Refused,
        }
    }
}

fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    seconds(value, 1.0).or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn complaint(status: u16, headers: &[(&'static str, &str)], body: &Value) -> Complaint {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 10:00:00 GMT").unwrap();
        Complaint::new(StatusCode::from_u16(status).unwrap(), &headers, body.to_string().as_bytes(), now)
    }

    #[test]
    fn errors_are_sorted_by_what_can_be_done() {
        let error = |kind: &str, message: &str| json!({"error": {"type": kind, "message": message}});
        let cases = [
            (408, json!(null), Class::Transient),
            (409, json!(null), Class::Transient),
            (502, json!("<html>Bad Gateway</html>"), Class::Transient),
            (529, error("overloaded_error", "Overloaded"), Class::Transient),
            (200, json!({"choices": []}), Class::Transient),
            (429, error("requests", "Rate limit reached. Add a payment method under billing."), Class::RateLimited),
            (429, json!([{"error": {"code": 429, "message": "You exceeded your current quota"}}]), Class::RateLimited),
            (200, json!({"error": {"code": 429, "message": "upstream"}}), Class::RateLimited),
            (429, error("insufficient_quota", "You exceeded your current quota"), Class::OutOfMoney),
            (402, json!(null), Class::OutOfMoney),
            (400, error("invalid_request_error", "Your credit balance is too low"), Class::OutOfMoney),
            (
                400,
                error("invalid_request_error", "You have reached your specified API usage limits"),
                Class::OutOfMoney,
            ),
            (400, json!({"error": {"code": "context_length_exceeded", "message": "no"}}), Class::TooLong),
            (400, error("invalid_request_error", "prompt is too long: 210000 tokens > 200000"), Class::TooLong),
            (400, json!({"error": {"code": 400, "type": "exceed_context_size_error"}}), Class::TooLong),
            (400, json!({"object": "error", "message": "This model's maximum context length is 4096"}), Class::TooLong),
            (429, error("tokens", "Request too large for m on tokens per min (TPM)"), Class::TooLong),
            (413, json!(null), Class::TooLong),
            (401, error("authentication_error", "invalid x-api-key"), Class::Refused),
            (404, json!({"error": "model 'm' not found"}), Class::Refused),
            (307, json!(null), Class::Refused),
        ];
        for (status, body, class) in cases {
            assert_eq!(complaint(status, &[], &body).class(), class, "{status} {body}");
        }
    }

    #[test]
    fn a_server_may_say_whether_to_retry() {
        assert_eq!(complaint(500, &[("x-should-retry", "false")], &Value::Null).class(), Class::Refused);
        assert_eq!(complaint(400, &[("x-should-retry", "true")], &Value::Null).class(), Class::Transient);
    }

    #[test]
    fn retry_after_is_read_in_every_form() {
        let wait = |headers: &[_]| complaint(429, headers, &Value::Null).retry_after.map(|wait| wait.as_millis());
        assert_eq!(wait(&[("retry-after", "2")]), Some(2000));
        assert_eq!(wait(&[("retry-after", "0.5")]), Some(500));
        assert_eq!(wait(&[("retry-after", "Sat, 02 Jan 2027 10:00:30 GMT")]), Some(30_000));
        assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "1250")]), Some(1250));
        for useless in ["-1", "NaN", "1e400", "soon", "Sat, 02 Jan 2027 09:00:00 GMT"] {
            assert_eq!(wait(&[("retry-after", useless)]), None, "{useless}");
        }
    }
}
