//! Times `digest` on diffs of several shapes and sizes, and `request` on one, on one thread:
//!
//!     cargo run --release -p goalpost-evidence --example digest_bench [ROW]

use std::hint::black_box;
use std::time::{Duration, Instant};

use goalpost_evidence::{digest, request};
use goalpost_schemas::internal::{Brief, BriefItem, TurnEvidence};
use goalpost_schemas::{CheckResult, Owner};

/// The allocator of the `goalpost` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [usize; 4] = [2_000, 1_000_000, 10_000_000, 16_000_000];
const TIME_FOR_EACH: Duration = Duration::from_millis(500);
const LEAST_RUNS: usize = 5;
const CHECK: &str = "pytest -q";
const REQUEST_BYTES: usize = 200_000;

/// Writes the nth file of a diff.
type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 6] = [
    ("source edits", source),
    ("new data", data),
    ("new tests", new_tests),
    ("edited tests", edited_tests),
    ("moved tests", moved_tests),
    ("mixed: 6 source, 2 data, 2 tests", |n| {
        [source, source, source, data, new_tests, source, source, source, data, edited_tests][n % 10](n)
    }),
];

fn file(path: &str, body: &str) -> String {
    let [old, new] = ['+', '-'].map(|other| body.lines().filter(|line| !line.starts_with(other)).count());
    let side = |prefix, lines| if lines == 0 { "/dev/null".to_owned() } else { format!("{prefix}/{path}") };
    let range = |lines| if lines == 0 { "0,0".to_owned() } else { format!("1,{lines}") };
    let header = format!("diff --git a/{path} b/{path}\n--- {}\n+++ {}\n", side("a", old), side("b", new));
    format!("{header}@@ -{} +{} @@\n{body}", range(old), range(new))
}

fn source(n: usize) -> String {
    let function = |k| {
        format!(
            " def price_{k}(order, rates):\n     \"\"\"The price in cents.\"\"\"\n     total = sum(line.cents for line in order.lines)\n-    return total\n+    return round(total * rates[order.currency])\n \n"
        )
    };
    file(&format!("src/module_{n}.py"), &(0..10).map(function).collect::<String>())
}

fn data(n: usize) -> String {
    file(&format!("data/{n}.txt"), &(0..70).map(|k| format!("+row {k} of generated data\n")).collect::<String>())
}

/// Twelve tests whose lines have the first prefix, but for each assertion, which has the others.
fn tests(n: usize, prefix: char, assertion: &[char]) -> String {
    let test = |k| {
        let assertions = assertion
            .iter()
            .zip(k..)
            .map(|(prefix, cents)| format!("{prefix}    assert price(order, RATES) == {cents}\n"));
        format!(
            "{prefix}def test_price_{n}_{k}(shop):\n{prefix}    order = shop.order(\"tea\", {k})\n{prefix}    order.add_line(\"milk\", cents={n})\n{}{prefix}\n",
            assertions.collect::<String>()
        )
    };
    (0..12).map(test).collect()
}

fn new_tests(n: usize) -> String {
    file(&format!("tests/test_{n}.py"), &tests(n, '+', &['+']))
}

fn edited_tests(n: usize) -> String {
    file(&format!("tests/test_{n}.py"), &tests(n, ' ', &['-', '+']))
}

fn moved_tests(n: usize) -> String {
    file(&format!("tests/test_old_{n}.py"), &tests(n, '-', &['-'])) + &new_tests(n)
}

fn sorted_times<T>(work: impl Fn() -> T) -> Vec<Duration> {
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < LEAST_RUNS || start.elapsed() < TIME_FOR_EACH {
        let run = Instant::now();
        black_box(work());
        times.push(run.elapsed());
    }
    times.sort();
    times
}

fn print_row<T>(name: &str, shape: Shape, work: impl Fn(&TurnEvidence) -> T) {
    if !name.starts_with(&std::env::args().nth(1).unwrap_or_default()) {
        return;
    }
    let checks = vec![CheckResult { command: CHECK.into(), exit_code: Some(0), output: "12 passed".into() }];
    let (mut turn, mut files) = (TurnEvidence { diff: String::new(), checks }, 0..);
    let times = SIZES.map(|size| {
        while turn.diff.len() < size {
            turn.diff.extend(files.next().map(shape));
        }
        let times = sorted_times(|| work(black_box(&turn)));
        format!("{:>20}", format!("{:.1?} ({:.1?})", times[times.len() / 2], times[0]))
    });
    println!("{name:34}{}", times.concat());
}

fn main() {
    println!("{:34}{}", "median (best) time for bytes", SIZES.map(|size| format!("{size:>20}")).concat());
    let protect = ["spec/**".to_owned()];
    for (name, shape) in SHAPES {
        print_row(name, shape, |turn| digest(turn, &protect));
    }
    let item = BriefItem { id: "u1".into(), owner: Owner::User, text: "Convert the prices".into(), path: None };
    let brief = Brief { items: vec![item], checks: vec![CHECK.into()], ..Brief::default() };
    print_row("request for source edits", source, |turn| request(&brief, turn, &[], REQUEST_BYTES));
}
