//! The scripted LLM: an OpenAI-compatible server that answers as each diff's mark tells it to, and times each call.

mod answers;
mod provider;
mod script;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::answers::{completion, refusal, verdict};
pub use self::provider::ProviderSettings;
use self::provider::{Provider, Tokens};
use self::script::{Fate, Script};
use crate::mark::{Cue, Mark};
use crate::scenario::Scenario;

pub const SCRIPTED_MODEL: &str = "scripted";
const MAX_REQUEST_BYTES: usize = 32 << 20;
const ACCEPT_BACKLOG: u32 = 16_384;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const BYTES_PER_TOKEN: u64 = 4;
const ANSWER_TOKENS: u64 = 40;

/// What the LLM saw of one turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    pub count: u32,
    /// When the last call that got an answer came, and when it was answered.
    pub answered: Option<(Instant, Instant)>,
    pub garbled: bool,
}

/// Counts of calls since the run began. Those that only wind goals up are left out.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LlmTotals {
    pub calls: u64,
    pub answered: u64,
    pub over_quota: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub most_in_flight: u64,
    /// The neighbours' calls count only in these two. The second is as of now.
    pub neighbours_answered: u64,
    pub neighbours_in_flight: u64,
}

struct State {
    script: Script,
    expected: HashMap<Mark, Calls>,
    totals: LlmTotals,
    in_flight: u64,
}

pub struct Llm {
    state: Mutex<State>,
    provider: Option<Provider>,
    neighbours_latency: Duration,
    /// Only a caller that knows this path is answered, so that no stranger spends the provider's key.
    base_path: String,
    /// Fires when the next call could pass the cap on spending.
    pub spent: CancellationToken,
}

/// Serves until it is dropped.
pub struct LlmServer {
    pub llm: Arc<Llm>,
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl LlmServer {
    pub fn start(listen: SocketAddr, scenario: &Scenario, provider: Option<ProviderSettings>) -> anyhow::Result<Self> {
        let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(listen).with_context(|| format!("the scripted LLM cannot listen on {listen}"))?;
        let listener = socket.listen(ACCEPT_BACKLOG)?;
        let llm = Arc::new(Llm {
            state: Mutex::new(State {
                script: Script::new(&scenario.llm, scenario.seed, Instant::now()),
                expected: HashMap::new(),
                totals: LlmTotals::default(),
                in_flight: 0,
            }),
            provider: provider.map(Provider::new).transpose()?,
            neighbours_latency: scenario.neighbours.as_ref().map_or(Duration::ZERO, |others| others.llm_latency.0),
            base_path: format!("/{:032x}/v1", rand::random::<u128>()),
            spent: CancellationToken::new(),
        });
        let address = listener.local_addr()?;
        Ok(Self { address, _task: AbortOnDropHandle::new(tokio::spawn(serve(listener, llm.clone()))), llm })
    }

    /// The API's base, for a verifier that reaches this server at `origin`; by default where it listens.
    pub fn url(&self, origin: Option<&str>) -> String {
        let origin = origin.map_or_else(|| format!("http://{}", self.address), |url| url.trim_end_matches('/').into());
        origin + &self.llm.base_path
    }
}

async fn serve(listener: TcpListener, llm: Arc<Llm>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let llm = llm.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| llm.handle(request));
            http1::Builder::new()
                .auto_date_header(false)
                .writev(false)
                .serve_connection(TokioIo::new(stream), service)
                .await
        });
    }
}

