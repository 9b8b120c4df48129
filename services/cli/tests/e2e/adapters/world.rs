//! A broken project, an agent on a scripted model, and what a person can do to them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use goalpost_client::Session;
use goalpost_schemas::{Goal, TenantSettings};
use goalpost_testkit::agents::AgentHome;
use goalpost_testkit::scripted::{Heard, Script, ScriptedModel, Step};
use goalpost_testkit::{Outcome, PATIENCE, Process, Signal, Stack, Tenant, eventually, goalpost, outcome, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::timeout;

use super::claude::ClaudeStandIn;

pub const OBJECTIVE: &str = "make add() add";
pub const CHECK: &str = "python3 -B test_add.py";
pub const FIXED: &str = "+    return a + b";
pub const FIX: &str = r"printf 'def add(a, b):\n    return a + b\n' > add.py";

pub fn fix() -> Step {
    Step::shell(FIX)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adapter {
    /// `goalpost run --agent` with this.
    Run(&'static str),
    /// The installed hooks, called by a stand-in.
    Claude,
}

pub struct World {
    pub adapter: Adapter,
    pub model: ScriptedModel,
    pub tenant: Tenant,
    pub home: AgentHome,
    pub project: PathBuf,
    run: Option<Process>,
    claude: Option<ClaudeStandIn>,
    stack: &'static Stack,
    _folder: TempDir,
}

impl World {
    pub async fn new(adapter: Adapter, script: Script) -> Self {
        let (stack, folder) = (Stack::shared().await, scratch());
        let model = ScriptedModel::start(script.met_when(FIXED)).await.unwrap();
        let settings = json!({"verifier": {"url": model.url(), "model": "scripted"}});
        let tenant = stack.tenant(serde_json::from_value::<TenantSettings>(settings).unwrap()).await;
        let home = AgentHome::create(&folder.path().join("home"), model.url()).unwrap();
        let project = folder.path().join("project");
        std::fs::create_dir(&project).unwrap();
        std::fs::write(project.join("add.py"), "def add(a, b):\n    return a - b\n").unwrap();
        std::fs::write(project.join("test_add.py"), "from add import add\n\nassert add(2, 3) == 5\n").unwrap();
        Self { adapter, model, tenant, home, project, run: None, claude: None, stack, _folder: folder }
    }

    /// `goalpost` in the project, on a local stack of its own.
    pub fn local_command(&self) -> Command {
        let mut command = goalpost(self.home.path());
        command.envs(self.home.env()).current_dir(&self.project);
        command
    }

    /// `goalpost` in the project, as the tenant's owner.
    pub fn command(&self) -> Command {
        let mut command = self.local_command();
        command.env("GOALPOST_URL", self.stack.url()).env("GOALPOST_TOKEN", &self.tenant.owner_token);
        command
    }

    /// Another program, with the environment of [`Self::command`].
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let (like, mut command) = (self.command(), Command::new(program.as_ref()));
        command.env_clear().envs(like.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(&self.project).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn goalpost(&self, args: &[&str]) -> Outcome {
        outcome(self.command().args(args)).await
    }

    pub async fn set_goal(&mut self, flags: &[&str]) {
        match self.adapter {
            Adapter::Run(agent) => self.spawn_run(&[&[OBJECTIVE, "--agent", agent, "--check", CHECK], flags].concat()),
            Adapter::Claude => {
                let typed = format!("/goalpost {OBJECTIVE} --check \"{CHECK}\" {}", flags.join(" "));
                self.claude = Some(ClaudeStandIn::install(self).await);
                self.claude().submit(&typed);
            }
        }
    }

    pub fn claude(&mut self) -> &mut ClaudeStandIn {
        self.claude.as_mut().unwrap()
    }

    fn spawn_run(&mut self, args: &[&str]) {
        let log = std::fs::File::options().create(true).append(true).open(self.log()).unwrap();
        let mut command = self.command();
        command.arg("run").args(args).stdout(log.try_clone().unwrap()).stderr(log);
        self.run = Some(Process::spawn(&mut command).unwrap());
    }

    /// Waits until the agent is left alone. `run` must have exited with `status`.
    pub async fn end(&mut self, status: i32) -> Goal {
        match self.run.take() {
            Some(mut run) => assert_eq!(timeout(PATIENCE, run.wait()).await.unwrap().unwrap().code(), Some(status)),
            None => self.claude().until_idle().await,
        }
        self.goal().await
    }

    /// Ctrl-C, or Esc.
    pub fn interrupt(&mut self) {
        match &self.run {
            Some(run) => run.signal(Signal::SIGINT),
            None => self.claude().escape(),
        }
    }

    pub async fn kill_host(&mut self) {
        match self.run.take() {
            Some(mut run) => drop(run.end(Signal::SIGKILL).await.unwrap()),
            None => self.claude().kill_host().await,
        }
    }

    /// What the person was told to do next.
    pub fn go_on(&mut self) {
        match self.adapter {
            Adapter::Run(_) => self.spawn_run(&["--resume"]),
            Adapter::Claude => self.claude().submit("go on"),
        }
    }

    pub async fn until_model(&self, condition: impl FnMut(&Heard) -> bool) {
        timeout(PATIENCE, self.model.until(condition)).await.expect("the model was not asked");
    }

    /// The tenant has one.
    pub async fn goal(&self) -> Goal {
        let first =
            async || self.tenant.owner.goals(&Default::default()).await.unwrap().goals.pop().map(|listed| listed.goal);
        eventually("the goal", first).await
    }

    pub async fn session(&self) -> Session {
        self.tenant.owner.session(self.goal().await.session)
    }

    /// The log's entries of this type.
    pub async fn entries(&self, kind: &str) -> Vec<Value> {
        let entries = self.session().await.log(0).await.unwrap().entries.into_iter();
        entries.filter(|entry| entry.kind == kind).map(|entry| serde_json::to_value(entry).unwrap()).collect()
    }

    pub fn printed(&self) -> String {
        std::fs::read_to_string(self.log()).unwrap_or_default()
    }

    fn log(&self) -> PathBuf {
        self.home.path().join("run.log")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- goalpost run\n{}\n--- the model\n{:#?}", self.printed(), self.model.heard().results);
        }
    }
}
