//! goalpost's host protocol, through HTTP or NATS.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use goalpost_schemas::SessionKey;
use http::{HeaderValue, Method, Request, header};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::nats::{Mailbox, NatsLine};
use super::{Fault, FaultKind, Hosts, Resends, Told};
use crate::deployment::Target;
use crate::http::{JSON, Pool};
use crate::mark::Mark;
use crate::roster::{Roster, session_id};
use crate::scenario::{Scenario, Transport};
use crate::work::{EventId, Turn, Work, put};

const LONG_POLL_S: u32 = 60;
/// For setting goals, when hosts are on NATS.
const CONNECTIONS_BESIDE_NATS: usize = 512;
/// NATS may lose a command, so a host that has waited this much longer than usual asks again.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub struct Goalpost {
    pub roster: Arc<Roster>,
    pool: Pool,
    nats: Option<NatsLine>,
    work: Work,
    resends: Resends,
    idempotency_keys: bool,
    ask_again_after: Duration,
}

pub struct Session {
    number: u64,
    goal: String,
    round: u32,
    /// The `seq` of the last round offered.
    offer: u64,
    mailbox: Option<Mailbox>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

/// What a long poll, a receipt and a published message have in common. It borrows, and leaves prompts undecoded.
#[derive(Deserialize)]
struct Commands<'a> {
    #[serde(borrow)]
    commands: Vec<Command<'a>>,
}

#[derive(Deserialize)]
struct Command<'a> {
    seq: u64,
    #[serde(rename = "type")]
    kind: &'a str,
    goal: Option<&'a str>,
    round: Option<u32>,
    prompt: Option<&'a RawValue>,
    phase: Option<&'a str>,
    code: Option<&'a str>,
}

impl Goalpost {
    pub async fn connect(target: &Target, scenario: &Scenario, roster: Arc<Roster>) -> anyhow::Result<Self> {
        let (nats, connections) = match scenario.transport {
            Transport::Http => (None, scenario.max_sessions().max(CONNECTIONS_BESIDE_NATS)),
            Transport::Nats => {
                let config = target.nats.as_ref().context("hosts on NATS need GOALPOST_NATS_URL")?;
                (Some(NatsLine::connect(config, &roster).await?), CONNECTIONS_BESIDE_NATS)
            }
        };
        Ok(Self {
            roster,
            pool: Pool::new(&target.urls, connections + scenario.idle_polls + scenario.loops)?,
            nats,
            work: Work::new(scenario),
            resends: Resends::default(),
            idempotency_keys: scenario.idempotency_keys,
            ask_again_after: ASK_AGAIN_AFTER + 2 * scenario.llm.latency.0,
        })
    }

    pub(super) fn new_key(&self) -> Option<HeaderValue> {
        self.idempotency_keys.then(|| rand::random::<u64>().into())
    }

    /// Returns the goal's id.
    pub async fn set_goal(&self, session: u64) -> Result<String, Fault> {
        let answer = self.request(session, "goal", Some(self.work.goal.clone()), self.new_key()).await?;
        Ok(decode::<Identified>(&answer)?.id)
    }

    /// Waits for a command on a session that gets none.
    pub async fn poll_idle(&self, session: u64) -> Result<(), Fault> {
        let answer = self.request(session, &format!("commands?after=0&wait={LONG_POLL_S}"), None, None).await?;
        let is_empty = decode::<Commands>(&answer)?.commands.is_empty();
        is_empty.then_some(()).ok_or_else(|| FaultKind::Wrong.because("a session without a goal got a command"))
    }

    /// Sends a turn's events, and returns the answer to the last. With `wait`, HTTP holds that for what follows.
    pub async fn report(&self, session: &Session, turn: Turn, wait: bool) -> Result<Bytes, Fault> {
        let (count, step) = (self.work.shape.events(), self.work.shape.events_per_request());
        let mut answer = Bytes::new();
        for first in (0..count).step_by(step) {
            let write = |out: &mut Vec<u8>| {
                for index in first..first + step {
                    self.work.write_event(out, turn, index, session.offer);
                    out.push(b',');
                }
                out.pop();
            };
            answer = self.send(session, write, wait && first + step == count).await?;
        }
        Ok(answer)
    }

