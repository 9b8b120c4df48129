//! The state machine's one entry point.

use goalpost_schemas::internal::{Act, LoopAct, TurnDigest, Verdict};
use goalpost_schemas::{Ceilings, Event, Millis, Problem, ReasonCode, ToolUse};

use crate::fact::{Entry, Fact};
use crate::state::Session;
use crate::step::Step;

#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Events not seen before, each successful turn with the digest of its evidence.
    Events(&'a [(&'a Event, Option<&'a TurnDigest>)]),
    /// `fresh_id` names the goal if the act sets one.
    Act {
        act: &'a Act,
        ceilings: &'a Ceilings,
        fresh_id: &'a str,
    },
    Loop {
        act: &'a LoopAct,
        ceilings: &'a Ceilings,
    },
    Tool(&'a ToolUse),
    Verdict(&'a Verdict),
    /// Lets clocks fire.
    Wake,
    /// goalpost was down for this long since the session's last entry.
    Downtime(Millis),
    /// An input could not be applied.
    Broken,
}

#[derive(Debug)]
pub struct Decision {
    /// With the entries applied.
    pub session: Session,
    pub entries: Vec<Entry>,
}

/// Applies all of an input or none of it, then does what the loop calls for.
pub fn decide(session: &Session, input: Input, now: Millis) -> Result<Decision, Problem> {
    let mut step = Step::new(session, now);
    match input {
        Input::Events(events) => events.iter().try_for_each(|(event, digest)| step.host_event(event, *digest))?,
        Input::Act { act, ceilings, fresh_id } => step.act(act, ceilings, fresh_id)?,
        Input::Loop { act, ceilings } => step.act_on_loop(act, ceilings)?,
        Input::Tool(tool) => step.use_tool(tool)?,
        Input::Verdict(verdict) => step.take_verdict(verdict),
        Input::Wake => {}
        Input::Downtime(ms) => step.record(Fact::Downtime { ms }),
        Input::Broken => step.disarm(
            ReasonCode::InternalError,
            "goalpost could not apply an input; the driver's log has the cause. Resume the goal to go on.".into(),
        ),
    }
    // An input that comes with the end of an outage must be heard before any clock fires.
    if !matches!(input, Input::Downtime(_) | Input::Broken) {
        step.fire_clocks();
    }
    step.advance();
    Ok(step.into_decision())
}
