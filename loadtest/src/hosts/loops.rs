//! Sessions that have a loop in place of a goal.

use std::time::Duration;

use goalpost_schemas::{CommandKind, Commands, Loop, now};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::goalpost::decode;
use super::{Fault, FaultKind, Goalpost};

const NAME: &str = "tick";
const DAY_S: u64 = 86_400;
const LONG_POLL_S: u32 = 2;

impl Goalpost {
    /// Makes a loop that is not due before the load test is over.
    pub async fn set_waiting_loop(&self, session: u64) -> Result<(), Fault> {
        self.set_loop(session, DAY_S).await.map(drop)
    }

    async fn set_loop(&self, session: u64, interval_s: u64) -> Result<Loop, Fault> {
        let new = json!({"name": NAME, "kind": "shell", "interval_s": interval_s, "text": "true"});
        decode(&self.request(session, "loops", Some(new.to_string().into()), self.new_key()).await?)
    }

    /// Carries out a loop's runs, one a second, until `stop`. Returns how long after it was due each reached its host.
    pub async fn serve_loop(
        &self,
        session: u64,
        stop: &CancellationToken,
        patience: Duration,
    ) -> Result<Vec<Duration>, Fault> {
        let (mut due, mut after, mut delays) = (self.set_loop(session, 1).await?.due_at, 0, Vec::new());
        while !stop.is_cancelled() {
            let run = delays.len() as u64 + 1;
            let one_run = async {
                after = self.wait_for_run(session, after, run).await?;
                let due_at = due.ok_or_else(|| FaultKind::Wrong.because("an idle loop has no due_at"))?;
                delays.push(Duration::from_millis(now().saturating_sub(due_at.0)));
                let events = json!([
                    {"id": format!("{run}-start"), "type": "session.execution.started", "command": after},
                    {"id": format!("{run}-end"), "type": "session.execution.succeeded"},
                ]);
                self.request(session, "events", Some(events.to_string().into()), None).await?;
                due = decode::<Loop>(&self.request(session, &format!("loops/{NAME}"), None, None).await?)?.due_at;
                Ok(())
            };
            let lost = |_| FaultKind::Lost.because(format!("run {run} of its loop did not come"));
            tokio::time::timeout(patience, one_run).await.map_err(lost)??;
        }
        Ok(delays)
    }

    /// Returns the `seq` of the offer, which must be of this run and no other.
    async fn wait_for_run(&self, session: u64, after: u64, run: u64) -> Result<u64, Fault> {
        loop {
            let answer =
                self.request(session, &format!("commands?after={after}&wait={LONG_POLL_S}"), None, None).await?;
            match &decode::<Commands>(&answer)?.commands[..] {
                [] => {}
                [only] if matches!(&only.kind, CommandKind::Run(offered) if offered.run == run) => return Ok(only.seq),
                commands => return Err(FaultKind::Wrong.because(format!("run {run} was due, not {commands:?}"))),
            }
        }
    }
}
