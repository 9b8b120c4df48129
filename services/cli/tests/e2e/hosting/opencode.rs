//! `/goal` and `goalpost host`, driven through opencode's HTTP API as its terminal UI does.

use goalpost_schemas::{Goal, GoalSettings, Phase, ReasonCode};
use goalpost_testkit::scripted::{Script, Step};
use goalpost_testkit::{Process, Signal, eventually, free_port, http};
use reqwest::Method;
use serde_json::{Value, json};

use crate::adapters::world::{Adapter, CHECK, OBJECTIVE, World, fix};

pub const PASSWORD: &str = "a-password-for-tests";

pub struct Opencode {
    pub url: String,
    pub process: Process,
}

impl Opencode {
    /// With the plugin installed.
    pub async fn serve(world: &World, environment: &[(&str, &str)]) -> Self {
        assert_eq!(world.goalpost(&["install", "opencode"]).await.status, Some(0));
        Self::serve_on(world, &free_port().unwrap().to_string(), environment).await
    }

    async fn serve_on(world: &World, port: &str, environment: &[(&str, &str)]) -> Self {
        let mut command = world.program("opencode");
        command.args(["serve", "--port", port]).env("OPENCODE_SERVER_PASSWORD", PASSWORD).envs(environment.to_vec());
        let process = Process::spawn(command.stdout(std::process::Stdio::null())).unwrap();
        let this = Self { url: format!("http://127.0.0.1:{port}"), process };
        let health = || this.request(Method::GET, "/global/health").timeout(std::time::Duration::from_secs(2));
        eventually("opencode", async || health().send().await.ok()).await;
        this
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        http().request(method, format!("{}{path}", self.url)).basic_auth("opencode", Some(PASSWORD))
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        (if body.is_null() { self.request(method, path) } else { self.request(method, path).json(&body) })
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap_or_default()
    }

    pub async fn new_session(&self) -> String {
        let session = self.call(Method::POST, "/session", json!({"title": "work"})).await;
        session["id"].as_str().unwrap().to_owned()
    }

    pub async fn post(&self, session: &str, route: &str, body: Value) -> Value {
        self.call(Method::POST, &format!("/session/{session}/{route}"), body).await
    }

    async fn say(&self, session: &str, text: &str) {
        self.post(session, "prompt_async", json!({"agent": "careful", "parts": [{"type": "text", "text": text}]}))
            .await;
    }

    async fn goal(&self, session: &str, words: &str) {
        self.post(session, "command", json!({"command": "goal", "arguments": words, "agent": "careful"})).await;
    }
}

async fn world(script: Script) -> World {
    let world = World::new(Adapter::Run("opencode"), script).await;
    let settings = json!({"agent": {"careful": {"mode": "primary"}}});
    std::fs::write(world.home.path().join(".config/opencode/config.json"), settings.to_string()).unwrap();
    world
}

async fn stopped(world: &World, code: ReasonCode) -> Goal {
    let probe =
        async || Some(world.goal().await).filter(|goal| goal.reason.as_ref().is_some_and(|why| why.code == code));
    eventually(code.as_str(), probe).await
}

fn offers_goal_tools(world: &World) -> bool {
    world.model.heard().tools.iter().any(|tool| tool.starts_with("goal"))
}

#[tokio::test]
async fn a_goal_in_the_persons_own_session() {
    let script = Script::default()
        .on("elsewhere", [Step::shell("env")])
        .on("by the way", [])
        .turn([Step::Wait, Step::shell("true")])
        .turn([Step::Hang])
        .turn([fix()]);
    let world = world(script).await;
    let mut opencode = Opencode::serve(&world, &[]).await;
    let (session, other) = (opencode.new_session().await, opencode.new_session().await);
    opencode.goal(&session, "status").await;
    assert!(world.model.heard().prompts.is_empty());

    opencode.goal(&session, &format!("clear up !`touch injected`: {OBJECTIVE} --check \"{CHECK}\"")).await;
    world.until_model(|heard| heard.held == 1).await;
    assert!(offers_goal_tools(&world) && !world.project.join("injected").exists());
    opencode.post(&other, "message", json!({"parts": [{"type": "text", "text": "elsewhere"}]})).await;
    assert!(!offers_goal_tools(&world) && !world.model.heard().results.concat().contains("GOALPOST_"));

    // A message joins the running round, and is answered before the next.
    opencode.say(&session, "by the way").await;
    eventually("the message", async || world.entries("session.inbox.enqueued").await.pop()).await;
    world.model.release();
    world.until_model(|heard| heard.held == 2).await;
    assert_eq!((&*world.model.heard().prompts[2], world.goal().await.rounds), ("by the way", 2));

    opencode.post(&session, "abort", json!({})).await;
    stopped(&world, ReasonCode::Interrupted).await;
    opencode.say(&session, "by the way, go on").await;
    assert_eq!(stopped(&world, ReasonCode::Verified).await.rounds, 3);
    let after = opencode.call(Method::GET, &format!("/session/{session}"), Value::Null).await;
    assert_eq!((&after["agent"], &after["permission"]), (&json!("careful"), &Value::Null));

    opencode.goal(&session, "more work --max-rounds 1 --check 'sleep 1000'").await;
    opencode.post(&session, "fork", json!({})).await;
    stopped(&world, ReasonCode::Forked).await;
    let followed = world.session().await;
    opencode.call(Method::DELETE, &format!("/session/{session}"), json!({})).await;
    eventually("the goal to go", async || followed.goal().await.unwrap().is_none().then_some(())).await;
    opencode.process.end(Signal::SIGTERM).await.unwrap();
}

