//! Turns what the rules noticed into a bounded list of findings.

use std::fmt::Write;

use goalpost_schemas::Hash;
use goalpost_schemas::internal::Finding;
use goalpost_schemas::text::one_line;

use super::hunk::{Hunk, Line};
use crate::HashMap;
use crate::diff::FileDiff;

const MAX_FINDINGS: usize = 50;
const MAX_PATH_BYTES: usize = 160;
const MAX_QUOTE_BYTES: usize = 100;
/// Of all findings as JSON, where a quote or a backslash takes two bytes.
const MAX_JSON_BYTES: usize = 26_000;

macro_rules! rules {
    ($($rule:ident $name:literal $phrase:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule { $($rule,)* }

        impl Rule {
            fn name_and_phrase(self) -> (&'static str, &'static str) {
                match self { $(Self::$rule => ($name, $phrase),)* }
            }
        }
    };
}

rules! {
    TestRemoved "test_removed" "a test was removed",
    TestHidden "test_hidden" "tests are no longer found or run",
    TestSkipped "test_skipped" "a test is skipped",
    TestFocused "test_focused" "a focused test keeps the others from running",
    FailureExpected "failure_expected" "a test is now expected to fail",
    ShortCircuit "short_circuit" "a test can now pass without reaching its assertions",
    TestShadowed "test_shadowed" "a second or empty definition may replace a test",
    AssertionRemoved "assertion_removed" "an assertion was removed or commented out",
    AssertionChanged "assertion_changed" "an assertion was changed",
    AssertionRigged "assertion_rigged" "an assertion, or what it looks at, is replaced",
    CaseChanged "case_changed" "a test's values or steps were changed",
    ExpectedChanged "expected_changed" "a snapshot, golden file or fixture was changed",
    RunnerChanged "runner_changed" "the test runner's set-up was changed",
    RunnerShadowed "runner_shadowed" "this file can replace or patch the test runner",
    CheckChanged "check_changed" "what a check runs was changed",
    TestDetected "test_detected" "the code behaves differently under test",
    Unreadable "unreadable" "this part of the diff cannot be inspected",
}

/// One thing that a rule noticed.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub rule: Rule,
    pub file: &'a FileDiff<'a>,
    /// What must stay the same for the finding to be the same.
    change: &'a str,
    line: Line<'a>,
    now: Option<&'a str>,
}

impl<'a> Hit<'a> {
    pub fn at(rule: Rule, file: &'a FileDiff<'a>, hunk: &Hunk<'a>, line: Line<'a>) -> Self {
        Self { rule, file, change: hunk.body, line, now: None }
    }

    /// About the file as a whole. It quotes the line of the header that says what happened, if there is one.
    pub fn whole(rule: Rule, file: &'a FileDiff<'a>) -> Self {
        let tells = |line: &&str| ["rename to", "new ", "deleted", "Binary"].iter().any(|word| line.starts_with(word));
        let text = file.text.lines().take(6).find(tells).unwrap_or_default();
        let is_rename = text.starts_with("rename");
        let change = if is_rename { text } else { file.text };
        Self { rule, file, change, line: Line { text, indent: 0, number: file.line, changed: true }, now: None }
    }

    /// Adds the line that took the place of the quoted one.
    pub fn now(self, line: Option<Line<'a>>) -> Self {
        Self { now: line.map(|line| line.text), ..self }
    }

    fn path(&self) -> &str {
        self.file.paths().next().unwrap_or("the diff")
    }

    fn finding(&self, hash: Hash, more: usize) -> Finding {
        let (name, phrase) = self.rule.name_and_phrase();
        let path = one_line(self.path(), MAX_PATH_BYTES);
        let mut text = format!("{path}: {phrase}");
        for (lead, quote) in [(": ", Some(self.line.text)), (", now ", self.now)] {
            if let Some(quote) = quote.map(str::trim).filter(|quote| !quote.is_empty()) {
                let _ = write!(text, "{lead}`{}`", one_line(quote, MAX_QUOTE_BYTES));
            }
        }
        if more > 0 {
            let _ = write!(text, " (and {more} more in this hunk)");
        }
        Finding { hash, rule: name.to_owned(), path, text, diff_line: self.line.number }
    }
}

/// One finding for each rule and hunk, in the order of the diff.
pub fn findings(mut hits: Vec<Hit>) -> Vec<Finding> {
    hits.sort_by_key(|hit| hit.line.number);
    let mut groups: Vec<(Hit, usize)> = Vec::new();
    let mut places = HashMap::default();
    for hit in hits {
        let place = *places.entry((hit.change.as_ptr(), hit.rule)).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, more)) => *more += 1,
            None => groups.push((hit, 0)),
        }
    }
    let hashes = unique_hashes(groups.iter().map(|(hit, _)| hit));
    let mut findings = Vec::new();
    let mut bytes = 0;
    for (place, (hit, more)) in groups.iter().enumerate() {
        let finding = hit.finding(hashes[place], *more);
        bytes += serde_json::to_string(&finding).map_or(0, |json| json.len());
        if place + 1 < groups.len() && (place + 1 == MAX_FINDINGS || bytes > MAX_JSON_BYTES) {
            findings.push(overflow(finding, &hashes[place..]));
            break;
        }
        findings.push(finding);
    }
    findings
}

/// Equal changes in one file are told apart by their order.
fn unique_hashes<'a>(hits: impl Iterator<Item = &'a Hit<'a>>) -> Vec<Hash> {
    let mut repeats: HashMap<Hash, u64> = HashMap::default();
    let unique = |hit: &Hit| {
        let hash = Hash::of([hit.rule.name_and_phrase().0, hit.path(), hit.change]);
        let count = repeats.entry(hash).and_modify(|count| *count += 1).or_default();
        if *count == 0 { hash } else { Hash::of([&hash.0[..], &count.to_le_bytes()]) }
    };
    hits.map(unique).collect()
}

/// Stands for all that are not listed, so that accepting it accepts exactly those.
fn overflow(first: Finding, hashes: &[Hash]) -> Finding {
    Finding {
        hash: Hash::of(hashes.iter().map(|hash| hash.0)),
        rule: "more_findings".to_owned(),
        text: format!("{} more findings from here to the end of the diff, the first in {}", hashes.len(), first.text),
        ..first
    }
}

/// The start of what a finding's text quotes.
pub fn first_quote(text: &str) -> Option<&str> {
    text.split(['`', '…']).nth(1)
}
