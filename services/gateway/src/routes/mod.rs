//! Every route of the API, with who may call it.

mod events;
mod evidence;
mod goal;
mod log;
mod loops;
mod overview;
mod paging;
mod system;
mod tenants;
mod tokens;

use goalpost_schemas::Role::{Admin, Agent, Host, Owner, Viewer};
use goalpost_schemas::{
    AtRevision, Block, Done, Event, GoalSettings, NewLoop, NewTenant, NewToken, Pause, Problem, Resume, ResumeAll,
    ResumeLoop, Role,
};
pub use system::Readiness;

use crate::api::Route;
use crate::settings::SettingsPatch;

const ADMIN: &[Role] = &[Admin];
const OWNER: &[Role] = &[Owner];
const READ_GOALS: &[Role] = &[Admin, Owner, Host, Viewer];
const READ_HISTORY: &[Role] = &[Admin, Owner, Viewer];
const READ_COMMANDS: &[Role] = &[Admin, Owner, Host];

pub fn all() -> Vec<Route> {
    [system(), tenants(), overview(), goal(), history(), loops(), hosts(), crate::page::routes()]
        .into_iter()
        .flatten()
        .collect()
}

fn system() -> Vec<Route> {
    vec![
        Route::new("GET /healthz", system::alive).named("alive", "Whether the process is alive").public(),
        Route::new("GET /readyz", system::ready).named("ready", "Whether a write could be committed").public(),
        Route::new("GET /v1/openapi.json", system::openapi).named("openapi", "This document").public(),
        Route::new("GET /v1/whoami", system::whoami)
            .named("whoami", "Describe this token")
            .roles(Role::ALL)
            .any_scope(),
        Route::new("GET /v1/status", system::status).named("status", "Partitions and queues").roles(ADMIN),
    ]
}

fn tenants() -> Vec<Route> {
    vec![
        Route::new("POST /v1/tenants", tenants::create)
            .named("create_tenant", "Create a tenant")
            .roles(ADMIN)
            .body::<NewTenant>(),
        Route::new("GET /v1/tenants", tenants::list)
            .named("list_tenants", "List tenants")
            .roles(ADMIN)
            .query::<paging::PageQuery>(),
        Route::new("GET /v1/tenants/{tenant}", tenants::get).named("get_tenant", "Read a tenant").roles(ADMIN),
        Route::new("PATCH /v1/tenants/{tenant}", tenants::edit)
            .named("edit_tenant", "Change a tenant's settings with a JSON merge patch; null restores a default")
            .roles(ADMIN)
            .body::<SettingsPatch>(),
        Route::new("DELETE /v1/tenants/{tenant}", tenants::delete)
            .named("delete_tenant", "Purge a tenant of all but its usage totals")
            .roles(ADMIN),
        Route::new("POST /v1/tenants/{tenant}/tokens", tokens::create)
            .named("create_token", "Issue a token; owners and hosts may issue only agent tokens")
            .roles(&[Admin, Owner, Host])
            .any_scope()
            .body::<NewToken>(),
        Route::new("GET /v1/tenants/{tenant}/tokens", tokens::list)
            .named("list_tokens", "List a tenant's tokens")
            .roles(ADMIN)
            .query::<paging::PageQuery>(),
        Route::new("DELETE /v1/tenants/{tenant}/tokens/{id}", tokens::revoke)
            .named("revoke_token", "Revoke a token and all that it issued; owners and hosts, only what they issued")
            .roles(&[Admin, Owner, Host])
            .any_scope(),
    ]
}

fn overview() -> Vec<Route> {
    vec![
        Route::new("GET /v1/goals", overview::goals)
            .named("list_goals", "List current goals, newest first")
            .roles(READ_GOALS)
            .query::<overview::GoalQuery>()
            .query::<paging::PageQuery>(),
        Route::new("GET /v1/goals/counts", overview::counts)
            .named("count_goals", "Count goals by phase and reason")
            .roles(READ_GOALS),
        Route::new("POST /v1/goals/resume", overview::resume_all)
            .named("resume_goals", "Resume every goal that stopped with one code")
            .roles(OWNER)
            .body::<ResumeAll>(),
        Route::new("GET /v1/usage", overview::usage)
            .named("get_usage", "Rounds, tokens and cost by day, source and model")
            .roles(&[Admin, Owner])
            .query::<overview::UsageQuery>(),
    ]
}