#[tokio::test]
async fn a_fleets_host_catches_up_after_either_side_restarts() {
    let note = Step::tool("goal_progress", json!({"summary": "started"}));
    let world = world(
        Script::default().turn([note, Step::Wait, fix()]).turn([Step::Hang]).turn([Step::shell("cp add.py copy.py")]),
    )
    .await;
    let socket = world.project.with_file_name("host.sock");
    let environment = [("OPENCODE_GOALPOST_SOCKET", socket.to_str().unwrap())];
    let mut opencode = Opencode::serve(&world, &environment).await;
    let host = || {
        let mut command = world.command();
        command
            .args(["host", "--opencode", &opencode.url, "--socket"])
            .arg(&socket)
            .stderr(std::process::Stdio::null());
        command.env("GOALPOST_TOKEN", &world.tenant.host_token).env("OPENCODE_SERVER_PASSWORD", PASSWORD);
        Process::spawn(&mut command).unwrap()
    };
    let session = opencode.new_session().await;
    let mut first = host();
    let settings =
        GoalSettings { objective: Some(OBJECTIVE.into()), checks: Some(vec![CHECK.into()]), ..Default::default() };
    world.tenant.owner.session(session.parse().unwrap()).set_goal(&settings).await.unwrap();
    world.until_model(|heard| heard.held == 1).await;

    first.end(Signal::SIGKILL).await.unwrap();
    world.model.release();
    let is_idle = async || opencode.call(Method::GET, "/session/status", Value::Null).await == json!({});
    eventually("the round's end", async || is_idle().await.then_some(())).await;
    let mut second = host();
    let goal = stopped(&world, ReasonCode::Verified).await;
    assert_eq!((goal.phase, goal.rounds, world.model.heard().prompts.len()), (Phase::Completed, 1, 1));
    assert_eq!((&*goal.progress[0].summary, world.entries("session.tool.finished").await.len()), ("started", 1));

    world.session().await.set_goal(&settings).await.unwrap();
    world.until_model(|heard| heard.held == 2).await;
    opencode.process.end(Signal::SIGKILL).await.unwrap();
    opencode = Opencode::serve_on(&world, opencode.url.rsplit(':').next().unwrap(), &environment).await;
    stopped(&world, ReasonCode::HostRestarted).await;
    world.tenant.owner.resume_all(ReasonCode::HostRestarted).await.unwrap();
    assert_eq!((stopped(&world, ReasonCode::Verified).await.rounds, world.model.heard().prompts.len()), (2, 3));
    assert!(second.end(Signal::SIGTERM).await.unwrap().success());
    opencode.process.end(Signal::SIGTERM).await.unwrap();
}

#[tokio::test]
async fn installing_touches_no_setting_and_no_file_of_the_users() {
    let world = world(Script::default()).await;
    let [settings, plugin] =
        ["opencode.json", "plugins/goalpost.ts"].map(|name| world.home.path().join(".config/opencode").join(name));
    let read = |path| std::fs::read_to_string(path).unwrap();
    let (before, run) = (read(&settings), async |verb| world.goalpost(&[verb, "opencode"]).await.status);
    assert_eq!(run("install").await, Some(0));
    let once = read(&plugin);
    assert_eq!((run("install").await, read(&plugin), read(&settings)), (Some(0), once, before));
    assert_eq!((run("uninstall").await, plugin.exists(), run("uninstall").await), (Some(0), false, Some(0)));

    std::fs::write(&plugin, "// mine\n").unwrap();
    assert!(run("install").await != Some(0) && run("uninstall").await != Some(0));
    assert_eq!(read(&plugin), "// mine\n");
}
