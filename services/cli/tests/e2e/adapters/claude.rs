//! Stands in for Claude Code, which is not run here: it calls the installed hooks with their documented inputs, and
//! obeys their documented answers.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use goalpost_schemas::Phase;
use goalpost_testkit::scripted::{Script, Step};
use goalpost_testkit::{PATIENCE, Signal, eventually, http};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::world::{Adapter, World, fix};

pub struct ClaudeStandIn {
    session: Arc<Conversation>,
    turn: Option<AbortOnDropHandle<Value>>,
    /// The answer of the hook that ended the last turn.
    last_answer: Value,
}

struct Conversation {
    settings: Value,
    environment: HashMap<OsString, OsString>,
    project: PathBuf,
    hosts: PathBuf,
    model_url: String,
}

impl ClaudeStandIn {
    pub async fn install(world: &World) -> Self {
        assert_eq!(world.goalpost(&["install", "claude"]).await.status, Some(0));
        let settings = std::fs::read(world.home.path().join(".claude/settings.json")).unwrap();
        let command = world.command();
        let session = Conversation {
            settings: serde_json::from_slice(&settings).unwrap(),
            environment: command
                .as_std()
                .get_envs()
                .filter_map(|(name, value)| Some((name.into(), value?.into())))
                .collect(),
            project: world.project.clone(),
            hosts: world.home.path().join(".local/share/goalpost/claude"),
            model_url: format!("{}/chat/completions", world.model.url()),
        };
        Self { session: Arc::new(session), turn: None, last_answer: Value::Null }
    }

    pub fn submit(&mut self, prompt: &str) {
        let (session, prompt) = (self.session.clone(), prompt.to_owned());
        self.turn = Some(AbortOnDropHandle::new(tokio::spawn(async move { session.take_turn(prompt).await })));
    }

    /// No hook runs.
    pub fn escape(&mut self) {
        self.turn = None;
    }

    pub async fn until_idle(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.last_answer = tokio::time::timeout(PATIENCE, turn).await.unwrap().unwrap();
        }
    }

    async fn answer_to(&mut self, prompt: &str) -> &Value {
        self.submit(prompt);
        self.until_idle().await;
        &self.last_answer
    }

    pub async fn kill_host(&self) {
        let socket = self.session.host_socket().unwrap();
        let host = UnixStream::connect(&socket).await.unwrap().peer_cred().unwrap().pid().unwrap();
        nix::sys::signal::kill(Pid::from_raw(host), Signal::SIGKILL).unwrap();
        eventually("the host to die", async || UnixStream::connect(&socket).await.err()).await;
        eventually("its socket to go", async || (!socket.exists()).then_some(())).await;
    }
}

impl Drop for ClaudeStandIn {
    fn drop(&mut self) {
        let session = self.session.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let end = move || runtime.block_on(session.hook("SessionEnd", json!({"reason": "prompt_input_exit"})));
        std::thread::spawn(end).join().ok();
    }
}

impl Conversation {
    async fn take_turn(&self, typed: String) -> Value {
        let answer = self.hook("UserPromptSubmit", json!({"prompt": typed})).await;
        if answer["decision"] == "block" {
            return answer;
        }
        let prompt = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or(&typed);
        let mut messages = vec![json!({"role": "user", "content": prompt})];
        loop {
            let request = json!({"messages": messages, "tools": [{"name": "bash"}]});
            let reply: Value = http().post(&self.model_url).json(&request).send().await.unwrap().json().await.unwrap();
            if let Some(details) = reply["error"]["message"].as_str() {
                return self
                    .hook("StopFailure", json!({"error": "authentication_failed", "error_details": details}))
                    .await;
            }
            let message = &reply["choices"][0]["message"];
            let (answer, next) = match message["tool_calls"].get(0) {
                Some(call) => (self.run_bash(call).await, json!({"role": "tool"})),
                None => {
                    let input = json!({"stop_hook_active": false, "last_assistant_message": message["content"], "background_tasks": []});
                    let answer = self.hook("Stop", input).await;
                    if answer["decision"] != "block" {
                        return answer;
                    }
                    (Value::Null, json!({"role": "user", "content": answer["reason"]}))
                }
            };
            if answer["continue"] == false {
                return answer;
            }
            messages.push(next);
        }
    }

