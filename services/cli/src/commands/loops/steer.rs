//! The verbs that act on loops that exist.

use anyhow::Result;
use goalpost_client::Session;
use goalpost_schemas::{Loop, Phase, ResumeLoop};

use super::flags::LoopLimitFlags;
use crate::exit::usage;

#[derive(clap::Subcommand)]
pub enum Steer {
    /// Show a loop, and what it is waiting for
    #[command(visible_alias = "show")]
    Status(Which),
    /// Start no more runs until the loop is resumed
    Pause(Which),
    /// Go on after a pause, a failure or Ctrl-C, with new limits if one was spent
    Resume {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        limits: LoopLimitFlags,
    },
    /// Run as soon as the session is idle
    Now(Which),
    /// End the loop, and interrupt its run
    Stop(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// The loop's name [default: every loop]
    name: Option<String>,
}

impl Steer {
    pub fn pause_all() -> Self {
        Self::Pause(Which { name: None })
    }

    pub fn stop_all() -> Self {
        Self::Stop(Which { name: None })
    }

    fn name(&self) -> Option<&str> {
        let (Self::Status(which)
        | Self::Pause(which)
        | Self::Resume { which, .. }
        | Self::Now(which)
        | Self::Stop(which)) = self;
        which.name.as_deref()
    }

    pub fn names_one(&self) -> bool {
        self.name().is_some()
    }

    /// The loops that it acted on, as they then are.
    pub async fn apply(&self, session: &Session) -> Result<Vec<Loop>> {
        let mut loops = match self.name() {
            Some(name) => vec![session.get_loop(name).await?],
            None => session.loops().await?.into_iter().filter(|state| self.fits(state.phase)).collect(),
        };
        if loops.is_empty() && !matches!(self, Self::Status(_)) {
            return Err(usage("this session has no loop to do that to; one that has ended is resumed by its name"));
        }
        for state in &mut loops {
            *state = match self {
                Self::Status(_) => continue,
                Self::Pause(_) => session.pause_loop(&state.name).await?,
                // A loop whose host was killed is still active, and needs only a new host.
                Self::Resume { limits, .. }
                    if state.phase == Phase::Active && limits.changes() == Default::default() =>
                {
                    continue;
                }
                Self::Resume { limits, .. } => {
                    session.resume_loop(&state.name, &ResumeLoop { limits: limits.changes() }).await?
                }
                Self::Now(_) => session.loop_now(&state.name).await?,
                Self::Stop(_) => session.stop_loop(&state.name).await?,
            };
        }
        Ok(loops)
    }

    fn fits(&self, phase: Phase) -> bool {
        match self {
            Self::Status(_) => true,
            Self::Pause(_) | Self::Now(_) => phase == Phase::Active,
            Self::Resume { .. } | Self::Stop(_) => phase.is_open(),
        }
    }
}
