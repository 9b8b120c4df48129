//! The runtime against the real stack, with an agent whose every signal the test sends.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use goalpost_client::{Client, Session};
use goalpost_host::runtime::{Options, Runtime, Update, session_folder};
use goalpost_host::workspace::{CHECK_TIME_LIMIT, Workspace};
use goalpost_host::{Agent, Outcome, Prompt, Signal, signal_channel};
use goalpost_schemas::{
    EventKind, Goal, GoalSettings, Pause, Phase, ReasonCode, Resume, TenantSettings, ToolCall, Usage, WaitingOn,
};
use goalpost_testkit::{Stack, Tenant, eventually, scratch};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Puppet {
    prompts: Mutex<Vec<Prompt>>,
    updates: Mutex<Vec<Update>>,
    is_down: AtomicBool,
}

#[async_trait]
impl Agent for Puppet {
    async fn prompt(&self, prompt: &Prompt) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_down.load(Ordering::Relaxed), "the agent is restarting");
        self.prompts.lock().push(prompt.clone());
        Ok(())
    }

    async fn interrupt(&self) -> anyhow::Result<()> {
        Ok(())
    }

    async fn rejoin(&self, prompt: Option<&str>) -> anyhow::Result<bool> {
        Ok(self.prompts.lock().last().map(|last| last.id.as_str()) == prompt)
    }
}

struct Rig {
    tenant: Tenant,
    /// As the goal's owner, on a connection that is never cut.
    session: Session,
    agent: Arc<Puppet>,
    /// Whether the host's way to the stack is open.
    line_is_up: watch::Sender<bool>,
    line_url: String,
    project: PathBuf,
    folder: TempDir,
    _line: AbortOnDropHandle<()>,
}

/// Dropping it is a crash: the runtime gets no last word.
struct Host {
    signals: mpsc::Sender<Signal>,
    task: AbortOnDropHandle<anyhow::Result<()>>,
}

impl Rig {
    async fn new(settings: TenantSettings, check: &str) -> Self {
        let (stack, folder) = (Stack::shared().await, scratch());
        let tenant = stack.tenant(settings).await;
        let session = tenant.owner.session("puppet".parse().unwrap());
        let (objective, checks) = (Some("write the file".into()), Some(vec![check.into()]));
        let goal = GoalSettings { objective, checks, complete_when_checks_pass: Some(true), ..Default::default() };
        session.set_goal(&goal).await.unwrap();
        let project = folder.path().join("project");
        std::fs::create_dir(&project).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let line_url = format!("http://{}", listener.local_addr().unwrap());
        let line_is_up = watch::Sender::new(true);
        let line = tokio::spawn(relay(listener, stack.url().replace("http://", ""), line_is_up.subscribe()));
        let _line = AbortOnDropHandle::new(line);
        Self { tenant, session, agent: Arc::default(), line_is_up, line_url, project, folder, _line }
    }

    async fn host(&self) -> Host {
        self.host_with([]).await
    }

    /// With signals that wait for it when it starts.
    async fn host_with(&self, waiting: impl IntoIterator<Item = Signal>) -> Host {
        let (state_dir, agent) = (self.folder.path().join("state"), self.agent.clone());
        let options = Options {
            session: Client::new(&self.line_url, &self.tenant.host_token).unwrap().session(self.session.id().clone()),
            workspace: Workspace::open(&self.project, &state_dir).await.unwrap(),
            state_dir,
            check_time_limit: CHECK_TIME_LIMIT,
            agent_outlives_host: true,
            observer: Arc::new(move |update| agent.updates.lock().push(update)),
        };
        let (signals, signals_rx) = signal_channel();
        waiting.into_iter().for_each(|signal| signals.try_send(signal).unwrap());
        let runtime = Runtime::open(options, self.agent.clone(), signals_rx).await.unwrap();
        Host { signals, task: AbortOnDropHandle::new(tokio::spawn(runtime.run(CancellationToken::new()))) }
    }

    async fn cut_line(&self) {
        self.line_is_up.send_replace(false);
        self.told(|update| matches!(update, Update::Trouble(text) if text.contains("out of reach"))).await;
    }

