//! Decides when a provider may get its next call: by the quotas that were set, and by what its 429s show.

use goalpost_schemas::{Millis, SlowedProvider};

use crate::messages::Ticket;

const SECOND: Millis = 1000;
/// Timers are coarse, so requests may bunch by this much.
const REQUEST_BURST: Millis = 10;
const TOKEN_BURST: Millis = SECOND;
/// This many 429s with no answer between them are about the provider, not about one request.
const STREAK_TO_PAUSE: u32 = 8;
const DEFAULT_PAUSE: Millis = SECOND;
const MAX_PAUSE: Millis = 60 * SECOND;
/// What a provider showed is forgotten after this long without a call.
const MEMORY: Millis = 3 * MAX_PAUSE;
/// A second with this many 429s, above a twentieth of its calls, sets a pace.
const REFUSALS_TO_PACE: u32 = 3;
/// A pace is lifted after this many seconds that needed no cut.
const CALM_SECONDS_TO_LIFT: u32 = 12;

/// Spaces units evenly. It goes into debt, so that a request larger than the burst still passes, and it can be
/// corrected once the real cost is known.
#[derive(Clone, Copy, Debug)]
struct Rate {
    per_second: f64,
    burst: Millis,
    paid_until: f64,
}

impl Rate {
    fn new(per_second: f64, burst: Millis) -> Self {
        Self { per_second, burst, paid_until: 0.0 }
    }

    fn opens_at(&self) -> Millis {
        (self.paid_until.ceil() as Millis).saturating_sub(self.burst)
    }

    fn charge(&mut self, units: f64, now: Millis) {
        self.paid_until = self.paid_until.max(now as f64) + units * SECOND as f64 / self.per_second;
    }
}

/// A provider's quotas. Tenants whose settings name the same model, key and quotas share them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    /// Absent for the deployment's verifier.
    pub model: Option<String>,
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
}

#[derive(Debug)]
pub struct Gate {
    model: Option<String>,
    requests: Option<Rate>,
    tokens: Option<Rate>,
    pace: Option<Rate>,
    calm_seconds: u32,
    second: Second,
    streak: Option<Streak>,
    paused_until: Millis,
}

/// The calls of the current second.
#[derive(Debug, Default)]
struct Second {
    began: Millis,
    sent: u32,
    refused: u32,
}

/// 429s with no answer between them.
#[derive(Debug)]
struct Streak {
    began: Millis,
    last: Millis,
    ticket: Ticket,
    length: u32,
}

impl Gate {
    pub fn new(quota: Quota) -> Self {
        let rate =
            |per_minute: Option<u64>, burst| per_minute.map(|count| Rate::new(count.max(1) as f64 / 60.0, burst));
        Self {
            requests: rate(quota.requests_per_minute, REQUEST_BURST),
            tokens: rate(quota.tokens_per_minute, TOKEN_BURST),
            model: quota.model,
            pace: None,
            calm_seconds: 0,
            second: Second::default(),
            streak: None,
            paused_until: 0,
        }
    }

    pub fn opens_at(&self) -> Millis {
        [&self.requests, &self.tokens, &self.pace]
            .into_iter()
            .flatten()
            .map(Rate::opens_at)
            .fold(self.paused_until, u64::max)
    }

    /// Lets one call through.
    pub fn pass(&mut self, estimated_tokens: u64, now: Millis) {
        if now >= self.second.began + SECOND {
            self.adapt(now);
        }
        self.second.sent += 1;
        [&mut self.requests, &mut self.pace].into_iter().flatten().for_each(|rate| rate.charge(1.0, now));
        self.correct_tokens(0, estimated_tokens, now);
    }

    pub fn correct_tokens(&mut self, estimated: u64, counted: u64, now: Millis) {
        if let Some(tokens) = &mut self.tokens {
            tokens.charge(counted as f64 - estimated as f64, now);
        }
    }

    pub fn answered(&mut self) {
        self.streak = None;
    }

    pub fn refused(&mut self, ticket: Ticket, retry_after: Option<Millis>, now: Millis) {
        self.second.refused += 1;
        self.streak.take_if(|streak| now > streak.last + MEMORY);
        let streak = self.streak.get_or_insert(Streak { began: now, last: now, ticket, length: 1 });
        streak.length += u32::from(streak.ticket != ticket);
        (streak.ticket, streak.last) = (ticket, now);
        if streak.length >= STREAK_TO_PAUSE {
            self.paused_until = self.paused_until.max(now + retry_after.unwrap_or(DEFAULT_PAUSE).min(MAX_PAUSE));
        }
    }

    /// For how long the provider has answered nothing but 429.
    pub fn refusing_for(&self) -> Millis {
        self.streak
            .as_ref()
            .filter(|streak| streak.length >= STREAK_TO_PAUSE)
            .map_or(0, |streak| streak.last - streak.began)
    }

    /// Whether a new gate would behave the same.
    pub fn is_at_rest(&self, now: Millis) -> bool {
        now > self.opens_at().max(self.second.began) + MEMORY
    }

    pub fn slowed(&self, now: Millis) -> Option<SlowedProvider> {
        let paused_ms = self.paused_until.saturating_sub(now);
        let requests_per_second = self.pace.filter(|_| !self.is_at_rest(now)).map(|pace| pace.per_second);
        (paused_ms > 0 || requests_per_second.is_some()).then(|| SlowedProvider {
            model: self.model.clone(),
            paused_ms,
            requests_per_second,
        })
    }

    /// Cuts the pace to what the provider took in the second that ended, or raises it: gently at first, then fast.
    fn adapt(&mut self, now: Millis) {
        let Second { began, sent, refused } =
            std::mem::replace(&mut self.second, Second { began: now, sent: 0, refused: 0 });
        let taken = f64::from(sent.saturating_sub(refused).max(1));
        let too_fast = refused * 20 > sent;
        match &mut self.pace {
            _ if now > began + MEMORY => self.pace = None,
            None if too_fast && refused >= REFUSALS_TO_PACE => self.pace = Some(Rate::new(taken, REQUEST_BURST)),
            None => {}
            Some(pace) if too_fast => pace.per_second = taken.max(pace.per_second / 2.0),
            Some(_) if self.calm_seconds == CALM_SECONDS_TO_LIFT => self.pace = None,
            Some(pace) => pace.per_second *= 1.0 + 0.05 * f64::from(self.calm_seconds + 1).powi(2),
        }
        self.calm_seconds = if too_fast || self.pace.is_none() { 0 } else { self.calm_seconds + 1 };
    }
}
