//! Loops, with real shells and real agents. The agents' model is scripted.

mod agents;
mod shell;

use goalpost_client::Session;
use goalpost_schemas::{Loop, ReasonCode};
use goalpost_testkit::{Outcome, eventually};

use crate::adapters::world::World;

/// `goalpost loop` with these words, split as a shell would.
async fn run(world: &World, words: &str) -> Outcome {
    goalpost_testkit::outcome(world.command().arg("loop").args(shlex::split(words).unwrap())).await
}

/// The directory's last loop.
async fn last(world: &World) -> Option<Loop> {
    let listed = run(world, "list --json").await;
    serde_json::from_str::<goalpost_schemas::Loops>(&listed.stdout).ok()?.loops.pop()
}

async fn ended(session: &Session, name: &str) -> (Loop, ReasonCode) {
    let probe = async || session.get_loop(name).await.ok().filter(|state| state.reason.is_some() && !state.running);
    let state = eventually(&format!("the end of loop {name}"), probe).await;
    let code = state.reason.as_ref().unwrap().code;
    (state, code)
}

fn read(world: &World, file: &str) -> String {
    std::fs::read_to_string(world.project.join(file)).unwrap_or_default()
}

fn write(world: &World, file: &str, text: &str) {
    std::fs::write(world.project.join(file), text).unwrap();
}

async fn until_lines(world: &World, file: &str, count: usize) {
    eventually(&format!("{count} lines in {file}"), async || {
        (read(world, file).lines().count() >= count).then_some(())
    })
    .await;
}
