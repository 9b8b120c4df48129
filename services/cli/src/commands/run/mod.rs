//! `goalpost run`: drives an agent in this directory until the goal ends.

mod ending;
mod follow;
mod plan;
mod preflight;
mod progress;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use goalpost_client::Session;
use goalpost_host::adapters::AgentKind;
use goalpost_host::runtime::Runtime;
use goalpost_host::workspace::Workspace;
use goalpost_host::{Agent, Launch, Signal, Toolbox, signal_channel};
use goalpost_verifier::NOT_CONFIGURED;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::plan::{Plan, Wish};
use crate::connection::{Connection, Start, Target};
use crate::exit::{INTERRUPTED, usage};
use crate::goal_flags::GoalFlags;
use crate::hosting::{
    CheckTimeout, Directory, LastSession, Terminal, Verifier, confine_temporary_files, named_provider, updates,
};
use crate::output::{harmless, say};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 completed, 1 stopped by a limit or a stall, 2 usage, 3 needs a person, \
                        4 infrastructure, 130 interrupted.")]
pub struct Args {
    /// What must be true in the end
    objective: Option<String>,
    /// opencode, codex, or acp:COMMAND [default: opencode]
    #[arg(long, env = "GOALPOST_AGENT", value_name = "NAME")]
    agent: Option<AgentKind>,
    /// Go on with this directory's unfinished goal. Any other flags change it
    #[arg(long, visible_alias = "continue", conflicts_with = "dry_run")]
    resume: bool,
    /// Print the first round's prompt, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not try the checks before round 1, such as one that the agent is yet to write
    #[arg(long)]
    skip_trial: bool,
    #[command(flatten)]
    check_timeout: CheckTimeout,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    goal: GoalFlags,
}

/// Everything that a run holds from its start to its end.
struct Run {
    args: Args,
    terminal: Arc<Terminal>,
    directory: Directory,
    workspace: Workspace,
    state_dir: PathBuf,
    verifier: Verifier,
    session: Session,
    plan: Plan,
    connection: Connection,
    _lock: std::fs::File,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let wish = Wish::of(&args)?;
    if let (true, Wish::Set(settings)) = (args.dry_run, &wish) {
        say(harmless(&goalpost_core::first_prompt(settings.clone())?))?;
        return Ok(ExitCode::SUCCESS);
    }
    let _scratch = confine_temporary_files()?;
    let interrupt = crate::signals::stop_signal()?;
    let Some(run) = interrupt.run_until_cancelled(Run::prepare(args, wish)).await.transpose()? else {
        return Ok(INTERRUPTED.into());
    };
    let (signals, signals_rx) = signal_channel();
    let Some(agent) = interrupt.run_until_cancelled(run.launch(signals)).await.transpose()? else {
        return Ok(INTERRUPTED.into());
    };
    let status = run.drive(&agent, signals_rx, &interrupt).await;
    agent.close().await;
    status
}

impl Run {
    /// What can fail cheaply comes first.
    async fn prepare(args: Args, wish: Wish) -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the current directory")?;
        let data_dir = args.target.data_dir.resolve()?;
        let directory = Directory::new(&data_dir, &here)?;
        let lock = directory.lock()?;
        let last = wish.last_run(&directory)?;
        if !args.resume {
            args.agent.as_ref().unwrap_or(&AgentKind::Opencode).locate()?;
        }
        if args.target.url.is_none()
            && let Some(provider) = named_provider()?
        {
            provider.reach().await?;
        }
        args.goal.branch.switch_in(&here).await?;
        let state_dir = data_dir.path().to_owned();
        let (workspace, connection) =
            tokio::try_join!(Workspace::open(&here, &state_dir), args.target.connect(Start::Always))?;
        let verifier = Verifier::of(&connection)?;
        let plan = Plan::make(wish, last, args.agent.clone(), &connection.client, workspace.root()).await?;
        let session = connection.client.session(plan.session.clone());
        let terminal = Arc::new(Terminal::new());
        let run =
            Self { args, terminal, directory, workspace, state_dir, verifier, session, plan, connection, _lock: lock };
        run.introduce()?;
        run.try_checks().await?;
        Ok(run)
    }

    async fn launch(&self, signals: mpsc::Sender<Signal>) -> Result<Arc<dyn Agent>> {
        self.terminal.status(format!("starting {}", self.plan.agent));
        let launch = Launch {
            directory: self.workspace.root().to_owned(),
            state_dir: self.directory.folder().to_owned(),
            conversation: self.plan.conversation.clone(),
            tools: Toolbox::new(&self.session),
            person: self.terminal.clone(),
            signals,
        };
        self.plan.agent.launch(launch).await
    }

    async fn drive(
        &self,
        agent: &Arc<dyn Agent>,
        signals: mpsc::Receiver<Signal>,
        interrupt: &CancellationToken,
    ) -> Result<ExitCode> {
        if !self.verifier.serves(&**agent) && !self.plan.completes_on_checks() {
            return Err(usage(format!("{} cannot lend its model, and {NOT_CONFIGURED}", self.plan.agent)));
        }
        let _loan = self.verifier.borrow_from(&**agent, self.session.id()).await?;
        let (options, updates) =
            updates::watched(&self.session, &self.workspace, &self.state_dir, self.args.check_timeout);
        let mut runtime = Runtime::open(options, agent.clone(), signals).await?;
        // What a crashed run had yet to report must arrive before the goal is resumed.
        let Some(()) = interrupt.run_until_cancelled(runtime.flush()).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        let goal = self.start_goal().await?;
        let (session, conversation) = (self.session.id().clone(), agent.conversation());
        self.directory.remember(&LastSession { session, agent: Some(self.plan.agent.to_string()), conversation })?;
        let baseline = self.workspace.baseline(&goal.id).await.context("cannot take the baseline")?;
        self.show_limits(&goal).await;

        let goal_id = goal.id.clone();
        let followed = self.follow(runtime, updates, goal, interrupt).await;
        self.conclude(&goal_id, &baseline, followed, interrupt.is_cancelled()).await
    }
}
