//! A seeded simulation around the real state machine. Inputs come late, twice or never, people act at any moment, and
//! clocks fire. `SIMULATOR_SEEDS=a..b` chooses other seeds.

use std::collections::{HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use goalpost_core::{Fact, Input, Session};
use goalpost_schemas::internal::{Citation, Finding, Job, Outcome, TurnDigest};
use goalpost_schemas::{Command, CommandKind, Event, Hash, Phase, ReasonCode, WaitingOn};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::script::{Script, answer, diff};

const FAULTY_STEPS: usize = 300;
const QUIET_STEPS: usize = 5000;

type Sent = (Event, Option<TurnDigest>);

struct World {
    random: StdRng,
    faulty: bool,
    script: Script,
    /// The driver's memory of event ids.
    seen: HashSet<String>,
    /// The host sends the first until it has an answer.
    outbox: VecDeque<Sent>,
    /// Copies of applied events that the network may yet deliver.
    stragglers: Vec<Sent>,
    events_made: usize,
    /// The host's last, perhaps stale, look at its commands.
    offer: Option<Command>,
    working: bool,
    inbox: Vec<String>,
    holds: Vec<String>,
    jobs: Vec<Job>,
    /// Every round and run that was started and not given back for a retry.
    started: Vec<String>,
    completions: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            faulty: true,
            script: Script::new(),
            seen: HashSet::new(),
            outbox: VecDeque::new(),
            stragglers: Vec::new(),
            events_made: 0,
            offer: None,
            working: false,
            inbox: Vec::new(),
            holds: Vec::new(),
            jobs: Vec::new(),
            started: Vec::new(),
            completions: 0,
        }
    }

    fn fault(&mut self, chance: f64) -> bool {
        self.faulty && self.random.random_bool(chance)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.random).unwrap().clone()
    }

    fn step(&mut self) {
        let (before, logged) = (self.script.session.clone(), self.script.log.len());
        let mut approved = None;
        match self.random.random_range(0..20) {
            0..=6 => self.send(),
            7..=12 => self.host(),
            13..=15 => approved = self.verifier(),
            16..=17 => self.time(),
            _ if self.faulty => self.person(),
            _ => {}
        }
        let job = self.script.session.job().filter(|job| before.job_id().as_ref() != Some(&job.id));
        self.jobs.extend(job);
        self.check_safety(&before, logged, approved);
    }

    fn report(&mut self, kind: &str, mut fields: Value, digest: Option<TurnDigest>) {
        self.events_made += 1;
        (fields["id"], fields["type"]) = (self.events_made.to_string().into(), format!("session.{kind}").into());
        self.outbox.push_back((serde_json::from_value(fields).unwrap(), digest));
    }

    fn send(&mut self) {
        let is_straggler = !self.stragglers.is_empty() && self.fault(0.1);
        let next = if is_straggler { self.stragglers.choose(&mut self.random) } else { self.outbox.front() };
        let Some((event, digest)) = next.cloned() else { return };
        if self.fault(0.1) {
            return;
        }
        let fresh = [(&event, digest.as_ref())];
        let accepted =
            self.script.input(Input::Events(if self.seen.contains(&event.id) { &[] } else { &fresh })).is_ok();
        if accepted && self.seen.insert(event.id.clone()) {
            self.stragglers.push((event, digest));
        }
        if !is_straggler && !self.fault(0.1) {
            self.outbox.pop_front();
            self.working &= accepted;
        }
    }

    fn host(&mut self) {
        if !self.outbox.is_empty() {
            return;
        }
        if self.fault(0.03) {
            (self.working, self.inbox, self.holds) = (false, Vec::new(), Vec::new());
            self.report("host.restarted", json!({}), None);
        } else if self.fault(0.08) {
            let (hold, expires_in_s) = (self.events_made.to_string(), self.pick(&[None, Some(20)]));
            self.holds.push(hold.clone());
            self.report("hold.started", json!({"hold": hold, "expires_in_s": expires_in_s}), None);
        } else if let Some(hold) = self.holds.pop() {
            self.report("hold.ended", json!({"hold": hold}), None);
        } else if self.working {
            self.agent();
        } else if let Some(item) = self.inbox.pop() {
            self.working = true;
            self.report("execution.started", json!({"item": item}), None);
        } else if let Some(offer) = self.offer.take() {
            self.working = true;
            self.report("execution.started", json!({"command": offer.seq}), None);
        } else {
            self.offer = self.script.offer();
        }
    }

    fn agent(&mut self) {
        let usage = json!({"input": self.random.random_range(0..300)});
        if self.fault(0.4) {
            let changes_files = self.fault(0.5);
            self.report("tool.finished", json!({"call": "c", "tool": "bash", "changes_files": changes_files}), None);
            return self.report("heartbeat", json!({"usage": usage}), None);
        }
        self.working = false;
        if self.fault(0.03) {
            // The end of this turn is lost for good.
        } else if self.script.is_interrupting() || self.fault(0.05) {
            let reason = if self.script.is_interrupting() { "goal" } else { self.pick(&["user", "shutdown"]) };
            self.report("execution.interrupted", json!({"reason": reason}), None);
        } else if self.fault(0.15) {
            let retry_after_s = self.pick(&[None, Some(0), Some(30), Some(30)]);
            self.report(
                "execution.failed",
                json!({"error": "e", "retry_after_s": retry_after_s, "usage": usage}),
                None,
            );
        } else {
            let mut digest = diff(self.pick(&["a", "b", "c"]));
            let (rule, path, text) = ("r".into(), "p".into(), "t".into());
            digest.findings.extend(self.fault(0.2).then(|| Finding {
                hash: Hash::default(),
                rule,
                path,
                text,
                diff_line: 1,
            }));
            let failure = self.fault(0.2).then_some("verify failed");
            self.report("execution.succeeded", json!({"usage": usage, "run": {"failure": failure}}), Some(digest));
        }
    }

    /// Returns the job if every item of it was answered as met.
    fn verifier(&mut self) -> Option<Job> {
        let job =
            if self.fault(0.3) { self.jobs.choose(&mut self.random).cloned() } else { self.script.session.job() }?;
        let chance = self.pick(&[0.0, 0.5, 0.9]);
        let items =
            job.brief.items.iter().map(|item| answer(&item.id, self.random.random_bool(chance), Citation::Diff));
        let items: Vec<_> = items.collect();
        let approves = items.iter().all(|item| item.met);
        let outcome = match self.random.random_range(0..12) {
            0 => Outcome::Undecoded { why: "garbage".into() },
            1 if self.faulty => Outcome::Failed { why: "refused".into() },
            _ => Outcome::Decoded { items, blocked: None },
        };
        let approves = approves && matches!(outcome, Outcome::Decoded { .. });
        self.script.deliver(job.id.clone(), outcome);
        approves.then_some(job)
    }

    fn time(&mut self) {
        let seconds = self.pick(&[0, 1, 1, 5, 40]);
        if self.fault(0.1) {
            self.script.now += seconds * 1000;
            self.script.input(Input::Downtime(seconds * 1000)).unwrap();
        } else if self.fault(0.2) {
            // The wake-up is late, so the next input comes first.
            self.script.now += seconds * 1000;
        } else {
            self.script.wait(seconds);
        }
    }

    fn person(&mut self) {
        let limits = json!({
            "max_rounds": self.pick(&[1, 3, 8]), "max_silence_s": 100, "round_timeout_s": self.pick(&[10, 1000]),
            "max_tokens": self.pick(&[None, Some(1500)]), "max_runtime_s": self.pick(&[None, Some(200)]),
        });
        let (name, text) = (self.pick(&["one", "two"]), self.pick(&["this", "that"]));
        let (kind, interval_s) = (self.pick(&["prompt", "shell"]), self.pick(&[0, 30]));
        let loop_limits = json!({"max_runs": 4, "timeout_s": 20, "max_runtime_s": 900});
        let has_ended = self.script.session.goal().is_none_or(|goal| goal.phase == Phase::Completed);
        let script = &mut self.script;
        // A refusal is as good an answer as any.
        _ = match self.random.random_range(if has_ended { 0..24 } else { 7..24 }) {
            0..=7 => script.act("set", json!({"objective": text, "limits": limits})),
            8 => script.act("edit", json!({"acceptance": [text], "limits": limits})),
            9 => script.act("pause", json!({"interrupt": text == "this"})),
            10..=14 => script.act("resume", json!({"limits": limits})),
            15 if text == "this" => script.act("clear", json!({})),
            15 => script.act("block", json!({"reason": text})),
            16 => script.act("accept", json!({"finding": "f1"})),
            17 => script.tool("goal_todo", json!({"todos": [{"content": text}]})),
            18 | 19 => script.on_loop(
                "set",
                json!({"name": name, "kind": kind, "interval_s": interval_s, "text": text, "limits": loop_limits}),
            ),
            20 => script.on_loop(if text == "this" { "pause" } else { "now" }, json!({"name": name})),
            21 => script.on_loop("resume", json!({"name": name, "limits": {}})),
            _ => {
                self.inbox.push(self.events_made.to_string());
                return self.report("inbox.enqueued", json!({"item": self.events_made.to_string()}), None);
            }
        };
    }

    fn check_safety(&mut self, before: &Session, logged: usize, approved: Option<Job>) {
        let mut session = before.clone();
        for (entry, at) in &self.script.log[logged..] {
            let goal = session.goal();
            match &entry.fact {
                Fact::Completed { reason } if reason.code == ReasonCode::Verified => {
                    assert_eq!(approved.as_ref().map(|job| &job.id), before.job_id().as_ref(), "no current verdict");
                    assert!(approved.is_some());
                    self.completions += 1;
                }
                Fact::Offered { round, .. } => {
                    let goal = goal.unwrap();
                    assert!(goal.armed && *round <= goal.limits.max_rounds && *round <= goal.rounds + 1);
                    assert!(goal.limits.max_tokens.is_none_or(|max| goal.usage.tokens() < max));
                }
                Fact::Started { command: Some(_), round, loop_name, .. } => {
                    let run = session.loops().into_iter().find(|run| Some(&run.name) == loop_name.as_ref());
                    assert!(run.as_ref().is_none_or(|run| run.phase == Phase::Active && run.runs < 4));
                    assert!(round.is_some() != run.is_some());
                    let what = round.map(|round| format!("{} round {round}", goal.unwrap().id));
                    assert!(what.as_ref().is_none_or(|what| !self.started.contains(what)), "{what:?} ran twice");
                    self.started.extend(what);
                }
                Fact::RetryScheduled { same_round: true, .. } => _ = self.started.pop(),
                _ => {}
            }
            session.apply(entry, *at);
        }
        let is_turn = |fact: &Fact| match fact {
            Fact::Started { .. } => Some(true),
            Fact::Succeeded { .. } | Fact::Failed { .. } | Fact::Interrupted { .. } => Some(false),
            Fact::HostRestarted | Fact::Resumed { forgets_host: true, .. } => Some(false),
            _ => None,
        };
        let is_running = self.script.log.iter().rev().find_map(|(entry, _)| is_turn(&entry.fact)) == Some(true);
        assert!(!(is_running && self.script.offer().is_some()), "an offer on top of a turn");
        if let Some(goal) = self.script.session.goal() {
            assert_eq!(goal.waiting_on.is_some(), goal.phase == Phase::Active, "idle without saying why");
            assert_eq!(goal.reason.is_none(), goal.armed);
        }
    }

    /// Nothing is left but what only a person can move on.
    fn is_settled(&self) -> bool {
        let is_stuck = |waiting_on| matches!(waiting_on, None | Some(WaitingOn::Human));
        let offer = self.script.offer().map(|offer| offer.kind);
        self.script.session.goal().is_none_or(|goal| !goal.armed)
            && self.script.session.loops().iter().all(|run| is_stuck(run.waiting_on))
            && !matches!(offer, Some(CommandKind::Run(_) | CommandKind::Round { .. }))
    }
}