    async fn send(&self, session: &Session, events: impl Fn(&mut Vec<u8>), wait: bool) -> Result<Bytes, Fault> {
        let (mut body, after) = (Vec::with_capacity(256), session.offer);
        if let Some((nats, mailbox)) = self.nats.as_ref().zip(session.mailbox.as_ref()) {
            let (tenant, number) = (&self.roster.tenant_of(session.number).id, session.number);
            put(&mut body, format_args!(r#"{{"tenant":"{tenant}","session":"s{number}","after":{after},"events":["#));
            events(&mut body);
            body.extend_from_slice(b"]}");
            return nats.send(mailbox, body.into(), &self.resends).await;
        }
        body.push(b'[');
        events(&mut body);
        body.push(b']');
        let wait = if wait { LONG_POLL_S } else { 0 };
        self.request(session.number, &format!("events?after={after}&wait={wait}"), Some(body.into()), None).await
    }

    /// A POST if there is a body, and else a GET.
    pub(super) async fn request(
        &self,
        session: u64,
        route: &str,
        body: Option<Bytes>,
        key: Option<HeaderValue>,
    ) -> Result<Bytes, Fault> {
        let path = format!("{}/v1/sessions/s{session}/{route}", self.pool.prefix);
        let path = http::Uri::try_from(path).expect("a URL's path and plain words");
        self.resends
            .send(&self.pool, move || {
                let mut request = Request::new(body.clone().unwrap_or_default().into());
                *request.method_mut() = if body.is_some() { Method::POST } else { Method::GET };
                *request.uri_mut() = path.clone();
                let headers = request.headers_mut();
                headers.insert(header::AUTHORIZATION, self.roster.tenant_of(session).authorization.clone());
                headers.insert(header::CONTENT_TYPE, JSON);
                key.clone().map(|key| headers.insert("idempotency-key", key));
                request
            })
            .await
    }

    /// Reads commands, starting with `answer`, until one says what follows the turn that has this mark.
    async fn listen(&self, session: &mut Session, mut answer: Bytes, mark: Option<Mark>) -> Result<Told, Fault> {
        loop {
            if let Some(told) = session.read(&answer, mark)? {
                return Ok(told);
            }
            answer = match &mut session.mailbox {
                Some(mailbox) => match tokio::time::timeout(self.ask_again_after, mailbox.published.recv()).await {
                    Ok(Some(published)) => published,
                    _ => Box::pin(self.send(session, |_| {}, true)).await?,
                },
                None => {
                    let route = format!("commands?after={}&wait={LONG_POLL_S}", session.offer);
                    Box::pin(self.request(session.number, &route, None, None)).await?
                }
            };
        }
    }
}

impl Session {
    fn read(&mut self, answer: &[u8], mark: Option<Mark>) -> Result<Option<Told>, Fault> {
        let commands = decode::<Commands>(answer)?.commands;
        let is_news = |command: &&Command| command.seq > self.offer && command.goal == Some(&self.goal);
        let mut news = commands.iter().filter(is_news).filter(|command| matches!(command.kind, "round" | "notice"));
        let Some(command) = news.next() else { return Ok(None) };
        if let Some(second) = news.next() {
            return Err(FaultKind::Repeated.because(format!("a {} and a {} at once", command.kind, second.kind)));
        }
        let code = command.code.unwrap_or_default();
        let told = match (command.round, command.phase) {
            (Some(round), _) if round == self.round + 1 => {
                (self.round, self.offer) = (round, command.seq);
                let quoted = command.prompt.and_then(|prompt| Mark::find(prompt.get().as_bytes()));
                Told::NextRound { quotes_turn: quoted == mark }
            }
            (Some(round), _) => {
                let kind = if round <= self.round { FaultKind::Repeated } else { FaultKind::Lost };
                return Err(kind.because(format!("round {round} was offered after round {}", self.round)));
            }
            (_, Some("completed")) if code == "verified" => Told::Completed,
            (_, Some("blocked")) => Told::Blocked(code.to_owned()),
            (_, Some("active")) => return Err(FaultKind::Disarmed.because(code)),
            (_, phase) => return Err(FaultKind::Wrong.because(format!("a notice of phase {phase:?}, code {code}"))),
        };
        Ok(Some(told))
    }
}

impl Hosts for Goalpost {
    type Session = Session;

    async fn open(&self, number: u64, goal_number: u64) -> Result<Session, Fault> {
        let key = || SessionKey::of(&self.roster.tenant_of(number).id, &session_id(number));
        let goal = self.set_goal(number).await?;
        let mailbox = self.nats.as_ref().map(|nats| nats.mailbox(key()));
        let mut session = Session { number, goal, round: 0, offer: 0, mailbox };
        let (id, goal) = (EventId { goal: goal_number, round: 0, index: 0 }, &session.goal);
        let attached = |out: &mut Vec<u8>| {
            put(out, format_args!(r#"{{"id":"{id}","type":"session.attached","goal":"{goal}","baseline":"b"}}"#));
        };
        let answer = self.send(&session, attached, true).await?;
        match self.listen(&mut session, answer, None).await? {
            Told::NextRound { .. } => Ok(session),
            told => Err(FaultKind::Wrong.because(format!("{told:?} before round 1"))),
        }
    }

    async fn carry_out(&self, session: &mut Session, turn: Turn) -> Result<Told, Fault> {
        let answer = self.report(session, turn, true).await?;
        self.listen(session, answer, Some(turn.mark)).await
    }

    fn resends(&self) -> &Resends {
        &self.resends
    }
}

pub(super) fn decode<'a, T: Deserialize<'a>>(answer: &'a [u8]) -> Result<T, Fault> {
    serde_json::from_slice(answer).map_err(|error| FaultKind::Wrong.because(format!("the answer is garbled: {error}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::mark::Cue;

    const MARK: Mark = Mark { goal: 1, round: 2, cue: Cue::Unmet };

    /// Reads commands in a session that has just reported round 2.
    fn read(commands: &[Value]) -> Result<Option<Told>, FaultKind> {
        let mut session = Session { number: 1, goal: "g".into(), round: 2, offer: 20, mailbox: None };
        session.read(json!({"commands": commands}).to_string().as_bytes(), Some(MARK)).map_err(|fault| fault.kind)
    }

    fn round(seq: u64, round: u32, quoted: Mark) -> Value {
        json!({"seq": seq, "type": "round", "goal": "g", "round": round, "prompt": format!("Why:\n{quoted}")})
    }

    #[test]
    fn only_the_next_round_is_right() {
        let next = |quotes_turn| Ok(Some(Told::NextRound { quotes_turn }));
        assert_eq!(read(&[round(20, 2, MARK)]), Ok(None));
        assert_eq!(read(&[round(21, 3, MARK)]), next(true));
        assert_eq!(read(&[round(21, 3, Mark { goal: 9, ..MARK })]), next(false));
        assert_eq!(read(&[round(21, 2, MARK)]), Err(FaultKind::Repeated));
        assert_eq!(read(&[round(21, 4, MARK)]), Err(FaultKind::Lost));
        assert_eq!(read(&[round(21, 3, MARK), round(22, 4, MARK)]), Err(FaultKind::Repeated));
    }

    #[test]
    fn a_notice_says_how_the_goal_ended() {
        let notice =
            |phase, code| read(&[json!({"seq": 21, "type": "notice", "goal": "g", "phase": phase, "code": code})]);
        assert_eq!(notice("completed", "verified"), Ok(Some(Told::Completed)));
        assert_eq!(notice("completed", "user"), Err(FaultKind::Wrong));
        assert_eq!(notice("active", "verifier_failed"), Err(FaultKind::Disarmed));
    }
}
