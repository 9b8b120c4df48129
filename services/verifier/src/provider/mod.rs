//! One call to an LLM provider, and what came of it.

mod anthropic;
mod complaint;
mod config;
mod connections;
mod judge;
mod openai;
mod protocol;
mod window;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use complaint::{Class, Complaint};
pub use config::{NOT_CONFIGURED, ProviderConfig};
pub use connections::{Connections, Key};
use goalpost_evidence::Request;
use goalpost_http::{Outgoing, Pool};
use goalpost_schemas::internal::{Brief, Outcome, TurnEvidence};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{MAX_NAME_BYTES, ToolCall, Usage, VerifierApi, VerifierSettings};
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
pub use judge::Judgement;
use parking_lot::RwLock;
use protocol::{Completion, Protocol, Stop, Template};
use tracing::field::Empty;
use tracing::{Instrument, Span};
use url::{Position, Url};
use window::Sent;
pub use window::{DEFAULT_WINDOW, MAX_SHRINKS, MIN_WINDOW, typical_tokens};

use crate::metrics;

const MAX_QUOTED_BYTES: usize = 400;
const REACH_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a wild count from a provider out of the books.
const MAX_TOKENS_PER_CALL: u64 = 100_000_000;

/// A model behind an API.
pub struct Provider {
    settings: VerifierSettings,
    api: VerifierApi,
    protocol: &'static dyn Protocol,
    endpoint: Url,
    /// The endpoint's path and query.
    target: Uri,
    headers: HeaderMap,
    key: Option<Key>,
    pool: Arc<Pool>,
    timeout: Duration,
    template: RwLock<Arc<Template>>,
}

/// A request that is ready to send. It holds no evidence but what the model will see.
pub struct Question {
    request: Request,
    body: Bytes,
    template: Arc<Template>,
    sent: Sent,
}

/// What one call came to.
#[derive(Debug)]
pub struct Attempt {
    pub usage: Option<Usage>,
    pub result: Result<Outcome, Setback>,
}

/// Why a call is worth making again. Its text holds none of the provider's words, so it may be logged.
#[derive(Debug, PartialEq)]
pub enum Setback {
    Transient {
        why: String,
        retry_after: Option<Duration>,
        rate_limited: bool,
    },
    TooLong {
        why: String,
        window: u64,
    },
    /// The server wants the request in another form, which the next [`Provider::question`] will have.
    Amended,
}

