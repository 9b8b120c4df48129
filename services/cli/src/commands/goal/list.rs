//! `goalpost goal list`.

use goalpost_client::{Client, GoalQuery};
use goalpost_schemas::{GoalPage, ListedGoal, Phase, ReasonCode, TurnState, WaitingOn};

use super::status::state;
use crate::goal_flags::count;
use crate::output::{Format, brief, harmless, remark, since, table};

/// Goals asked for in one request.
const PAGE: u64 = 200;

#[derive(clap::Args)]
#[group(id = "list")]
pub struct Args {
    /// Only goals whose name, objective or session holds this text
    search: Option<String>,
    /// Only this phase: active, paused, blocked or completed
    #[arg(long)]
    phase: Option<Phase>,
    /// Only goals that stopped with this code, such as no_progress
    #[arg(long)]
    code: Option<ReasonCode>,
    /// The most goals to print
    #[arg(long, short = 'n', default_value = "50", value_name = "N", value_parser = count)]
    limit: u64,
    /// Go on from the `next_cursor` of an earlier listing
    #[arg(long)]
    cursor: Option<String>,
}

pub async fn run(args: &Args, client: &Client, format: Format) -> anyhow::Result<()> {
    let mut found = GoalPage { goals: Vec::new(), next_cursor: args.cursor.clone() };
    loop {
        let wanted = args.limit.saturating_sub(found.goals.len() as u64).min(PAGE) as usize;
        let (search, cursor) = (args.search.clone(), found.next_cursor.take());
        let page = client
            .goals(&GoalQuery { phase: args.phase, code: args.code, search, limit: Some(wanted), cursor })
            .await?;
        found.goals.extend(page.goals);
        found.next_cursor = page.next_cursor;
        if found.next_cursor.is_none() || found.goals.len() as u64 >= args.limit {
            break;
        }
    }
    format.show(&found, |found| match found.goals.as_slice() {
        [] => "No goals.".to_owned(),
        goals => table(["TENANT", "SESSION", "STATE", "WHY", "ROUNDS", "IDLE", "GOAL"], goals.iter().map(row)),
    })?;
    if found.next_cursor.is_some() && !format.json {
        remark("There are more: raise --limit, or narrow the list.");
    }
    Ok(())
}

fn row(ListedGoal { tenant, goal }: &ListedGoal) -> [String; 7] {
    let waiting = || match goal.waiting_on? {
        WaitingOn::Agent if goal.turn == Some(TurnState::Offered) => Some("waits for a host".to_owned()),
        awaited => Some(format!("waits on {awaited}")),
    };
    [
        tenant.to_string(),
        // Whole and with its spaces, so that it can be passed to --session.
        harmless(goal.session.as_str()),
        state(goal),
        goal.reason.as_ref().map(|reason| reason.code.to_string()).or_else(waiting).unwrap_or_default(),
        format!("{}/{}", goal.rounds, goal.limits.max_rounds),
        since(goal.updated_at),
        brief(goal.name.as_ref().unwrap_or(&goal.objective), 60),
    ]
}
