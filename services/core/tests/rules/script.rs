//! Plays a person, a host and a verifier against one session, and keeps its log.

use goalpost_core::{Entry, Input, Session, Terms, decide};
use goalpost_schemas::internal::{Citation, ItemAnswer, JobId, Outcome, TurnDigest, Verdict};
use goalpost_schemas::{
    Ceilings, Command, CommandKind, Event, Goal, Hash, Millis, Problem, ReasonCode, ToolUse, Usage,
};
use serde_json::{Value, from_value, json};

pub type Answer = Result<(), Problem>;

pub struct Script {
    pub session: Session,
    pub now: Millis,
    pub log: Vec<(Entry, Millis)>,
    pub ceilings: Ceilings,
}

pub fn diff(content: &str) -> TurnDigest {
    TurnDigest { diff: Some(Hash::of([content])), ..TurnDigest::default() }
}

pub fn answer(id: &str, met: bool, evidence: Citation) -> ItemAnswer {
    ItemAnswer { id: id.into(), met, reason: format!("about {id}"), evidence: vec![evidence] }
}

impl Script {
    pub fn new() -> Self {
        let session = Session::new("tenant".parse().unwrap(), "session".parse().unwrap());
        Self { session, now: 1_800_000_000_000, log: Vec::new(), ceilings: Ceilings::default() }
    }

    pub fn with_goal(mut settings: Value) -> Self {
        let mut script = Self::new();
        settings.as_object_mut().unwrap().entry("objective").or_insert("fix the parser".into());
        script.act("set", settings).unwrap();
        script
    }

    pub fn input(&mut self, input: Input) -> Answer {
        let decision = decide(&self.session, input, self.now)?;
        self.log.extend(decision.entries.into_iter().map(|entry| (entry, decision.session.updated_at())));
        self.session = decision.session;
        let terms = self.session.terms().map(|terms| Terms::clone(terms)).unwrap_or_default();
        assert_eq!(Session::from_stored(&self.session.to_stored()).unwrap().with_terms(terms), self.session);
        Ok(())
    }

    pub fn act(&mut self, verb: &str, body: Value) -> Answer {
        let (act, ceilings) = (from_value(json!({verb: body})).unwrap(), self.ceilings.clone());
        self.input(Input::Act { act: &act, ceilings: &ceilings, fresh_id: &format!("g{}", self.log.len()) })
    }

    pub fn on_loop(&mut self, verb: &str, body: Value) -> Answer {
        let (act, ceilings) = (from_value(json!({verb: body})).unwrap(), self.ceilings.clone());
        self.input(Input::Loop { act: &act, ceilings: &ceilings })
    }

    pub fn tool(&mut self, name: &str, input: Value) -> Answer {
        self.input(Input::Tool(&ToolUse::parse(name, input.to_string().as_bytes())?))
    }

    pub fn send(&mut self, kind: &str, mut fields: Value, digest: Option<&TurnDigest>) -> Answer {
        (fields["id"], fields["type"]) = (format!("e{}", self.log.len()).into(), format!("session.{kind}").into());
        self.input(Input::Events(&[(&from_value::<Event>(fields).unwrap(), digest)]))
    }

    pub fn emit(&mut self, kind: &str, fields: Value) {
        self.send(kind, fields, None).unwrap();
    }

    /// The round or run on offer.
    pub fn offer(&self) -> Option<Command> {
        let mut offers = self.session.commands(0);
        offers.retain(|command| matches!(command.kind, CommandKind::Round { .. } | CommandKind::Run(_)));
        assert!(offers.len() <= 1, "two offers at once: {offers:?}");
        offers.pop()
    }

    pub fn round(&self) -> Option<u64> {
        if let CommandKind::Round { round, .. } = self.offer()?.kind { Some(round) } else { None }
    }

    pub fn prompt(&self) -> String {
        let CommandKind::Round { prompt, .. } = self.offer().unwrap().kind else { panic!("no round") };
        prompt
    }

    pub fn is_interrupting(&self) -> bool {
        self.session.commands(0).iter().any(|command| matches!(command.kind, CommandKind::Interrupt { .. }))
    }

    pub fn claim(&mut self) {
        self.emit("execution.started", json!({"command": self.offer().expect("an offer").seq}));
    }

    pub fn finish(&mut self, digest: TurnDigest) {
        self.send("execution.succeeded", json!({}), Some(&digest)).unwrap();
    }

    pub fn work(&mut self, digest: TurnDigest) {
        self.claim();
        self.finish(digest);
    }

    /// Reports a tool call, and returns how to cite it.
    pub fn call(&mut self, changes_files: bool) -> Citation {
        let seq = self.session.log_seq() + 1;
        self.emit("tool.finished", json!({"call": "c", "tool": "bash", "changes_files": changes_files}));
        Citation::Call { id: "c".into(), seq }
    }

    pub fn deliver(&mut self, job: JobId, outcome: Outcome) {
        let usage = Some(Usage { input: 100, output: 10, ..Usage::default() });
        self.input(Input::Verdict(&Verdict { job, usage, outcome })).unwrap();
    }

    pub fn judge(&mut self, items: impl Into<Vec<ItemAnswer>>) {
        let job = self.session.job_id().expect("a verification");
        self.deliver(job, Outcome::Decoded { items: items.into(), blocked: None });
    }

    pub fn judge_objective(&mut self, met: bool) {
        self.judge([answer("objective", met, Citation::Diff)]);
    }

    /// Lets time pass, waking the session only when it asks to be.
    pub fn wait(&mut self, seconds: u64) {
        let until = self.now + seconds * 1000;
        while let Some(due) = self.session.wake_at().filter(|due| *due <= until) {
            self.now = self.now.max(due);
            self.input(Input::Wake).unwrap();
            assert!(self.session.wake_at().is_none_or(|next| next > self.now), "the clock would spin");
        }
        self.now = until;
    }

    pub fn goal(&self) -> Goal {
        self.session.goal().unwrap()
    }

    pub fn code(&self) -> Option<ReasonCode> {
        self.goal().reason.map(|reason| reason.code)
    }

    /// The session as replay would build it from stored entries.
    pub fn replayed(&self) -> Session {
        let mut session = Self::new().session;
        for (entry, at) in &self.log {
            session.apply(&serde_json::from_str(&serde_json::to_string(entry).unwrap()).unwrap(), *at);
        }
        session
    }
}
