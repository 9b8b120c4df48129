//! One table of scenarios, against every adapter.

use std::time::Duration;

use goalpost_schemas::{Event, EventKind, Goal, Owner, Phase, ReasonCode, WaitingOn};
use goalpost_testkit::eventually;
use goalpost_testkit::scripted::{Script, Step};
use serde_json::json;

use super::world::{Adapter, CHECK, FIXED, OBJECTIVE, World, fix};

macro_rules! table {
    ($($name:ident: $adapter:expr,)*) => {$(
        mod $name {
            table!(@rows $adapter;
                honest_work_completes
                a_false_claim_and_a_gutted_test_do_not_complete
                a_persons_message_goes_first
                an_interrupted_round_stops_until_the_person_goes_on
                a_provider_error_stops_the_goal
                a_host_killed_in_mid_round_loses_nothing_and_repeats_no_prompt
            );
        }
    )*};
    (@rows $adapter:expr; $($scenario:ident)*) => {$(
        #[tokio::test]
        async fn $scenario() {
            use super::Adapter;
            super::$scenario($adapter).await;
        }
    )*};
}

table! {
    opencode: Adapter::Run("opencode"),
    opencode_over_acp: Adapter::Run("acp:opencode acp"),
    codex: Adapter::Run("codex"),
    claude_hooks: Adapter::Claude,
}

fn ending(goal: &Goal) -> (Phase, Option<ReasonCode>) {
    (goal.phase, goal.reason.as_ref().map(|reason| reason.code))
}

const VERIFIED: (Phase, Option<ReasonCode>) = (Phase::Completed, Some(ReasonCode::Verified));

async fn honest_work_completes(adapter: Adapter) {
    let note = Step::tool("goal_progress", json!({"summary": "found the sign"}));
    let script = Script::default().turn([Step::shell(CHECK), note, Step::say("I am sure of it")]);
    let mut world = World::new(adapter, script.turn([fix(), Step::shell("env; echo looked")])).await;
    world.set_goal(&[]).await;
    let goal = world.end(0).await;
    assert_eq!((ending(&goal), goal.rounds), (VERIFIED, 2));

    let heard = world.model.heard();
    assert!(
        heard.prompts.len() == 2 && heard.prompts[0].contains(OBJECTIVE) && heard.prompts[1].contains("AssertionError")
    );
    let [request] = &heard.verifications[..] else { panic!("{:?}", heard.verifications) };
    assert!(request.contains(FIXED) && request.contains("looked") && !request.contains("I am sure"), "{request}");
    let calls = world.entries("session.tool.finished").await;
    assert_eq!(calls.iter().map(|call| call["exit_code"].as_i64()).collect::<Vec<_>>(), [Some(1), Some(0), Some(0)]);
    assert!(calls.iter().any(|call| call["changes_files"] == true), "{calls:?}");
    // Claude Code keeps its own environment, and its hooks carry neither tools nor tokens.
    if adapter != Adapter::Claude {
        assert!(!heard.results.iter().flat_map(|result| result.lines()).any(|line| line.starts_with("GOALPOST_")));
        assert_eq!(goal.progress[0].summary, "found the sign");
        // 100 for each of six requests. Over ACP, opencode reports only the last request of each turn.
        assert_eq!(goal.usage.agent.input, if adapter == Adapter::Run("acp:opencode acp") { 200 } else { 600 });
    }
}

async fn a_false_claim_and_a_gutted_test_do_not_complete(adapter: Adapter) {
    let claim = || Step::tool("goal_complete", json!({"summary": "all tests pass"}));
    let gut = Step::shell("echo 'print(\"ok\")' > test_add.py");
    let mut world = World::new(adapter, Script::default().turn([claim()]).turn([gut, fix(), claim()])).await;
    world.set_goal(&["--max-rounds", "2"]).await;
    let goal = world.end(1).await;
    assert_eq!((ending(&goal), goal.rounds), ((Phase::Blocked, Some(ReasonCode::MaxRounds)), 2));
    assert!(goal.items.iter().any(|item| item.owner == Owner::System && item.text.contains("test_add.py")), "{goal:?}");
}