    async fn prompted(&self, times: usize) {
        eventually("a prompt", async || (self.agent.prompts.lock().len() >= times).then_some(())).await;
    }

    async fn told(&self, is_it: impl Fn(&Update) -> bool) {
        eventually("an update", async || self.agent.updates.lock().iter().any(&is_it).then_some(())).await;
    }

    async fn stopped(&self) -> Goal {
        eventually("the goal to stop", async || self.session.goal().await.unwrap().filter(|goal| !goal.armed)).await
    }

    async fn entries(&self, kind: &str) -> Vec<Value> {
        let entries = self.session.log(0).await.unwrap().entries.into_iter();
        entries.filter(|entry| entry.kind == kind).map(|entry| Value::Object(entry.fields)).collect()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.project.join(name), text).unwrap();
    }
}

impl Host {
    async fn signal(&self, signals: impl IntoIterator<Item = Signal>) {
        for signal in signals {
            self.signals.send(signal).await.unwrap();
        }
    }

    async fn crash(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}

async fn relay(listener: TcpListener, stack: String, mut is_up: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Ok((mut host, _)) = listener.accept() => if *is_up.borrow() {
                let mut stack = TcpStream::connect(&stack).await.unwrap();
                connections.spawn(async move { tokio::io::copy_bidirectional(&mut host, &mut stack).await });
            },
            Ok(()) = is_up.changed() => connections.shutdown().await,
        }
    }
}

fn call(id: &str, output: &str) -> Signal {
    Signal::ToolFinished(ToolCall { call: id.into(), tool: "read".into(), output: output.into(), ..Default::default() })
}

fn spent(input: u64) -> Signal {
    Signal::Spent(Usage { input, ..Usage::default() })
}

const SUCCEEDED: Signal = Signal::TurnEnded(Outcome::Succeeded);

#[tokio::test]
async fn a_turn_that_ends_during_an_outage_arrives_after_a_crash() {
    let rig = Rig::new(TenantSettings::default(), "test -f done").await;
    let host = rig.host().await;
    rig.prompted(1).await;
    rig.cut_line().await;
    rig.write("done", "yes\n");
    host.signal([spent(7), call("c1", "wrote it"), SUCCEEDED]).await;
    rig.told(|update| matches!(update, Update::TurnEnded(_))).await;
    host.crash().await;
    assert!(rig.entries("session.tool.finished").await.is_empty());

    rig.line_is_up.send_replace(true);
    let host = rig.host().await;
    let goal = rig.stopped().await;
    assert_eq!((goal.phase, goal.rounds, goal.usage.agent.input), (Phase::Completed, 1, 7));
    assert_eq!((rig.entries("session.tool.finished").await.len(), rig.agent.prompts.lock().len()), (1, 1));
    host.task.await.unwrap().unwrap();
    assert!(!session_folder(&rig.folder.path().join("state"), rig.session.id()).exists());
}

#[tokio::test]
async fn a_rejoined_turn_counts_its_calls_and_tokens_once_and_leaves_no_hold() {
    let rig = Rig::new(TenantSettings::default(), "test -f done").await;
    let host = rig.host().await;
    rig.prompted(1).await;
    let hold = EventKind::HoldStarted { hold: "question".into(), why: None, expires_in_s: None };
    host.signal([spent(7), call("c1", ""), Signal::Event(hold)]).await;
    eventually("the hold", async || rig.entries("session.hold.started").await.pop()).await;
    host.crash().await;

    rig.write("done", "yes\n");
    let host = rig.host().await;
    host.signal([spent(7), call("c1", ""), spent(3), SUCCEEDED]).await;
    let goal = rig.stopped().await;
    assert_eq!((goal.phase, goal.usage.agent.input), (Phase::Completed, 10));
    assert_eq!((rig.entries("session.tool.finished").await.len(), rig.agent.prompts.lock().len()), (1, 1));
}

