use super::*;
use crate::queue::sweep::GRACE;
use crate::queue::workers::SILENCE;

const OTHER: WorkerId = WorkerId(2);

impl Bench {
    fn released_after_grace(&mut self) -> Vec<Ticket> {
        self.now += GRACE;
        self.release().iter().map(|assignment| assignment.ticket).collect()
    }
}

#[test]
fn a_sweep_makes_up_for_lost_news() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    bench.sweep([job("a", 1)]);
    assert_eq!(bench.released_after_grace(), [ticket(&job("a", 1))]);
}

#[test]
fn a_failed_sweep_drops_nothing() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    bench.queue.begin_sweep(0);
    bench.queue.end_sweep(false);
    assert_eq!(bench.release().len(), 1);
}

#[test]
fn a_row_read_just_before_its_verdict_costs_no_second_call() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    let running = bench.release().remove(0);
    bench.queue.begin_sweep(0);
    bench.end(running.ticket, Next::Done);
    bench.queue.found(job("a", 0), 0);
    bench.queue.end_sweep(true);
    assert_eq!(bench.released_after_grace(), []);
}

#[test]
fn news_during_a_sweep_outranks_its_rows() {
    let mut bench = Bench::new(10);
    let newer = Job { id: JobId { goal: "g".into(), seq: 2 }, ..job("a", 0) };
    bench.queue.begin_sweep(0);
    bench.queue.hear(JobNews::Asked(newer.clone()), 0);
    bench.queue.found(job("a", 0), 0);
    bench.queue.end_sweep(true);
    assert_eq!(bench.released_after_grace(), [ticket(&newer)]);
}

#[test]
fn news_ends_the_grace_of_a_job_that_a_sweep_saw_first() {
    let mut bench = Bench::new(10);
    bench.sweep([job("a", 0)]);
    assert!(bench.release().is_empty());
    bench.ask("a", 0..1);
    assert_eq!(bench.release().len(), 1);
}

#[test]
fn a_new_dispatcher_adopts_running_calls_and_counts_them_against_the_cap() {
    let mut bench = Bench::taking_over(1000, Quota::default());
    let tickets: Vec<_> = (0..65).map(|session| ticket(&job("a", session))).collect();
    bench.heartbeat(WORKER, &tickets[..32]);
    bench.ask("a", 64..65);
    assert!(bench.release().is_empty());
    bench.sweep((0..65).map(|session| job("a", session)));
    bench.heartbeat(OTHER, &tickets[32..64]);
    assert_eq!(bench.released_after_grace(), []);
    bench.end(tickets[0], Next::Done);
    assert_eq!(bench.released_after_grace(), tickets[64..]);
}

#[test]
fn a_dead_workers_jobs_move_only_if_their_rows_still_owe_them() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..2);
    bench.release();
    bench.now += SILENCE + 1;
    bench.heartbeat(OTHER, &[]);
    bench.queue.bury_silent_workers(bench.now);
    assert!(bench.queue.wants_sweep());
    bench.sweep([job("a", 1)]);
    assert_eq!(bench.released_after_grace(), [ticket(&job("a", 1))]);
    assert_eq!(bench.queue.status(bench.now).workers, 1);
}

#[test]
fn a_worker_that_leaves_hands_back_its_jobs_at_once() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..1);
    bench.release();
    bench.heartbeat(OTHER, &[]);
    bench.queue.report(Report { worker: WORKER, slots: 0, ended: vec![], running: None, gone: true }, 0);
    bench.sweep([job("a", 0)]);
    assert_eq!(bench.released_after_grace().len(), 1);
}

#[test]
fn a_lost_assignment_is_made_again_and_a_slow_call_is_not() {
    let mut bench = Bench::new(10);
    bench.ask("a", 0..2);
    let [slow, lost] = [0, 1].map(|session| ticket(&job("a", session)));
    bench.release();
    bench.heartbeat(WORKER, &[]);
    assert!(!bench.queue.wants_sweep(), "an assignment may still be on its way");
    bench.now += 10 * MINUTE;
    bench.heartbeat(WORKER, &[slow]);
    bench.sweep([job("a", 0), job("a", 1)]);
    assert_eq!(bench.released_after_grace(), [lost]);
}
