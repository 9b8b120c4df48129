//! What a person may do to a loop. The agent may do nothing.

use std::path::{Component, Path};

use goalpost_schemas::internal::LoopAct;
use goalpost_schemas::{
    Actor, Ceilings, LoopKind, LoopLimitChanges, LoopLimits, LoopOptions, NewLoop, Phase, Problem, ReasonCode, json,
};

use super::{LoopState, LoopTerms};
use crate::ceilings::{Used, changed_limit};
use crate::fact::Fact;
use crate::step::Step;
use crate::terms::required;

const MAX_LOOPS: usize = 16;
const MAX_NAME_BYTES: usize = 64;
const MAX_LOOP_BYTES: usize = 32 * 1024;
const MAX_INTERVAL_S: u64 = 366 * 24 * 3600;
const DEFAULT_MAX_RUNS: u64 = 100;
const DEFAULT_TIMEOUT_S: u64 = 7200;

impl Step {
    pub(crate) fn act_on_loop(&mut self, act: &LoopAct, ceilings: &Ceilings) -> Result<(), Problem> {
        match act {
            LoopAct::Set(new) => self.set_loop(new, ceilings)?,
            LoopAct::Pause { name } => {
                self.loop_in(name, &[Phase::Active], "pause")?;
                self.stop_loop(Actor::User, name, Phase::Paused, ReasonCode::User, "You paused it.".to_owned());
            }
            LoopAct::Resume { name, limits } => self.resume_loop(name, limits, ceilings)?,
            LoopAct::Now { name } => {
                self.loop_in(name, &[Phase::Active], "run")?;
                self.record_as(Actor::User, Fact::LoopDue { name: name.clone(), at: self.now });
            }
            LoopAct::Stop { name } => {
                self.loop_in(name, Phase::OPEN, "stop")?;
                self.stop_loop(Actor::User, name, Phase::Cleared, ReasonCode::User, "You stopped it.".to_owned());
                self.interrupt_run(name);
            }
        }
        Ok(())
    }

    fn loop_in(&self, name: &str, allowed: &[Phase], verb: &str) -> Result<&LoopState, Problem> {
        match self.session.loops.by_name(name) {
            Some(state) if allowed.contains(&state.phase) => Ok(state),
            Some(state) => Err(Problem::new(409, "wrong_phase", format!("cannot {verb}: the loop is {}", state.phase))),
            None => Err(Problem::no_loop(name)),
        }
    }

    fn resume_loop(&mut self, name: &str, changes: &LoopLimitChanges, ceilings: &Ceilings) -> Result<(), Problem> {
        let state = self.loop_in(name, &[Phase::Paused, Phase::Blocked, Phase::Completed], "resume")?;
        let limits = changed_limits(&state.terms, changes, ceilings)?;
        self.record_as(Actor::User, Fact::LoopResumed { name: name.to_owned(), limits });

        let state = self.loop_in(name, Phase::OPEN, "resume")?;
        let Some((_, _, reached)) = state.reached_limit(self.now) else { return Ok(()) };
        let (rounds, runtime_s) = (state.terms.spends().then_some(state.runs), state.runtime.elapsed(self.now) / 1000);
        let used = Used { rounds, tokens: state.usage.total(), cost_usd: None, runtime_s };
        Err(used.refuse_resume(&format!("{reached} Resume with a higher limit."), ceilings))
    }

    fn set_loop(&mut self, new: &NewLoop, ceilings: &Ceilings) -> Result<(), Problem> {
        let loops = &self.session.loops;
        if loops.host_kinds.as_ref().is_some_and(|kinds| !kinds.contains(&new.kind)) {
            return Err(Problem::invalid(format!("kind: this session's host cannot run `{}` loops", new.kind)));
        }
        let numbered = (2..).map(|number| format!("{}-{number}", new.kind));
        let is_free = |name: &String| loops.by_name(name).is_none_or(|state| !state.phase.is_open());
        let name = new.name.clone().or_else(|| [new.kind.to_string()].into_iter().chain(numbered).find(is_free));
        let terms = terms(name.unwrap_or_default(), new, ceilings)?;
        let evicts = if loops.all.len() < MAX_LOOPS || loops.by_name(&terms.name).is_some() {
            None
        } else {
            let full = || Problem::new(409, "too_many_loops", format!("a session has at most {MAX_LOOPS} loops"));
            Some(loops.all.iter().find(|state| !state.phase.is_open()).ok_or_else(full)?.terms.name.clone())
        };
        self.withdraw_run();
        self.interrupt_run(&terms.name);
        self.record_as(Actor::User, Fact::LoopSet { settings: Box::new(terms), evicts });
        Ok(())
    }
}

