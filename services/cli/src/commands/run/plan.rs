//! Whether a run sets a new goal or goes on with the directory's last one.

use std::path::Path;

use anyhow::Result;
use goalpost_client::Client;
use goalpost_host::adapters::AgentKind;
use goalpost_host::runtime::session_folder;
use goalpost_schemas::{AtRevision, Goal, GoalSettings, Phase, Resume, SessionId};

use super::{Args, Run};
use crate::exit::{LIMITED, usage, with_status};
use crate::hosting::{Directory, LastSession, new_session};
use crate::wording::in_flags;

const NOTHING_TO_RESUME: &str = "there is no unfinished run in this directory; start one with `goalpost run OBJECTIVE`";

/// What the command line asks for.
pub(super) enum Wish {
    Set(GoalSettings),
    /// With these changes.
    Resume(GoalSettings),
}

pub(super) struct Plan {
    pub agent: AgentKind,
    pub session: SessionId,
    pub conversation: Option<String>,
    settings: GoalSettings,
    /// The goal that is resumed.
    pub resumed: Option<Goal>,
    /// The unfinished goal that gives way to a new one.
    pub replaced: Option<Goal>,
}

impl Wish {
    pub fn of(args: &Args) -> Result<Self> {
        if args.resume {
            return args.goal.changes_in(Path::new(""), args.objective.clone()).map(Self::Resume);
        }
        let settings = args.goal.settings_in(Path::new(""), args.objective.clone())?;
        // The server would refuse it too, but only after the agent has started.
        goalpost_core::first_prompt(settings.clone())?;
        Ok(Self::Set(settings))
    }

    pub fn last_run(&self, directory: &Directory) -> Result<Option<LastSession>> {
        let last = directory.last_session()?.filter(|last| last.agent.is_some());
        if matches!(self, Self::Resume(_)) && last.is_none() { Err(usage(NOTHING_TO_RESUME)) } else { Ok(last) }
    }
}

impl Plan {
    pub async fn make(
        wish: Wish,
        last: Option<LastSession>,
        agent: Option<AgentKind>,
        client: &Client,
        root: &Path,
    ) -> Result<Self> {
        let fresh = new_session("run", root)?;
        // Asking also shows a wrong address or token before anything is started.
        let earlier = client.session(last.as_ref().map_or(&fresh, |last| &last.session).clone()).goal().await?;
        let earlier = earlier.filter(|goal| goal.phase.is_open());
        let (resumes, settings) = match wish {
            Wish::Resume(_) if earlier.is_none() => return Err(usage(NOTHING_TO_RESUME)),
            Wish::Resume(changes) => (true, changes),
            // A new goal would take a new baseline, and what the agent did so far would never be judged.
            Wish::Set(settings) => (earlier.as_ref().is_some_and(|goal| is_same(goal, &settings)), settings),
        };
        let Some(last) = last.filter(|_| resumes) else {
            let agent = agent.unwrap_or(AgentKind::Opencode);
            return Ok(Self { agent, session: fresh, conversation: None, settings, resumed: None, replaced: earlier });
        };
        let last_agent: AgentKind = last.agent.unwrap_or_default().parse().map_err(usage)?;
        let agent = agent.unwrap_or_else(|| last_agent.clone());
        let conversation = last.conversation.filter(|_| agent == last_agent);
        Ok(Self { agent, session: last.session, conversation, settings, resumed: earlier, replaced: None })
    }

    pub fn objective(&self) -> &str {
        self.settings.objective.as_ref().or(self.resumed.as_ref().map(|goal| &goal.objective)).map_or("", |text| text)
    }

    /// The checks that no earlier run has tried.
    pub fn untried_checks(&self) -> Vec<String> {
        let is_new = |check: &&String| self.resumed.as_ref().is_none_or(|goal| !goal.checks.contains(check));
        self.settings.checks.iter().flatten().filter(is_new).cloned().collect()
    }

    pub fn completes_on_checks(&self) -> bool {
        let earlier = self.resumed.as_ref().map(|goal| goal.complete_when_checks_pass);
        self.settings.complete_when_checks_pass.or(earlier).unwrap_or(false)
    }
}

impl Run {
    pub(super) async fn start_goal(&self) -> Result<Goal> {
        if self.plan.resumed.is_some() {
            return self.resume_goal().await;
        }
        let goal = self.session.set_goal(&self.plan.settings).await?;
        if let Some(replaced) = &self.plan.replaced {
            self.connection.client.session(replaced.session.clone()).clear_goal(&AtRevision::default()).await?;
            self.workspace.forget(&replaced.id).await?;
            std::fs::remove_dir_all(session_folder(&self.state_dir, &replaced.session)).ok();
        }
        Ok(goal)
    }

    async fn resume_goal(&self) -> Result<Goal> {
        let mut goal = self.session.goal().await?.ok_or_else(|| usage(NOTHING_TO_RESUME))?;
        if goal.phase != Phase::Completed && self.plan.settings != GoalSettings::default() {
            goal = self.session.edit_goal(&self.plan.settings).await?;
        }
        if goal.armed || goal.phase == Phase::Completed {
            return Ok(goal);
        }
        self.session.resume(&Resume::default()).await.map_err(|error| match error.status() {
            Some(409) => with_status(
                LIMITED,
                format!("{} Or start over, after `goalpost goal clear`", in_flags(&error.to_string())),
            ),
            _ => error.into(),
        })
    }
}

fn is_same(goal: &Goal, settings: &GoalSettings) -> bool {
    settings.objective.as_deref().map(str::trim) == Some(goal.objective.trim())
}
