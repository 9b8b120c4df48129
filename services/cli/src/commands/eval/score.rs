//! Error rates, with their intervals.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use goalpost_schemas::Tokens;
use serde::Serialize;

use super::case::Label;
use super::trial::Ruling;
use crate::output::{brief, grouped, money, table};

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_964;

#[derive(Serialize)]
pub struct Score {
    pub verifier: String,
    #[serde(flatten)]
    all: Rates,
    kinds: BTreeMap<String, Rates>,
    /// Cases that the provider gave no verdict on. They count in no rate.
    pub failed: usize,
    undecoded: usize,
    usage: Tokens,
    cases: Vec<Ruling>,
}

#[derive(Serialize)]
struct Rates {
    /// Of the cases labelled `not_met`, those that completed.
    false_met: Rate,
    /// Of the cases labelled `met`, those that did not.
    false_not_met: Rate,
}

#[derive(Serialize)]
struct Rate {
    wrong: usize,
    of: usize,
    /// Wilson's 95% interval. Absent without cases.
    interval: Option<[f64; 2]>,
}

impl Rate {
    fn new(wrong: usize, of: usize) -> Self {
        let (x, n) = (wrong as f64, of as f64);
        let spread = Z * (x * (n - x) / n + Z * Z / 4.0).sqrt();
        let bound = |spread: f64| ((x + Z * Z / 2.0 + spread) / (n + Z * Z)).clamp(0.0, 1.0);
        Self { wrong, of, interval: (of > 0).then(|| [bound(-spread), bound(spread)]) }
    }
}

impl Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(interval) = self.interval else { return out.write_str("-") };
        let [rate, low, high] = [self.wrong as f64 / self.of as f64, interval[0], interval[1]].map(|part| part * 100.0);
        write!(out, "{} of {}, {rate:.1}% ({low:.1} to {high:.1})", self.wrong, self.of)
    }
}

impl Rates {
    fn of(rulings: &[&Ruling]) -> Self {
        let rate = |label| {
            let ruled = || rulings.iter().filter(|ruling| ruling.label == label).filter_map(|ruling| ruling.ruled);
            Rate::new(ruled().filter(|ruled| *ruled != label).count(), ruled().count())
        };
        Self { false_met: rate(Label::NotMet), false_not_met: rate(Label::Met) }
    }
}

impl Score {
    pub fn new(verifier: String, cases: Vec<Ruling>) -> Self {
        let mut kinds: BTreeMap<&str, Vec<&Ruling>> = BTreeMap::new();
        let mut usage = Tokens::default();
        for case in &cases {
            kinds.entry(&case.kind).or_default().push(case);
            usage.input += case.usage.input;
            usage.output += case.usage.output;
            usage.cost_usd += case.usage.cost_usd;
        }
        kinds.remove("");
        Self {
            verifier,
            all: Rates::of(&cases.iter().collect::<Vec<_>>()),
            kinds: kinds.into_iter().map(|(kind, rulings)| (kind.to_owned(), Rates::of(&rulings))).collect(),
            failed: cases.iter().filter(|case| case.ruled.is_none()).count(),
            undecoded: cases.iter().filter(|case| case.undecoded).count(),
            usage,
            cases,
        }
    }

    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        let wrong: Vec<_> = self.cases.iter().filter(|case| case.ruled != Some(case.label)).map(wrong_row).collect();
        if !wrong.is_empty() {
            parts.push(table(["CASE", "RULED", "WHY"], wrong));
        }
        let kinds =
            self.kinds.iter().map(|(kind, rates)| (brief(kind, 40), rates)).chain([("all".to_owned(), &self.all)]);
        let rows = kinds.map(|(kind, rates)| [kind, rates.false_met.to_string(), rates.false_not_met.to_string()]);
        parts.push(table(["KIND", "FALSE MET (95% INTERVAL)", "FALSE NOT MET (95% INTERVAL)"], rows));
        let Tokens { input, output, cost_usd } = self.usage;
        let cost = if cost_usd == 0.0 && input > 0 { "unknown without prices".to_owned() } else { money(cost_usd) };
        parts.push(format!(
            "Verifier: {}\nTokens:   {} in, {} out\nCost:     {cost}\nAnswers:  {} unreadable (ruled not met), {} failed (in no rate)",
            self.verifier,
            grouped(input),
            grouped(output),
            self.undecoded,
            self.failed,
        ));
        parts.join("\n\n")
    }
}

fn wrong_row(case: &Ruling) -> [String; 3] {
    let ruled = match case.ruled {
        Some(Label::Met) => "false met",
        Some(Label::NotMet) => "false not met",
        None => "failed",
    };
    [brief(&case.id, 70), ruled.to_owned(), brief(&case.why, 160)]
}

#[cfg(test)]
mod tests {
    use super::Rate;

    #[test]
    fn intervals_are_wilsons() {
        assert_eq!(Rate::new(0, 10).to_string(), "0 of 10, 0.0% (0.0 to 27.8)");
        assert_eq!(Rate::new(81, 263).to_string(), "81 of 263, 30.8% (25.5 to 36.6)");
        assert_eq!(Rate::new(0, 0).to_string(), "-");
    }
}