    async fn run_bash(&self, call: &Value) -> Value {
        let arguments: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
        let output = self.shell(arguments["command"].as_str().unwrap()).output().await.unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let mut input = json!({"tool_name": "Bash", "tool_input": arguments, "tool_use_id": call["id"]});
        if output.status.success() {
            input["tool_response"] = json!({"stdout": stdout, "stderr": stderr, "interrupted": false});
            return self.hook("PostToolUse", input).await;
        }
        input["error"] = format!("Exit code {}\n{stderr}", output.status.code().unwrap()).into();
        self.hook("PostToolUseFailure", input).await
    }

    async fn hook(&self, event: &str, mut input: Value) -> Value {
        input["hook_event_name"] = event.into();
        input["session_id"] = "00893aaf-19fa-41d2-8238-13269b9b3ca0".into();
        input["transcript_path"] = "/dev/null".into();
        input["cwd"] = json!(self.project);
        let command = self.settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
        let mut hook = self.shell(command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.unwrap();
        let output = hook.wait_with_output().await.unwrap();
        assert!(output.status.success());
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).env_clear().envs(&self.environment).current_dir(&self.project).kill_on_drop(true);
        shell
    }

    fn host_socket(&self) -> Option<PathBuf> {
        let mut files = self.hosts.read_dir().ok()?.flatten().filter_map(|file| std::fs::read(file.path()).ok());
        files.find_map(|bytes| Some(serde_json::from_slice::<Value>(&bytes).ok()?["socket"].as_str()?.into()))
    }
}

#[tokio::test]
async fn commands_cost_no_model_call_and_a_session_without_a_goal_has_no_host() {
    let world =
        World::new(Adapter::Claude, Script::default().on("hello", [Step::shell("true")]).turn([fix()]).turn([])).await;
    let mut claude = ClaudeStandIn::install(&world).await;
    assert_eq!(*claude.answer_to("hello").await, json!({}));
    assert!(!claude.session.hosts.exists());
    for (typed, expected) in [("status", "has no goal"), ("help", "/goalpost pause"), ("x --max-rounds many", "many")] {
        let answer = claude.answer_to(&format!("/goalpost {typed}")).await;
        assert!(answer["decision"] == "block" && answer["reason"].as_str().unwrap().contains(expected), "{answer}");
    }
    assert_eq!(world.model.heard().prompts, ["hello"]);

    for (typed, expected) in [("fix add", "is completed"), ("tidy up --max-rounds 1", "is blocked")] {
        let answer = claude.answer_to(&format!("/goalpost {typed}")).await;
        assert!(answer["systemMessage"].as_str().is_some_and(|line| line.contains(expected)), "{answer}");
    }
    claude.answer_to("/goalpost clear").await;
    eventually("the host to leave", async || claude.session.host_socket().is_none().then_some(())).await;
}

#[tokio::test]
async fn an_interrupt_halts_claude_after_its_next_tool_call() {
    let mut world = World::new(Adapter::Claude, Script::default().turn([Step::Wait, Step::shell("true"), fix()])).await;
    world.set_goal(&[]).await;
    world.until_model(|heard| heard.held == 1).await;
    assert_eq!(world.goalpost(&["goal", "pause", "--interrupt"]).await.status, Some(0));
    eventually("the round's end", async || world.entries("session.execution.interrupted").await.pop()).await;
    world.model.release();
    assert_eq!(world.end(0).await.phase, Phase::Paused);
    assert_eq!(world.claude().last_answer["continue"], false);
}

#[tokio::test]
async fn claude_goes_on_working_while_goalpost_is_out_of_reach() {
    let mut world = World::new(Adapter::Claude, Script::default().turn([Step::Wait, fix()])).await;
    world.set_goal(&[]).await;
    world.until_model(|heard| heard.held == 1).await;
    world.claude().escape();
    world.claude().kill_host().await;
    let closed = format!("http://127.0.0.1:{}", goalpost_testkit::free_port().unwrap());
    let mut offline = ClaudeStandIn::install(&world).await;
    Arc::get_mut(&mut offline.session).unwrap().environment.insert("GOALPOST_URL".into(), closed.clone().into());
    let answer = offline.answer_to("never mind").await;
    assert!(
        answer.get("decision").is_none() && answer["systemMessage"].as_str().unwrap().contains(&closed),
        "{answer}"
    );
    assert_eq!(world.model.heard().prompts[1], "never mind");
}