#[tokio::test]
async fn a_round_that_was_withdrawn_never_reaches_the_agent() {
    let rig = Rig::new(TenantSettings::default(), "false").await;
    // The host reads round 1 while a person's turn is running, and claims it when that has ended.
    let host = rig.host_with([Signal::TurnStarted { item: None }]).await;
    eventually("the person's turn", async || rig.entries("session.execution.started").await.pop()).await;
    rig.session.pause(&Pause::default()).await.unwrap();
    host.signal([SUCCEEDED]).await;
    eventually("its end", async || rig.entries("session.execution.succeeded").await.pop()).await;

    rig.session.resume(&Resume::default()).await.unwrap();
    rig.prompted(1).await;
    let prompts = rig.agent.prompts.lock().clone();
    assert!(
        prompts.len() == 1 && prompts[0].text.contains("exit"),
        "only the new offer knows of the check: {prompts:?}"
    );
    assert_eq!(rig.entries("session.execution.started").await.len(), 2);
}

#[tokio::test]
async fn a_shared_agent_that_is_restarting_does_not_stop_the_goal() {
    let rig = Rig::new(TenantSettings::default(), "false").await;
    rig.agent.is_down.store(true, Ordering::Relaxed);
    let _host = rig.host().await;
    let failed = async || rig.session.goal().await.unwrap().filter(|goal| goal.failures > 0);
    let goal = eventually("the failure", failed).await;
    assert_eq!((goal.armed, goal.waiting_on), (true, Some(WaitingOn::Timer)));
}

#[tokio::test]
async fn evidence_that_the_server_refuses_ends_the_turn_and_blocks_no_later_event() {
    let rig = Rig::new(TenantSettings { max_body_bytes: Some(16 * 1024), ..Default::default() }, "true").await;
    let host = rig.host().await;
    rig.prompted(1).await;
    rig.write("large", &"a line of text\n".repeat(5000));
    host.signal([call("large", &"x".repeat(30_000)), call("small", ""), SUCCEEDED]).await;
    let reason = rig.stopped().await.reason.unwrap();
    assert!(reason.code == ReasonCode::ExecutionFailed && reason.message.contains("refused the turn's evidence"));
    assert_eq!(rig.entries("session.tool.finished").await[0]["call"], "small");

    rig.write("large", "small after all\n");
    host.signal([Signal::TurnStarted { item: None }, SUCCEEDED]).await;
    host.task.await.unwrap().unwrap();
    assert_eq!(rig.stopped().await.phase, Phase::Completed);
}

#[tokio::test]
async fn a_call_is_masked_and_the_tree_says_whether_it_changed_files() {
    let rig = Rig::new(TenantSettings::default(), "true").await;
    let host = rig.host().await;
    rig.prompted(1).await;
    let secret = format!("ghp_{}", "a1B2".repeat(9));
    let edit = ToolCall {
        call: "c1".into(),
        tool: "edit".into(),
        input: json!({"text": secret}),
        output: secret,
        ..Default::default()
    };
    host.signal([Signal::ToolFinished(edit)]).await;
    eventually("the first call", async || rig.entries("session.tool.finished").await.pop()).await;
    rig.write("file", "changed by a tool called read\n");
    host.signal([call("c2", "")]).await;
    eventually("the second call", async || rig.entries("session.tool.finished").await.get(1).cloned()).await;

    let calls = rig.entries("session.tool.finished").await;
    assert!(calls[0]["changes_files"] != true && calls[1]["changes_files"] == true, "{calls:?}");
    let url = format!("{}/v1/sessions/puppet/goal/calls/c1", rig.tenant.owner.url());
    let stored = goalpost_testkit::http().get(url).bearer_auth(&rig.tenant.owner_token);
    let stored = stored.send().await.unwrap().text().await.unwrap();
    assert!(stored.matches("[masked]").count() == 2 && !stored.contains("ghp_"), "{stored}");
}

#[tokio::test]
async fn a_person_who_starts_a_turn_does_not_wait_for_the_checks() {
    let rig = Rig::new(TenantSettings::default(), "test -f done || { touch ../checking; sleep 1000; }").await;
    let host = rig.host().await;
    rig.prompted(1).await;
    host.signal([SUCCEEDED]).await;
    eventually("the check", async || rig.folder.path().join("checking").exists().then_some(())).await;
    rig.write("done", "by the person's turn\n");
    host.signal([Signal::TurnStarted { item: None }, SUCCEEDED]).await;
    let goal = rig.stopped().await;
    assert_eq!((goal.phase, goal.rounds), (Phase::Completed, 1));
}
