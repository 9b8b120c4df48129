//! The sequences that a real opencode produces, as readings.

use serde_json::{Value, json};

use super::*;

const BUSY: &[&str] = &["main"];
const IDLE: &[&str] = &[];

struct Session {
    tracker: Tracker,
    now: Instant,
    asks: Vec<Ask>,
    subagent: Vec<Value>,
}

impl Session {
    fn new() -> Self {
        let tracker = Tracker::new("main", true, Place::default());
        Self { tracker, now: Instant::now(), asks: Vec::new(), subagent: Vec::new() }
    }

    fn in_round() -> Self {
        let mut session = Self::new();
        session.tracker.expect(Some("m1".into()));
        session
    }

    /// What a reading of these messages gives, in short words. Tokens are left out.
    fn read(&mut self, busy: &[&str], messages: &[Value]) -> Vec<String> {
        let mut signals = Vec::new();
        loop {
            let after = |(id, place): (String, Place)| {
                let all = if id == "main" { messages } else { &self.subagent };
                let all = all.iter().map(|message| serde_json::from_value::<Message>(message.clone()).unwrap());
                (id, all.filter(|message| message.place() > place).collect())
            };
            let messages = self.tracker.wanted().into_iter().map(after).collect();
            let busy = busy.iter().map(|id| id.to_string()).collect();
            if self.tracker.observe(Reading { busy, messages, asks: self.asks.clone() }, self.now, &mut signals) {
                return signals.iter().filter_map(words).collect();
            }
        }
    }

    fn settle(&mut self, messages: &[Value]) -> Vec<String> {
        self.now += SETTLING_TIME;
        self.read(IDLE, messages)
    }
}

fn words(signal: &Signal) -> Option<String> {
    Some(match signal {
        Signal::Spent(_) => return None,
        Signal::TurnStarted { item } => format!("started {}", item.as_deref().unwrap_or("-")),
        Signal::ToolFinished(call) => format!("call {} exit {:?}", call.call, call.exit_code),
        Signal::TurnEnded(Outcome::Failed { error, retry_after_s }) => {
            format!("failed {error} retry {retry_after_s:?}")
        }
        Signal::TurnEnded(outcome) => format!("{outcome:?}"),
        Signal::Event(EventKind::InboxEnqueued { item }) => format!("queued {item}"),
        Signal::Event(EventKind::InboxRemoved { item }) => format!("removed {item}"),
        Signal::Event(EventKind::HoldStarted { hold, .. }) => format!("hold {hold}"),
        Signal::Event(EventKind::HoldEnded { hold }) => format!("released {hold}"),
        other => format!("{other:?}"),
    })
}

fn user(at: u64, part: Value) -> Value {
    json!({"info": {"id": format!("m{at}"), "role": "user", "time": {"created": at}}, "parts": [part]})
}

fn round() -> Value {
    user(1, json!({"type": "text", "synthetic": true}))
}

fn person(at: u64) -> Value {
    user(at, json!({"type": "text"}))
}

fn answering(at: u64, parent: u64) -> Value {
    json!({"info": {"id": format!("m{at}"), "role": "assistant", "parentID": format!("m{parent}"), "time": {"created": at}}})
}

fn answered(at: u64, parent: u64, finish: &str) -> Value {
    let mut message = with(answering(at, parent), "finish", finish.into());
    message["info"]["time"]["completed"] = at.into();
    message
}

fn with(mut message: Value, field: &str, value: Value) -> Value {
    message["info"][field] = value;
    message
}

fn using(mut message: Value, tool: &str, metadata: Value) -> Value {
    let (id, at) = (format!("{tool}{}", message["info"]["time"]["created"]), &message["info"]["time"]["created"]);
    let state = json!({"status": "completed", "metadata": metadata, "time": {"start": at, "end": at}});
    message["parts"] = json!([{"id": id, "type": "tool", "tool": tool, "state": state}]);
    message
}

fn api_error(status: u16) -> Value {
    json!({"name": "APIError", "data": {"message": "no", "statusCode": status, "responseHeaders": {"retry-after": "7"}}})
}

const NOTHING: [&str; 0] = [];

#[test]
fn idle_does_not_end_a_round_that_has_not_begun_and_calls_are_told_once() {
    let mut session = Session::in_round();
    assert_eq!(session.read(IDLE, &[]), NOTHING);
    assert_eq!(session.read(IDLE, &[round()]), NOTHING);
    let running = [round(), using(answering(2, 1), "bash", json!({"exit": 1}))];
    assert_eq!(session.read(BUSY, &running), ["call bash2 exit Some(1)"]);
    let done = [round(), using(answered(2, 1, "tool-calls"), "bash", json!({"exit": 1})), answered(3, 1, "stop")];
    assert_eq!(session.read(BUSY, &done), NOTHING);
    assert_eq!(session.read(IDLE, &done), ["Succeeded"]);
    assert_eq!(session.settle(&done), NOTHING);
}

