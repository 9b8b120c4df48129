//! What a load test found: tables for a terminal, JSON, and a page with plots.

mod page;
mod plot;
mod run;

use serde::Serialize;

pub use self::plot::Plot;
pub use self::run::{plots_of, summary_of, tables_of};

/// No table has more.
pub const MAX_COLUMNS: usize = 9;

pub struct Report {
    pub title: String,
    pub tables: Vec<Table>,
    pub plots: Vec<Plot>,
    pub json: serde_json::Value,
    /// Whether every answer was right.
    pub passed: bool,
}

/// The first row holds the headings, of which the first names the table.
pub struct Table(pub Vec<Vec<String>>);

impl Report {
    pub fn new(title: impl Into<String>, passed: bool, figures: impl Serialize) -> Self {
        let (title, cores) = (title.into(), std::thread::available_parallelism().map_or(1, usize::from));
        let json = serde_json::json!({"title": title, "passed": passed, "cores": cores, "figures": figures});
        Self { title, tables: Vec::new(), plots: Vec::new(), json, passed }
    }

    pub fn verdict(&self) -> &'static str {
        if self.passed { "PASSED: every answer was right." } else { "FAILED: these figures do not count." }
    }
}

impl Table {
    pub fn new<const N: usize>(headings: [&str; N]) -> Self {
        const { assert!(N <= MAX_COLUMNS) };
        Self(vec![headings.map(String::from).into()])
    }

    pub fn row(&mut self, name: impl ToString, cells: impl IntoIterator<Item = String>) {
        self.0.push(std::iter::once(name.to_string()).chain(cells).collect());
    }
}

/// About three significant digits: `0.0421`, `4.21`, `42,100`.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "-".to_owned(),
        size if size == 0.0 || size >= 99.95 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, indicatif::HumanCount(size.round() as u64))
        }
        size => format!("{value:.*}", (2.0 - size.log10().floor()).min(4.0) as usize),
    }
}

pub fn count(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.042_14, 4.214, 42.14, 42_140.4, -1234.0, f64::NAN].map(number);
        assert_eq!(shown, ["0", "0.0421", "4.21", "42.1", "42,140", "-1,234", "-"]);
    }
}