/// Runs when a call ends, also when its caller hangs up.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Llm {
    /// Starts the script and the counts afresh.
    pub fn begin(&self, scenario: &Scenario) {
        let mut state = self.state.lock();
        state.script = Script::new(&scenario.llm, scenario.seed, Instant::now());
        state.totals = LlmTotals { neighbours_in_flight: state.totals.neighbours_in_flight, ..LlmTotals::default() };
    }

    pub fn expect(&self, mark: Mark) {
        self.state.lock().expected.insert(mark, Calls::default());
    }

    /// Ends what [`expect`](Self::expect) began.
    pub fn take(&self, mark: Mark) -> Calls {
        self.state.lock().expected.remove(&mark).unwrap_or_default()
    }

    pub fn totals(&self) -> LlmTotals {
        self.state.lock().totals
    }

    pub fn model(&self) -> &str {
        self.provider.as_ref().map_or(SCRIPTED_MODEL, |provider| &provider.settings.model)
    }

    /// Absent when the LLM is scripted.
    pub fn spent_usd(&self) -> Option<f64> {
        self.provider.as_ref().map(Provider::spent_usd)
    }

    async fn handle(&self, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        if request.uri().path().strip_prefix(&self.base_path) != Some("/chat/completions") {
            return Ok(refusal(StatusCode::NOT_FOUND, "no such route"));
        }
        let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await;
        let body = body.map_err(io::Error::other)?.to_bytes();
        let Some(mark) = Mark::find(&body) else {
            return Ok(refusal(StatusCode::BAD_REQUEST, "the request holds no diff of the load test"));
        };
        let tokens = Tokens { prompt_tokens: body.len() as u64 / BYTES_PER_TOKEN, completion_tokens: ANSWER_TOKENS };
        match (mark.cue, &self.provider) {
            (Cue::Closing, _) => Ok(verdict(mark, tokens)),
            (Cue::Neighbour, _) => {
                drop(body);
                self.hold_neighbour().await;
                Ok(verdict(mark, tokens))
            }
            (_, Some(provider)) => Box::pin(self.pass_on(provider, mark, body)).await,
            (_, None) => {
                drop(body);
                self.play(mark, tokens).await
            }
        }
    }

    async fn hold_neighbour(&self) {
        self.state.lock().totals.neighbours_in_flight += 1;
        let _in_flight = Finally(|| self.state.lock().totals.neighbours_in_flight -= 1);
        pause(self.neighbours_latency).await;
        self.state.lock().totals.neighbours_answered += 1;
    }

    async fn play(&self, mark: Mark, tokens: Tokens) -> io::Result<Response<Full<Bytes>>> {
        let (came, attempt, _in_flight) = self.note_call(mark);
        let size = tokens.prompt_tokens + tokens.completion_tokens;
        let fate = self.state.lock().script.fate(mark, attempt, size, came);
        let (latency, response) = match fate {
            Fate::Verdict(latency) => (latency, verdict(mark, tokens)),
            Fate::Garbage(latency) => (latency, completion(format_args!("Looks good to me!"), tokens)),
            Fate::OverQuota => {
                self.state.lock().totals.over_quota += 1;
                let mut response = refusal(StatusCode::TOO_MANY_REQUESTS, "scripted quota");
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                return Ok(response);
            }
            Fate::Error => return Ok(refusal(StatusCode::INTERNAL_SERVER_ERROR, "scripted error")),
            Fate::Outage => return Ok(refusal(StatusCode::SERVICE_UNAVAILABLE, "scripted outage")),
            Fate::Hang => return std::future::pending().await,
            Fate::Reset => return Err(io::ErrorKind::ConnectionReset.into()),
        };
        pause(latency).await;
        self.note_answer(mark, came, tokens, matches!(fate, Fate::Garbage(_)));
        Ok(response)
    }

    async fn pass_on(&self, provider: &Provider, mark: Mark, body: Bytes) -> io::Result<Response<Full<Bytes>>> {
        let Some(reserved) = provider.reserve(&body).filter(|_| !self.spent.is_cancelled()) else {
            self.spent.cancel();
            return Ok(verdict(Mark { cue: Cue::Closing, ..mark }, Tokens::default()));
        };
        let (came, _, _in_flight) = self.note_call(mark);
        let (response, tokens) = provider.call(body, reserved).await.map_err(io::Error::other)?;
        if response.status().is_success() {
            self.note_answer(mark, came, tokens, false);
        } else if response.status() == StatusCode::TOO_MANY_REQUESTS {
            self.state.lock().totals.over_quota += 1;
        }
        let mut response = response.map(Full::new);
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(response)
    }

    fn note_call(&self, mark: Mark) -> (Instant, u32, Finally<impl FnMut()>) {
        let mut state = self.state.lock();
        state.in_flight += 1;
        state.totals.calls += 1;
        state.totals.most_in_flight = state.totals.most_in_flight.max(state.in_flight);
        let attempt = state.expected.get_mut(&mark).map_or(1, |calls| {
            calls.count += 1;
            calls.count
        });
        (Instant::now(), attempt, Finally(|| self.state.lock().in_flight -= 1))
    }

    fn note_answer(&self, mark: Mark, came: Instant, tokens: Tokens, garbled: bool) {
        let mut state = self.state.lock();
        state.totals.answered += 1;
        state.totals.input_tokens += tokens.prompt_tokens;
        state.totals.output_tokens += tokens.completion_tokens;
        if let Some(calls) = state.expected.get_mut(&mark) {
            calls.answered = Some((came, Instant::now()));
            calls.garbled |= garbled;
        }
    }
}

/// Even a sleep of zero waits for the timer's next millisecond.
async fn pause(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}