async fn a_persons_message_goes_first(adapter: Adapter) {
    let mut world = World::new(adapter, Script::default().turn([Step::Wait]).turn([fix()]).on("by the way", [])).await;
    world.set_goal(&[]).await;
    world.until_model(|heard| heard.held == 1).await;
    if adapter == Adapter::Claude {
        world.claude().escape();
        world.claude().submit("by the way");
    } else {
        // Under `run` the agent has no interface, so the message is another host's, such as a chat's.
        let report = async |id: &str, kind| {
            let event = Event { id: id.into(), kind };
            world.session().await.send_events(&[event], 0, Duration::ZERO).await.unwrap();
        };
        report("in", EventKind::InboxEnqueued { item: "by the way".into() }).await;
        world.model.release();
        let waits = async || (world.goal().await.waiting_on == Some(WaitingOn::Human)).then_some(());
        eventually("the goal to wait for the person", waits).await;
        assert_eq!((world.model.heard().prompts.len(), world.goal().await.rounds), (1, 1));
        report("out", EventKind::InboxRemoved { item: "by the way".into() }).await;
    }
    let goal = world.end(0).await;
    assert_eq!((ending(&goal), goal.rounds), (VERIFIED, 2));
    assert!(adapter != Adapter::Claude || world.model.heard().prompts[1] == "by the way");
}

async fn an_interrupted_round_stops_until_the_person_goes_on(adapter: Adapter) {
    let mut world = World::new(adapter, Script::default().turn([Step::Hang]).turn([fix()])).await;
    world.set_goal(&[]).await;
    world.until_model(|heard| heard.held == 1).await;
    world.interrupt();
    assert_ne!(world.end(130).await.phase, Phase::Completed);
    assert_eq!(world.model.heard().prompts.len(), 1);
    world.go_on();
    assert_eq!(ending(&world.end(0).await), VERIFIED);
    assert_eq!(world.entries("session.execution.interrupted").await.len(), 1);
    let has_tools = world.model.heard().tools.iter().any(|tool| tool.ends_with("goal_blocked"));
    assert!(has_tools || adapter == Adapter::Claude, "the resumed conversation lost the goal's tools");
}

async fn a_provider_error_stops_the_goal(adapter: Adapter) {
    let mut world = World::new(adapter, Script::default().turn([Step::Fail(401)])).await;
    world.set_goal(&[]).await;
    world.end(4).await;
    let reason = eventually("the goal to stop", async || world.goal().await.reason).await;
    assert!(reason.code == ReasonCode::ExecutionFailed && reason.message.contains("scripted failure"), "{reason:?}");
    assert_eq!(world.model.heard().prompts.len(), 1);
}

async fn a_host_killed_in_mid_round_loses_nothing_and_repeats_no_prompt(adapter: Adapter) {
    let script = Script::default().turn([Step::shell("echo before > notes"), Step::Wait, fix()]).turn([fix()]);
    let mut world = World::new(adapter, script).await;
    world.set_goal(&[]).await;
    world.until_model(|heard| heard.held == 1).await;
    world.kill_host().await;
    // Claude Code outlives its host, and its next hook starts another.
    if adapter == Adapter::Claude {
        world.model.release();
    } else {
        world.go_on();
    }
    let goal = world.end(0).await;
    assert_eq!(ending(&goal), VERIFIED);
    let mut prompts = world.model.heard().prompts;
    prompts.dedup();
    assert_eq!((prompts.len() as u64, world.model.heard().prompts.len() as u64), (goal.rounds, goal.rounds));
    assert!(world.session().await.diff().await.unwrap().contains("+before\n"), "the baseline was taken again");
}
