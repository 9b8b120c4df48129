//! What the user asked for, and the bounds on it.

use goalpost_schemas::{Ceilings, GoalSettings, LimitChanges, Limits, MAX_NAME_BYTES, Problem, json};
use serde::{Deserialize, Serialize};

use crate::ceilings::changed_limit;
use crate::state::is_default;

const KIB: usize = 1024;
const MAX_OBJECTIVE_BYTES: usize = 64 * KIB;
const MAX_CONTEXT_BYTES: usize = 256 * KIB;
const MAX_CRITERIA: usize = 100;
const MAX_CHECKS: usize = 32;
const MAX_GLOBS: usize = 256;
const MAX_LINE_BYTES: usize = 8 * KIB;
/// As JSON, so that a round's command always fits a NATS message.
const MAX_TERMS_BYTES: usize = 400 * KIB;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub objective: String,
    #[serde(skip_serializing_if = "is_default")]
    pub acceptance: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub complete_when_checks_pass: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub context: Option<String>,
    pub limits: Limits,
}

impl Terms {
    pub(crate) fn changed(&self, settings: &GoalSettings, ceilings: &Ceilings) -> Result<Self, Problem> {
        fn or_old<T: Clone>(new: &Option<T>, old: &T) -> T {
            new.as_ref().unwrap_or(old).clone()
        }
        let terms = Self {
            objective: or_old(&settings.objective, &self.objective),
            acceptance: or_old(&settings.acceptance, &self.acceptance),
            checks: or_old(&settings.checks, &self.checks),
            protect: or_old(&settings.protect, &self.protect),
            complete_when_checks_pass: or_old(&settings.complete_when_checks_pass, &self.complete_when_checks_pass),
            name: or_old(&settings.name, &self.name),
            context: or_old(&settings.context, &self.context),
            limits: changed_limits(&self.limits, settings.limits.as_ref(), ceilings)?,
        };
        terms.check().map(|()| terms)
    }

    fn check(&self) -> Result<(), Problem> {
        required("objective", &self.objective, MAX_OBJECTIVE_BYTES)?;
        optional("name", &self.name, MAX_NAME_BYTES)?;
        optional("context", &self.context, MAX_CONTEXT_BYTES)?;
        list("acceptance", &self.acceptance, MAX_CRITERIA)?;
        list("checks", &self.checks, MAX_CHECKS)?;
        list("protect", &self.protect, MAX_GLOBS)?;
        if self.checks.iter().any(|check| check.contains('\0')) {
            return Err(Problem::invalid("checks: a shell command cannot hold a NUL character"));
        }
        if self.complete_when_checks_pass && self.checks.is_empty() {
            return Err(Problem::invalid("complete_when_checks_pass needs at least one of `checks`"));
        }
        if json::write(self).len() > MAX_TERMS_BYTES {
            let parts = "objective, acceptance, checks, protect and context";
            return Err(Problem::too_large(format!("{parts} may hold {MAX_TERMS_BYTES} bytes together")));
        }
        Ok(())
    }
}

pub(crate) fn required(field: &str, text: &str, max_bytes: usize) -> Result<(), Problem> {
    if text.trim().is_empty() {
        return Err(Problem::invalid(format!("{field} is required, and must not be blank")));
    }
    bounded(field, text, max_bytes)
}

pub(crate) fn optional(field: &str, text: &Option<String>, max_bytes: usize) -> Result<(), Problem> {
    text.iter().try_for_each(|text| bounded(field, text, max_bytes))
}

fn bounded(field: &str, text: &str, max_bytes: usize) -> Result<(), Problem> {
    if text.len() > max_bytes {
        return Err(Problem::invalid(format!("{field} is {} bytes long; the limit is {max_bytes}", text.len())));
    }
    Ok(())
}

fn list(field: &str, lines: &[String], max_lines: usize) -> Result<(), Problem> {
    if lines.len() > max_lines {
        return Err(Problem::invalid(format!("{field} has {} entries; the limit is {max_lines}", lines.len())));
    }
    (lines.iter().enumerate())
        .try_for_each(|(index, line)| required(&format!("{field}[{index}]"), line, MAX_LINE_BYTES))
}

pub(crate) fn changed_limits(
    old: &Limits,
    changes: Option<&LimitChanges>,
    ceilings: &Ceilings,
) -> Result<Limits, Problem> {
    let unchanged = LimitChanges::default();
    let changes = changes.unwrap_or(&unchanged);
    macro_rules! changed {
        ($field:ident) => {
            changed_limit(stringify!($field), old.$field, changes.$field, ceilings.$field)?
        };
    }
    let max_rounds = changes.max_rounds.map(Some);
    let max_rounds = changed_limit("max_rounds", Some(old.max_rounds), max_rounds, ceilings.max_rounds)?;
    Ok(Limits {
        max_rounds: max_rounds.unwrap_or(old.max_rounds),
        max_stalls: changed!(max_stalls),
        max_failures: changed!(max_failures),
        max_silence_s: changed!(max_silence_s),
        round_timeout_s: changed!(round_timeout_s),
        max_tokens: changed!(max_tokens),
        max_cost_usd: changed!(max_cost_usd),
        max_runtime_s: changed!(max_runtime_s),
    })
}
