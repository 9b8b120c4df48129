use super::*;

fn tenants(released: &[Assignment]) -> Vec<&str> {
    released.iter().map(|assignment| assignment.job.tenant.as_str()).collect()
}

#[test]
fn a_newcomer_gets_the_first_free_slot_ahead_of_ten_thousand() {
    let mut bench = Bench::new(8);
    bench.ask("hog", 0..10_000);
    let running = bench.release();
    bench.ask("new", 0..1);
    assert!(bench.release().is_empty());
    bench.end(running[0].ticket, Next::Done);
    assert_eq!(tenants(&bench.release()), ["new"]);
}

#[test]
fn tenants_take_turns_whichever_provider_they_use() {
    let mut bench = Bench::new(7);
    bench.settings.insert("c".parse().unwrap(), own_verifier());
    ["a", "b", "c"].into_iter().for_each(|tenant| bench.ask(tenant, 0..100));
    let released = bench.release();
    assert_eq!(tenants(&released), ["a", "b", "c", "a", "b", "c", "a"]);
    assert!(released.iter().all(|one| one.verifier.is_some() == (one.job.tenant.as_str() == "c")));
}

#[test]
fn a_tenant_runs_up_to_its_cap_oldest_first() {
    let mut bench = Bench::new(1000);
    let capped = TenantSettings { max_verifications: Some(2), ..TenantSettings::default() };
    bench.settings.insert("small".parse().unwrap(), capped);
    bench.ask("small", 0..5);
    bench.ask("usual", 0..100);
    assert_eq!(bench.release().len(), 2 + 64);
    bench.end(ticket(&job("small", 1)), Next::Done);
    assert_eq!(bench.release().iter().map(|one| one.ticket).collect::<Vec<_>>(), [ticket(&job("small", 2))]);
}

#[test]
fn changed_settings_are_read_before_the_next_release() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    bench.release();
    bench.settings.insert("a".parse().unwrap(), own_verifier());
    bench.queue.forget_settings("a".parse().unwrap());
    bench.ask("a", 1..2);
    assert!(bench.queue.release(0).is_none());
    assert!(bench.release()[0].verifier.is_some());
}

#[test]
fn an_overtaken_job_is_never_released_or_retried() {
    let mut bench = Bench::new(1);
    bench.ask("a", 0..3);
    let running = bench.release().remove(0);
    bench.withdraw(job("a", 0));
    bench.withdraw(job("a", 1));
    let newer = Job { id: JobId { goal: "g".into(), seq: 2 }, ..job("a", 2) };
    bench.queue.hear(JobNews::Asked(newer.clone()), 0);
    assert!(bench.release().is_empty(), "a withdrawn call keeps its slot until it ends");
    bench.end(running.ticket, retry(None, false));
    let mut released = Vec::new();
    bench.drain(|assignment, _| {
        released.push(assignment.ticket);
        Next::Done
    });
    assert_eq!(released, [ticket(&newer)]);
}

#[test]
fn a_request_quota_is_kept_and_used() {
    let mut bench = Bench::with_quota(1000, Quota { requests_per_minute: Some(600), ..Quota::default() });
    bench.ask("a", 0..200);
    let mut times = Vec::new();
    bench.drain(|_, now| {
        times.push(now);
        Next::Done
    });
    assert!(times[1..].windows(11).all(|eleven| eleven[10] - eleven[0] >= SECOND));
    assert!(bench.now < 20 * SECOND);
}

#[test]
fn a_token_quota_follows_what_the_provider_counted() {
    let mut bench = Bench::with_quota(1, Quota { tokens_per_minute: Some(60_000), ..Quota::default() });
    bench.ask("a", 0..2);
    let first = bench.release().remove(0);
    bench.end_counting(first.ticket, Next::Done, 30_000);
    assert!(bench.release().is_empty());
    assert!((29 * SECOND..=30 * SECOND).contains(&bench.queue.next_wake().unwrap()));
}

#[test]
fn a_full_queue_drops_evidence_then_leaves_jobs_in_their_rows_but_admits_a_newcomer() {
    let mut bench = Bench::new(0);
    let megabyte = "x".repeat(1 << 20);
    let turn = Box::<[u8]>::from(megabyte.as_bytes());
    let brief = Brief { checks: vec![megabyte], ..Brief::default() };
    let large = |tenant, session| Job { brief: brief.clone(), turn: Some(turn.clone()), ..job(tenant, session) };
    (0..140).for_each(|session| bench.queue.hear(JobNews::Asked(large("hog", session)), 0));
    assert!(bench.queue.inline_bytes <= MAX_INLINE_BYTES && bench.queue.job_bytes <= MAX_JOB_BYTES);
    assert_eq!(bench.queue.status(0).waiting, 127);
    bench.queue.hear(JobNews::Asked(large("new", 0)), 0);
    assert!(bench.queue.jobs[&ticket(&job("new", 0))].turn.is_none());
}
