use super::*;
use crate::provider::MAX_SHRINKS;

#[test]
fn retry_after_delays_its_job_and_no_other() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    let first = bench.release().remove(0);
    bench.end(first.ticket, retry(Some(20 * SECOND), true));
    bench.ask("a", 1..2);
    assert_eq!(bench.release().len(), 1);
    assert_eq!(bench.queue.next_wake(), Some(20 * SECOND));
}

#[test]
fn ten_bad_minutes_fail_nothing() {
    for rate_limited in [false, true] {
        let mut bench = Bench::new(1000);
        bench.ask("a", 0..200);
        let mut calls = 0;
        bench.drain(|assignment, now| {
            assert_eq!(assignment.give_up, None);
            calls += 1;
            if now < 10 * MINUTE { retry(None, rate_limited) } else { Next::Done }
        });
        assert!(bench.now < 11 * MINUTE && calls < 200 * 50, "{calls} calls in {} ms", bench.now);
    }
}

#[test]
fn every_job_is_given_up_after_thirty_minutes() {
    for (after_ms, rate_limited) in [(None, false), (Some(MINUTE), true), (Some(Millis::MAX), true)] {
        let mut bench = Bench::new(1000);
        bench.ask("a", 0..100);
        bench.drain(|assignment, now| {
            let Some(why) = &assignment.give_up else { return retry(after_ms, rate_limited) };
            assert!(why.starts_with("gave up after 30m"), "{why}");
            assert!((PATIENCE..PATIENCE + 3 * MINUTE).contains(&now), "{now} for {after_ms:?}");
            Next::Done
        });
    }
}

#[test]
fn hours_of_waiting_for_a_turn_are_no_failure() {
    let mut bench = Bench::with_quota(10, Quota { requests_per_minute: Some(1), ..Quota::default() });
    bench.ask("a", 0..100);
    let mut tried = BTreeSet::new();
    bench.drain(|assignment, _| {
        assert_eq!(assignment.give_up, None);
        if tried.insert(assignment.ticket) { retry(None, true) } else { Next::Done }
    });
    assert!(bench.now > 3 * 60 * MINUTE);
}

#[test]
fn the_pace_settles_near_a_limit_that_nobody_set() {
    for (limit, jobs) in [(10, 200), (10, 3000), (500, 20_000)] {
        let mut bench = Bench::new(1000);
        bench.ask("a", 0..jobs);
        let (mut taken_in_second, mut refused) = (HashMap::new(), 0);
        bench.drain(|assignment, now| {
            assert_eq!(assignment.give_up, None);
            let taken: &mut usize = taken_in_second.entry(now / SECOND).or_default();
            *taken += 1;
            refused += usize::from(*taken > limit);
            if *taken > limit { retry(None, true) } else { Next::Done }
        });
        let ideal = (jobs / limit) as Millis * SECOND;
        assert!(bench.now < ideal * 5 / 4 && refused < jobs / 2, "{refused} refused in {} ms of {ideal}", bench.now);
    }
}

#[test]
fn a_paused_provider_holds_up_no_other() {
    let mut bench = Bench::new(1000);
    bench.settings.insert("own".parse().unwrap(), own_verifier());
    bench.ask("a", 0..100);
    bench.release().into_iter().for_each(|one| bench.end(one.ticket, retry(Some(30 * SECOND), true)));
    bench.ask("own", 0..1);
    assert_eq!(bench.release().iter().map(|one| one.job.tenant.as_str()).collect::<Vec<_>>(), ["own"]);
    assert_eq!(bench.queue.status(0).slowed_providers[0].paused_ms, 30 * SECOND);
}

#[test]
fn a_request_shrinks_at_once_and_only_so_often() {
    let mut bench = Bench::new(1);
    bench.ask("a", 0..1);
    let mut windows = Vec::new();
    bench.drain(|assignment, _| {
        windows.push(assignment.window);
        if assignment.give_up.is_some() { Next::Done } else { Next::Smaller { why: "too long".into(), window: 4096 } }
    });
    assert_eq!((&windows[..2], windows.len() as u32, bench.now), (&[None, Some(4096)][..], MAX_SHRINKS + 2, 0));
}
