//! What commands print: for people or as JSON, with others' text made harmless.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use goalpost_schemas::Timestamp;
use goalpost_schemas::text::one_line;
use serde::Serialize;
use serde_json::{Map, Value};

/// Of a text that is shown on one line, such as an objective or a reason.
pub const MAX_TEXT_BYTES: usize = 600;

/// Prints a line on standard output. A reader that has gone, as `head` does, ends the command quietly.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

/// Prints a remark on standard error, where it stays out of pipes.
pub fn remark(line: impl Display) {
    writeln!(std::io::stderr(), "{line}").ok();
}

/// Writes a file for the person, and any folder that it needs.
pub fn save(path: &Path, content: impl AsRef<[u8]>) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, content))
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print JSON, as the HTTP API answers
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    /// Prints the value on one line of JSON, or else what `for_people` makes of it.
    pub fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        if !self.json {
            return say(for_people(value));
        }
        // JSON lets some control characters through, and they can occur only inside strings.
        let escape = |c: char| if steers_terminal(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
        say(serde_json::to_string(value)?.chars().map(escape).collect::<String>())
    }
}

/// Control characters, and the marks that reorder a line.
fn steers_terminal(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text of many lines that cannot move the cursor, recolour or retitle a terminal.
pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n").replace(steers_terminal, "\u{fffd}")
}

/// Harmless text on one line, cut to about `max_bytes`.
pub fn brief(text: &str, max_bytes: usize) -> String {
    harmless(&one_line(text, max_bytes))
}

/// Aligned columns. Cells must be harmless already, and may be styled.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let head = head.map(|title| style(title).dim().to_string());
    let rows: Vec<_> = [head].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 round`, `2 rounds`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Dollars and cents, with more digits where cents would show nothing.
pub fn money(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// The two largest units, such as `1h 30m`.
pub fn span(seconds: u64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    exact.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// How long ago that was, such as `5m 3s`.
pub fn since(then: Timestamp) -> String {
    span(goalpost_schemas::now().saturating_sub(then.0) / 1000)
}

/// `2027-01-02 10:00:00`, in UTC.
pub fn moment(at: Timestamp) -> String {
    at.to_string()[..19].replace('T', " ")
}

/// The fields that hold something, nested ones under dotted names. The names are harmless, the values not yet.
pub fn fields(object: &Map<String, Value>) -> Vec<(String, String)> {
    let flatten = |(name, value): (&String, &Value)| {
        let name = brief(name, 100);
        match value {
            Value::Null => Vec::new(),
            Value::Array(values) if values.is_empty() => Vec::new(),
            Value::Object(inner) => {
                fields(inner).into_iter().map(|(key, text)| (format!("{name}.{key}"), text)).collect()
            }
            Value::String(text) => vec![(name, text.clone())],
            other => vec![(name, other.to_string())],
        }
    };
    object.iter().flat_map(flatten).collect()
}
