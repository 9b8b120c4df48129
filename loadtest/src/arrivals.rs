//! The open loop: turns fall due at random instants, and wait here for a session that has a round on offer.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::Semaphore;

/// Turns past this many wait nowhere, and count as unsent.
const MAX_WAITING: usize = 1_000_000;

/// The instants of a Poisson process whose rate rises evenly over `ramp`, counted from its start.
pub fn schedule(rate: f64, ramp: Duration, seed: u64) -> impl Iterator<Item = Duration> {
    let (mut random, ramp, mut expected) = (SmallRng::seed_from_u64(seed), ramp.as_secs_f64(), 0.0);
    std::iter::repeat_with(move || {
        expected -= (1.0 - random.random::<f64>()).ln();
        let at_full_rate = expected / rate;
        let seconds =
            if at_full_rate < ramp / 2.0 { (2.0 * ramp * at_full_rate).sqrt() } else { at_full_rate + ramp / 2.0 };
        Duration::from_secs_f64(seconds)
    })
}

pub struct Arrivals {
    waiting: Mutex<VecDeque<Instant>>,
    available: Semaphore,
    /// Turns that wait here or are being carried out, and agents that think.
    demand: AtomicUsize,
}

/// Counts a session as occupied until it is dropped.
pub struct Occupied<'a>(&'a Arrivals);

impl Drop for Occupied<'_> {
    fn drop(&mut self) {
        self.0.demand.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Arrivals {
    pub fn new() -> Self {
        Self { waiting: Mutex::default(), available: Semaphore::new(0), demand: AtomicUsize::new(0) }
    }

    /// Returns how many sessions it takes for no turn to wait.
    pub fn push(&self, scheduled: Instant) -> usize {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push_back(scheduled);
            self.available.add_permits(1);
            self.demand.fetch_add(1, Ordering::Relaxed);
        }
        self.demand.load(Ordering::Relaxed)
    }

    /// Takes the oldest turn. There is none once the run is over.
    pub async fn take(&self) -> Option<(Instant, Occupied<'_>)> {
        self.available.acquire().await.ok()?.forget();
        Some((self.waiting.lock().pop_front()?, Occupied(self)))
    }

    /// Returns how many turns were never sent.
    pub fn close(&self) -> usize {
        self.available.close();
        std::mem::take(&mut *self.waiting.lock()).len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_rises_over_the_ramp_and_then_holds() {
        let mut by_second = [0_u32; 4];
        for at in schedule(10_000.0, Duration::from_secs(2), 1).take_while(|at| at.as_secs() < 4) {
            by_second[at.as_secs() as usize] += 1;
        }
        for (found, expected) in by_second.into_iter().zip([2500, 7500, 10_000, 10_000]) {
            assert!(found.abs_diff(expected) < 300, "{by_second:?}");
        }
    }
}