fn goal() -> Vec<Route> {
    vec![
        Route::new("POST /v1/sessions/{session}/goal", goal::set)
            .named("set_goal", "Set a goal in place of any current one; it needs an `objective`")
            .roles(OWNER)
            .body::<GoalSettings>(),
        Route::new("GET /v1/sessions/{session}/goal", goal::get).named("get_goal", "Read the goal").roles(READ_GOALS),
        Route::new("PATCH /v1/sessions/{session}/goal", goal::edit)
            .named("edit_goal", "Edit the goal; changed items become pending")
            .roles(OWNER)
            .body::<GoalSettings>(),
        Route::new("DELETE /v1/sessions/{session}/goal", goal::clear)
            .named("clear_goal", "Clear the goal")
            .roles(OWNER)
            .query::<AtRevision>()
            .body::<AtRevision>(),
        Route::new("POST /v1/sessions/{session}/goal/pause", goal::pause)
            .named("pause_goal", "Pause an active goal")
            .roles(OWNER)
            .body::<Pause>(),
        Route::new("POST /v1/sessions/{session}/goal/resume", goal::resume)
            .named("resume_goal", "Arm a paused, blocked or disarmed goal")
            .roles(OWNER)
            .body::<Resume>(),
        Route::new("POST /v1/sessions/{session}/goal/done", goal::done)
            .named("complete_goal", "Complete the goal on a person's word")
            .roles(OWNER)
            .body::<Done>(),
        Route::new("POST /v1/sessions/{session}/goal/block", goal::block)
            .named("block_goal", "Block the goal on a person's word")
            .roles(OWNER)
            .body::<Block>(),
        Route::new("POST /v1/sessions/{session}/goal/findings/{finding}/accept", goal::accept)
            .named("accept_finding", "Allow the change that a tamper finding names")
            .roles(OWNER)
            .body::<AtRevision>(),
        Route::new("DELETE /v1/sessions/{session}", goal::purge)
            .named("purge_session", "Purge the session of all but its usage totals")
            .roles(OWNER),
    ]
}

fn history() -> Vec<Route> {
    vec![
        Route::new("GET /v1/sessions/{session}/goal/report", goal::report)
            .named("get_report", "The goal's report")
            .roles(READ_HISTORY),
        Route::new("GET /v1/sessions/{session}/goal/diff", evidence::diff)
            .named("get_diff", "The diff of the goal's last turn")
            .roles(READ_HISTORY),
        Route::new("GET /v1/sessions/{session}/goal/checks", evidence::checks)
            .named("get_checks", "The check results of the goal's last turn, with their output")
            .roles(READ_HISTORY),
        Route::new("GET /v1/sessions/{session}/goal/calls/{call}", evidence::tool_call)
            .named("get_call", "A recent tool call, such as one that a verdict cites")
            .roles(READ_HISTORY),
        Route::new("GET /v1/sessions/{session}/log", log::read)
            .named("get_log", "A page of the log; with `Accept: text/event-stream`, a live stream")
            .roles(READ_HISTORY)
            .query::<log::LogQuery>(),
    ]
}

fn loops() -> Vec<Route> {
    vec![
        Route::new("GET /v1/loops", loops::list)
            .named("list_loops", "List the tenant's active, paused and blocked loops")
            .roles(READ_GOALS)
            .query::<paging::PageQuery>(),
        Route::new("POST /v1/sessions/{session}/loops", loops::set)
            .named("set_loop", "Make a loop, in place of any of the same name")
            .roles(OWNER)
            .body::<NewLoop>(),
        Route::new("GET /v1/sessions/{session}/loops", loops::of_session)
            .named("get_loops", "The session's loops, recently ended ones included")
            .roles(READ_GOALS),
        Route::new("GET /v1/sessions/{session}/loops/{name}", loops::get)
            .named("get_loop", "Read a loop")
            .roles(READ_GOALS),
        Route::new("DELETE /v1/sessions/{session}/loops/{name}", loops::stop)
            .named("stop_loop", "Stop a loop")
            .roles(OWNER),
        Route::new("POST /v1/sessions/{session}/loops/{name}/pause", loops::pause)
            .named("pause_loop", "Pause a loop")
            .roles(OWNER),
        Route::new("POST /v1/sessions/{session}/loops/{name}/resume", loops::resume)
            .named("resume_loop", "Resume a loop")
            .roles(OWNER)
            .body::<ResumeLoop>(),
        Route::new("POST /v1/sessions/{session}/loops/{name}/now", loops::now)
            .named("run_loop_now", "Make a loop due")
            .roles(OWNER),
    ]
}

fn hosts() -> Vec<Route> {
    vec![
        Route::new("POST /v1/sessions/{session}/events", events::post)
            .named("post_events", "Apply events in order, all or none; with `after` or `wait`, then poll for commands")
            .roles(&[Owner, Host])
            .query::<events::PollQuery>()
            .body::<Vec<Event>>(),
        Route::new("GET /v1/sessions/{session}/commands", events::commands)
            .named("get_commands", "Poll for the commands in force")
            .roles(READ_COMMANDS)
            .query::<events::PollQuery>(),
        Route::new("GET /v1/commands", events::all_commands)
            .named("follow_commands", "Stream the tenant's commands: those in force, then new ones")
            .roles(READ_COMMANDS),
        Route::new("GET /v1/sessions/{session}/tools", goal::tools)
            .named("list_tools", "The agent's tools; none unless the goal is active, paused or blocked")
            .roles(&[Admin, Owner, Host, Agent]),
        Route::new("POST /v1/sessions/{session}/tools/{tool}", goal::use_tool)
            .named("call_tool", "Call a tool with input that matches its `input_schema`")
            .roles(&[Owner, Host, Agent])
            .body::<serde_json::Map<String, serde_json::Value>>(),
    ]
}

fn unexpected_reply() -> Problem {
    Problem::new(500, "internal_error", "the driver's reply does not fit the request")
}
