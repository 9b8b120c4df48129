//! A tenant's ceilings on the limits of its goals and loops.

use std::fmt::Display;

use goalpost_schemas::{Ceilings, Problem};

/// A limit that was asked for is refused above its ceiling. One that was not is lowered to it.
pub(crate) fn changed_limit<T: Copy + Default + PartialOrd + Display>(
    field: &str,
    old: Option<T>,
    change: Option<Option<T>>,
    ceiling: Option<T>,
) -> Result<Option<T>, Problem> {
    let value = change.unwrap_or(old);
    if value.is_some_and(|value| value <= T::default()) {
        return Err(Problem::invalid(format!("limits.{field} must be greater than 0")));
    }
    match ceiling.filter(|ceiling| value.is_none_or(|value| value > *ceiling)) {
        Some(ceiling) if change.is_some() => {
            Err(Problem::new(422, "above_ceiling", format!("limits.{field} may be at most {ceiling} for this tenant")))
        }
        lowered => Ok(lowered.or(value)),
    }
}

/// What a goal or a loop has used of the limits that a resume does not reset.
pub(crate) struct Used {
    /// Absent for runs that no ceiling counts.
    pub rounds: Option<u64>,
    pub tokens: u64,
    /// Absent for a loop, which has no such limit.
    pub cost_usd: Option<f64>,
    pub runtime_s: u64,
}

impl Used {
    /// Refuses a resume. `advice` asks for a higher limit, so it is given only if the ceilings allow one.
    pub fn refuse_resume(&self, advice: &str, ceilings: &Ceilings) -> Problem {
        let count = |limit, used: Option<u64>, ceiling: Option<u64>| {
            used.zip(ceiling)
                .filter(|(used, ceiling)| used >= ceiling)
                .map(|(_, ceiling)| format!("{ceiling} on {limit}"))
        };
        let cost = self.cost_usd.zip(ceilings.max_cost_usd).filter(|(used, ceiling)| reaches(*used, *ceiling));
        let spent = count("max_rounds", self.rounds, ceilings.max_rounds)
            .or(count("max_tokens", Some(self.tokens), ceilings.max_tokens))
            .or(cost.map(|(_, ceiling)| format!("{ceiling} on max_cost_usd")))
            .or(count("max_runtime_s", Some(self.runtime_s), ceilings.max_runtime_s));
        let cause = spent.map(|ceiling| {
            format!(
                "It has reached this tenant's ceiling of {ceiling}. Start a new one, or ask the admin to raise that."
            )
        });
        Problem::new(409, "limit_spent", format!("cannot resume. {}", cause.as_deref().unwrap_or(advice)))
    }
}

/// A sum of floats may fall short of the limit that it reaches on paper.
pub(crate) fn reaches(cost_usd: f64, limit: f64) -> bool {
    cost_usd >= limit * (1.0 - 1e-9)
}