fn simulate(seed: u64) -> usize {
    let mut world = World::new(seed);
    (0..FAULTY_STEPS).for_each(|_| world.step());
    world.faulty = false;
    let settles = (0..QUIET_STEPS).any(|_| {
        world.step();
        world.is_settled()
    });
    let session = &world.script.session;
    assert!(settles, "no progress: {:?} {:?}", session.goal(), session.loops());
    assert_eq!(&world.script.replayed(), session, "replay differs");
    let terms = session.terms().cloned().unwrap_or_default();
    assert_eq!(terms, serde_json::from_str(&serde_json::to_string(&terms).unwrap()).unwrap());
    world.completions
}

#[test]
fn safety_and_progress_hold_through_faults() {
    let seeds = std::env::var("SIMULATOR_SEEDS").unwrap_or("0..400".into());
    let (from, to) = seeds.split_once("..").expect("SIMULATOR_SEEDS looks like 0..400");
    let (from, to): (u64, u64) = (from.parse().unwrap(), to.parse().unwrap());
    let completions = (from..to).map(|seed| {
        let outcome = catch_unwind(AssertUnwindSafe(|| simulate(seed)));
        outcome.unwrap_or_else(|_| panic!("repeat it with SIMULATOR_SEEDS={seed}..{}", seed + 1))
    });
    assert!(completions.sum::<usize>() as u64 >= (to - from) / 4, "too few goals complete for the run to mean much");
}