impl Provider {
    pub fn new(settings: &VerifierSettings, key: Option<Key>, connections: &Connections) -> anyhow::Result<Self> {
        let mut endpoint = base_url(&settings.url)?;
        let usual_api =
            if endpoint.host_str() == Some("api.anthropic.com") { VerifierApi::Anthropic } else { VerifierApi::OpenAi };
        let api = settings.api.unwrap_or(usual_api);
        let protocol: &dyn Protocol = match api {
            VerifierApi::OpenAi => &openai::OpenAi,
            VerifierApi::Anthropic => &anthropic::Anthropic,
        };
        endpoint.set_path(&join_path(endpoint.path(), protocol.path()));
        let mut prices = [settings.input_usd_per_mtok, settings.output_usd_per_mtok].into_iter().flatten();
        ensure!(prices.all(|price| (0.0..=1e6).contains(&price)), "a price must be between 0 and 1,000,000");
        let key = key.filter(|key| !key.expose().is_empty());
        // With room for those that the client adds to each copy.
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("goalpost/", env!("CARGO_PKG_VERSION"))));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in protocol.headers(key.as_ref().map(Key::expose)) {
            let mut value =
                HeaderValue::try_from(value).context("the key holds a line break or a control character")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let template = RwLock::new(Arc::new(Template::new(protocol, &settings.model, Default::default())));
        let target = endpoint[Position::BeforePath..Position::AfterQuery].parse();
        let target = target.context("the verifier's URL has a character that must be percent-encoded")?;
        let (pool, timeout) = (connections.pool(&endpoint)?, connections.timeout);
        Ok(Self { settings: settings.clone(), api, protocol, endpoint, target, headers, key, pool, timeout, template })
    }

    /// The model and where evidence goes, for people. It holds no secret.
    pub fn describe(&self) -> String {
        format!(
            "{} at {}",
            one_line(&self.settings.model, MAX_NAME_BYTES),
            self.endpoint.origin().ascii_serialization()
        )
    }

    pub fn window(&self) -> u64 {
        self.settings.window.unwrap_or(DEFAULT_WINDOW).max(MIN_WINDOW)
    }

    /// Whether a server answers at all. It sends no key and costs no tokens.
    pub async fn reach(&self) -> anyhow::Result<()> {
        let mut request = Outgoing::default();
        *request.uri_mut() = self.target.clone();
        let answer = connections::send(&self.pool, request, REACH_TIMEOUT).await;
        answer.map(drop).map_err(|what| anyhow!(self.blame(&what)))
    }

    /// Whether `other` would send this provider's key to another server.
    pub(crate) fn would_leak_to(&self, other: &Self) -> bool {
        self.key.is_some() && self.key == other.key && self.endpoint.origin() != other.endpoint.origin()
    }

    pub(crate) fn question(
        &self,
        brief: &Brief,
        turn: &TurnEvidence,
        calls: &[(u64, ToolCall)],
        window: u64,
    ) -> Question {
        let mut request = goalpost_evidence::request(brief, turn, calls, window::prompt_bytes(window));
        let prompt = std::mem::take(&mut request.user);
        let template = self.template.read().clone();
        let body = template.body(&prompt, window::answer_tokens(window)).into();
        Question { sent: Sent::new(window, [request.system, &prompt]), request, body, template }
    }

    /// Makes one call, and never a second.
    pub(crate) async fn ask(&self, mut question: Question, parent: &Span) -> Attempt {
        let span = goalpost_telemetry::child_span!(
            parent,
            "chat",
            otel.name = format!("chat {}", self.settings.model),
            otel.kind = "client",
            otel.status_code = Empty,
            server.address = self.endpoint.host_str(),
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = self.api.as_str(),
            gen_ai.request.model = self.settings.model,
            gen_ai.output.r#type = "json",
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            error.r#type = Empty,
        );
        let began = Instant::now();
        let attempt = match self.exchange(std::mem::take(&mut question.body)).instrument(span.clone()).await {
            Ok(Ok(completion)) => self.completed(&question, completion, &span),
            Ok(Err(complaint)) => Attempt { usage: None, result: self.complained(&question, &complaint) },
            Err(what) => {
                let setback = Setback::Transient { why: self.blame(&what), retry_after: None, rate_limited: false };
                Attempt { usage: None, result: Err(setback) }
            }
        };
        let result = metrics::count_call(&attempt, began.elapsed());
        if !matches!(attempt.result, Ok(Outcome::Decoded { .. })) {
            span.record("otel.status_code", "error").record("error.type", result);
        }
        attempt
    }

    async fn exchange(&self, body: Bytes) -> Result<Result<Completion, Box<Complaint>>, String> {
        let mut request = Outgoing::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.target.clone();
        *request.headers_mut() = self.headers.clone();
        let (response, body) = connections::send(&self.pool, request, self.timeout).await?.into_parts();
        if response.status.is_success() {
            let Some(body) = &body else {
                return Ok(Ok(Completion::oversized()));
            };
            if let Some(completion) = self.protocol.read(body) {
                return Ok(Ok(completion));
            }
        }
        let complaint =
            Complaint::new(response.status, &response.headers, &body.unwrap_or_default(), SystemTime::now());
        Ok(Err(Box::new(complaint)))
    }

    fn completed(&self, question: &Question, completion: Completion, span: &Span) -> Attempt {
        let [input, output, cached] = [completion.input_tokens, completion.output_tokens, completion.cached_tokens]
            .map(|tokens| tokens.min(MAX_TOKENS_PER_CALL));
        span.record("gen_ai.response.finish_reasons", completion.stop.as_str())
            .record("gen_ai.usage.input_tokens", input as i64)
            .record("gen_ai.usage.output_tokens", output as i64)
            .record("gen_ai.usage.cache_read.input_tokens", cached as i64);
        let undecoded = |why: &str| Ok(Outcome::Undecoded { why: format!("the verifier's answer {why}") });
        let no_room = || Err(self.too_long(question, "had no room left for its answer", None));
        let result = match completion.stop {
            _ if question.sent.was_truncated(input) => {
                Err(self.too_long(question, &format!("read only {input} tokens of the request"), Some(input)))
            }
            Stop::Finished => Ok(question.request.decode(&completion.text)),
            Stop::WindowFull => no_room(),
            Stop::CutOff if question.sent.crowded_out(input, output) => no_room(),
            Stop::CutOff => undecoded("was cut off"),
            Stop::Refused => undecoded("was a refusal"),
            Stop::Other(reason) => undecoded(&format!("did not finish (stop reason: {})", self.quote(&reason))),
        };
        Attempt { usage: (input + output > 0).then(|| self.usage(input, output)), result }
    }

    fn complained(&self, question: &Question, complaint: &Complaint) -> Result<Outcome, Setback> {
        let status = complaint.status;
        let advice = match complaint.class() {
            Class::TooLong => return Err(self.too_long(question, "found the request too long", complaint.window)),
            class @ (Class::Transient | Class::RateLimited) => {
                let what =
                    if status.is_success() { "sent no completion".to_owned() } else { format!("answered {status}") };
                let (retry_after, rate_limited) = (complaint.retry_after, class == Class::RateLimited);
                return Err(Setback::Transient { why: self.blame(&what), retry_after, rate_limited });
            }
            Class::Refused if self.amend(question, complaint) => return Err(Setback::Amended),
            Class::OutOfMoney => format!("its account is out of credit: {}", self.quote(&complaint.message)),
            // These messages tend to quote a part of the key.
            Class::Refused if status == StatusCode::UNAUTHORIZED && self.key.is_none() => "it needs an API key".into(),
            Class::Refused if status == StatusCode::UNAUTHORIZED => "check its API key".into(),
            Class::Refused if status.is_redirection() => "redirects are not followed, so set its final URL".into(),
            Class::Refused if status == StatusCode::NOT_FOUND => {
                format!("check its model, and its URL, which usually ends in /v1: {}", self.quote(&complaint.message))
            }
            Class::Refused => self.quote(&complaint.message),
        };
        Ok(Outcome::Failed { why: self.blame(&format!("answered {status}; {advice}")) })
    }

    /// Remembers the form of request that a server asks for. Each part changes once, so this comes to an end.
    fn amend(&self, question: &Question, complaint: &Complaint) -> bool {
        let sent = question.template.variant;
        if !matches!(complaint.status.as_u16(), 400 | 422) || self.protocol.amend(sent, &complaint.words) == sent {
            return false;
        }
        let mut template = self.template.write();
        let variant = self.protocol.amend(template.variant, &complaint.words);
        *template = Arc::new(Template::new(self.protocol, &self.settings.model, variant));
        true
    }

    fn too_long(&self, question: &Question, what: &str, named: Option<u64>) -> Setback {
        let why = self.blame(&format!("{what}; its window is smaller than the one set"));
        Setback::TooLong { why, window: question.sent.smaller_window(named) }
    }

    fn usage(&self, input: u64, output: u64) -> Usage {
        let parts = [(input, self.settings.input_usd_per_mtok), (output, self.settings.output_usd_per_mtok)];
        let costs = parts.into_iter().filter_map(|(tokens, price)| Some(tokens as f64 * price? / 1e6));
        let model = Some(one_line(&self.settings.model, MAX_NAME_BYTES));
        Usage { input, output, cost_usd: costs.reduce(|sum, cost| sum + cost), model }
    }

    fn blame(&self, what: &str) -> String {
        format!("the verifier ({}) {what}", self.describe())
    }

    fn quote(&self, words: &str) -> String {
        let hidden = self.key.as_ref().map(|key| words.replace(key.expose(), "[key]"));
        one_line(hidden.as_deref().unwrap_or(words), MAX_QUOTED_BYTES)
    }
}

fn base_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("the verifier's URL must look like https://api.openai.com/v1")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "the verifier's URL must hold no user or password");
    Ok(url)
}

/// People give the base with or without `/v1`, or the whole endpoint, so an overlap is not repeated.
fn join_path(base: &str, path: &str) -> String {
    let base = base.trim_end_matches('/');
    let mut cuts = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    let overlap = cuts.rfind(|at| base.ends_with(&path[..*at])).unwrap_or(0);
    format!("{base}{}", &path[overlap..])
}