/// Why a session would refuse this loop, whatever its tenant and its host.
pub fn check_loop(new: &NewLoop) -> Result<(), Problem> {
    terms(new.name.clone().unwrap_or_else(|| new.kind.to_string()), new, &Ceilings::default()).map(drop)
}

fn terms(name: String, new: &NewLoop, ceilings: &Ceilings) -> Result<LoopTerms, Problem> {
    required("name", &name, MAX_NAME_BYTES)?;
    if !name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_') {
        return Err(Problem::invalid("name may hold only letters, digits, `-` and `_`"));
    }
    if new.interval_s > MAX_INTERVAL_S {
        return Err(Problem::invalid("interval_s may be at most a year"));
    }
    check_options(new.kind, &new.options)?;
    if new.kind != LoopKind::Compact && new.options.prompt_file.is_none() {
        required("text", &new.text, MAX_LOOP_BYTES)?;
    }
    // A shell loop with an interval costs no tokens and cannot spin, so only it may go on for ever by default.
    let max_runs = (new.kind != LoopKind::Shell || new.interval_s == 0).then_some(DEFAULT_MAX_RUNS);
    let limits = LoopLimits { max_runs, timeout_s: Some(DEFAULT_TIMEOUT_S), ..LoopLimits::default() };
    let (text, options) = (new.text.clone(), new.options.clone());
    let mut terms = LoopTerms { name, kind: new.kind, interval_s: new.interval_s, text, options, limits };
    terms.limits = changed_limits(&terms, &new.limits, ceilings)?;
    if json::write(&terms).len() > MAX_LOOP_BYTES {
        return Err(Problem::too_large(format!("a loop's text and options may hold {MAX_LOOP_BYTES} bytes together")));
    }
    Ok(terms)
}

fn check_options(kind: LoopKind, options: &LoopOptions) -> Result<(), Problem> {
    let LoopOptions { preflight, verify, postrun, notify, until, .. } = options;
    let texts =
        [("preflight", preflight), ("verify", verify), ("postrun", postrun), ("notify", notify), ("until", until)];
    for (field, text) in texts {
        text.iter().try_for_each(|text| required(&format!("options.{field}"), text, MAX_LOOP_BYTES))?;
    }
    let paths = [
        ("prompt_file", options.prompt_file.as_slice()),
        ("include_files", &options.include_files),
        ("progress_file", options.progress_file.as_slice()),
        ("stop_file", options.stop_file.as_slice()),
        ("watch", &options.watch),
    ];
    let is_inside = |path: &String| {
        let mut parts = Path::new(path).components();
        !path.is_empty()
            && !path.contains('\0')
            && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    for (field, paths) in paths {
        if let Some(path) = paths.iter().find(|path| !is_inside(path)) {
            return Err(Problem::invalid(format!("options.{field}: {path:?} is not a path inside the workspace")));
        }
        if !paths.is_empty() && matches!(field, "prompt_file" | "include_files") && !kind.sends_text() {
            return Err(Problem::invalid(format!("options.{field}: a `{kind}` loop sends no prompt")));
        }
    }
    Ok(())
}

fn changed_limits(terms: &LoopTerms, changes: &LoopLimitChanges, ceilings: &Ceilings) -> Result<LoopLimits, Problem> {
    let (old, spends) = (&terms.limits, terms.spends());
    let limits = LoopLimits {
        max_runs: changed_limit("max_runs", old.max_runs, changes.max_runs, ceilings.max_rounds.filter(|_| spends))?,
        max_failures: changed_limit("max_failures", old.max_failures, changes.max_failures, ceilings.max_failures)?,
        max_tokens: changed_limit("max_tokens", old.max_tokens, changes.max_tokens, ceilings.max_tokens)?,
        max_runtime_s: changed_limit(
            "max_runtime_s",
            old.max_runtime_s,
            changes.max_runtime_s,
            ceilings.max_runtime_s,
        )?,
        timeout_s: changed_limit("timeout_s", old.timeout_s, changes.timeout_s, ceilings.round_timeout_s)?,
    };
    // A host may report no tokens, so they alone are no bound.
    if spends && limits.max_runs.is_none() && limits.max_runtime_s.is_none() {
        return Err(Problem::invalid("limits.max_runs: a loop that calls a model needs max_runs or max_runtime_s"));
    }
    Ok(limits)
}
