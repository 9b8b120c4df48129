//! Runs the runtime and shows its progress, until the goal stops or the person does.

use std::time::Duration;

use anyhow::Result;
use goalpost_client::Patience;
use goalpost_host::runtime::{Runtime, Update};
use goalpost_schemas::{Goal, Pause, ReasonCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::Run;
use super::progress::Progress;
use crate::hosting::updates::{REFRESH, SERVER_PATIENCE};

/// No limit applies to a stopped goal, so an agent that stopped its own has only this long to end its turn.
const LAST_WORDS: Duration = Duration::from_secs(60);

impl Run {
    pub(super) async fn follow(
        &self,
        runtime: Runtime,
        mut updates: mpsc::Receiver<Update>,
        goal: Goal,
        interrupt: &CancellationToken,
    ) -> Result<()> {
        let stop = CancellationToken::new();
        let mut progress = Progress::new(self.terminal.clone(), goal);
        let serving = tokio::spawn(runtime.run(stop.clone()));
        let watched = interrupt.run_until_cancelled(self.watch(&mut progress, &mut updates)).await;
        if watched.is_none() {
            self.terminal.status("pausing the goal");
            // It fails if the goal has just stopped or the server is away. Either way it can be resumed.
            timeout(SERVER_PATIENCE, self.session.pause(&Pause { interrupt: true, revision: None })).await.ok();
        }
        stop.cancel();
        let served = serving.await?;
        while let Ok(update) = updates.try_recv() {
            progress.show(update);
        }
        self.refresh(&mut progress).await;
        served.and(watched.unwrap_or(Ok(())))
    }

    async fn watch(&self, progress: &mut Progress, updates: &mut mpsc::Receiver<Update>) -> Result<()> {
        let mut refresh = interval(REFRESH);
        refresh.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut stopped_since = None;
        loop {
            // Updates come first, so that a verdict is not shown before the turn that it is about.
            let update = tokio::select! {
                biased;
                update = updates.recv() => match update {
                    None => return Ok(()),
                    update => update,
                },
                _ = refresh.tick() => None,
            };
            if matches!(update, None | Some(Update::RoundStarted { .. } | Update::Notice { .. })) {
                self.connection.ensure_stack_runs()?;
                self.refresh(progress).await;
            }
            update.into_iter().for_each(|update| progress.show(update));
            let Some(reason) = &progress.goal.reason else {
                stopped_since = None;
                continue;
            };
            let is_overdue = stopped_since.get_or_insert_with(Instant::now).elapsed() >= LAST_WORDS;
            if (!progress.is_in_turn() && updates.is_empty()) || (reason.code == ReasonCode::Agent && is_overdue) {
                return Ok(());
            }
        }
    }

    /// The runtime tells of a server that is away.
    async fn refresh(&self, progress: &mut Progress) {
        let session = self.connection.client.clone().with_patience(Patience::None).session(self.session.id().clone());
        if let Ok(Ok(Some(goal))) = timeout(SERVER_PATIENCE, session.goal()).await {
            progress.learn(goal);
        }
    }
}