#[test]
fn an_error_is_waited_for_when_idle_comes_first() {
    for (status, expected) in [(401, "failed no (HTTP 401) retry None"), (429, "failed no (HTTP 429) retry Some(7.0)")]
    {
        let mut session = Session::in_round();
        assert_eq!(session.read(IDLE, &[round(), answering(2, 1)]), NOTHING);
        assert_eq!(session.read(IDLE, &[round(), with(answered(2, 1, ""), "error", api_error(status))]), [expected]);
    }
}

#[test]
fn a_failure_that_leaves_no_message_ends_the_round_but_an_overflow_that_is_compacted_does_not() {
    let failure = || serde_json::from_value(json!({"name": "Oops"})).unwrap();
    let mut session = Session::in_round();
    session.tracker.note_failure(failure());
    assert_eq!(session.read(IDLE, &[]), ["failed Oops retry None"]);

    let mut session = Session::in_round();
    session.tracker.note_failure(failure());
    let summary = with(answered(4, 3, "stop"), "agent", "compaction".into());
    let mut messages = vec![round(), answered(2, 1, ""), user(3, json!({"type": "compaction"})), summary];
    assert_eq!(session.read(BUSY, &messages), NOTHING);
    messages.extend([user(5, json!({"type": "text", "synthetic": true})), answered(6, 5, "stop")]);
    assert_eq!(session.read(IDLE, &messages), ["Succeeded"]);
}

#[test]
fn a_persons_message_starts_a_turn_or_joins_one() {
    let mut session = Session::new();
    assert_eq!(session.read(IDLE, &[person(1)]), ["queued m1"]);
    assert_eq!(session.read(BUSY, &[person(1), answering(2, 1), person(3)]), ["started m1", "queued m3"]);
    let done = [person(1), answered(2, 1, "stop"), person(3), answered(4, 3, "stop")];
    assert_eq!(session.read(IDLE, &done), ["removed m3", "Succeeded"]);
}

#[test]
fn a_message_behind_an_aborted_turn_leaves_the_inbox() {
    let mut session = Session::in_round();
    let aborted = [round(), with(answered(2, 1, ""), "error", json!({"name": "MessageAbortedError"})), person(3)];
    assert_eq!(session.read(IDLE, &aborted), ["queued m3", "Interrupted"]);
    assert_eq!(session.settle(&aborted), ["removed m3"]);
    assert!(!session.tracker.is_waiting());
}

#[test]
fn a_turn_that_died_with_its_server_is_a_restart() {
    let mut session = Session::in_round();
    let left = [round(), answering(2, 1)];
    assert_eq!(session.read(IDLE, &left), NOTHING);
    assert_eq!(session.settle(&left), ["Event(HostRestarted)"]);
    assert_eq!(session.settle(&left), NOTHING);
}

#[test]
fn a_permission_is_a_hold_and_refusing_it_hands_over_to_the_person() {
    let mut session = Session::in_round();
    let ask = |id: &str, session: &str| Ask { id: id.into(), session: session.into(), ..Ask::default() };
    session.asks = vec![ask("ours", "main"), ask("theirs", "other")];
    assert_eq!(session.read(BUSY, &[round(), answering(2, 1)]), ["hold ours"]);
    session.asks.clear();
    assert_eq!(session.read(IDLE, &[round(), answered(2, 1, "tool-calls")]), ["released ours", "Interrupted"]);
}

#[test]
fn compacting_by_hand_is_a_hold_and_no_turn() {
    let mut session = Session::new();
    let (request, summary) =
        (user(1, json!({"type": "compaction"})), |message| with(message, "agent", "compaction".into()));
    assert_eq!(session.read(BUSY, &[request.clone(), summary(answering(2, 1))]), ["hold compaction"]);
    let failed = with(summary(answered(2, 1, "error")), "error", api_error(400));
    assert_eq!(session.read(IDLE, &[request, failed]), ["Event(CompactionFailed)", "released compaction"]);
}

#[test]
fn a_background_task_holds_the_goal_and_only_its_new_calls_are_evidence() {
    let mut session = Session::in_round();
    let task = using(answered(5, 1, "tool-calls"), "task", json!({"sessionId": "sub", "background": true}));
    let messages = [round(), task, answered(7, 1, "stop")];
    session.subagent = [2, 6].map(|at| using(answered(at, 0, "tool-calls"), "read", json!({}))).into();
    assert_eq!(session.read(&["sub"], &messages), ["call read6 exit None", "hold sub", "Succeeded"]);
    assert_eq!(session.read(IDLE, &messages), ["released sub"]);
    assert!(!session.tracker.follows("sub"));
}
