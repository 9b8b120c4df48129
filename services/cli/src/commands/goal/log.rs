//! `goalpost goal log`.

use console::style;
use futures::TryStreamExt;
use goalpost_client::{Patience, Session};
use goalpost_schemas::LogEntry;
use serde_json::Value;

use crate::output::{Format, brief, fields, moment};

const MAX_VALUE_BYTES: usize = 160;
/// Ids, hashes, and what another line tells better. `--json` has them all.
const BOOKKEEPING: &[&str] = &[
    "event",
    "command",
    "fingerprint",
    "baseline",
    "evidence",
    "items",
    "command.seq",
    "command.goal",
    "command.text",
    "command.checks",
    "digest.diff",
    "digest.protect",
    "digest.checks",
    "digest.findings",
    "finding.hash",
    "finding.path",
    "finding.diff_line",
];

#[derive(clap::Args)]
#[group(id = "log")]
pub struct Args {
    /// Keep printing entries as they happen
    #[arg(long, short)]
    follow: bool,
    /// Start after the entry with this number
    #[arg(long, default_value_t = 0, value_name = "SEQ")]
    after: u64,
}

/// With `--json`, prints one entry a line.
pub async fn run(
    args: &Args,
    session: &Session,
    format: Format,
    is_wanted: impl Fn(&LogEntry) -> bool,
) -> anyhow::Result<()> {
    let mut after = args.after;
    loop {
        let page = session.log(after).await?;
        if page.entries.is_empty() {
            break;
        }
        page.entries.iter().filter(|entry| is_wanted(entry)).try_for_each(|entry| format.show(entry, line))?;
        after = page.next;
    }
    if args.follow {
        // It was in reach a moment ago, so a failure from here on is a restart to wait out.
        let patient = session.client().clone().with_patience(Patience::Endless);
        let mut entries = patient.session(session.id().clone()).follow_log(after);
        while let Some(entry) = entries.try_next().await? {
            if is_wanted(&entry) {
                format.show(&entry, line)?;
            }
        }
    }
    Ok(())
}

fn line(entry: &LogEntry) -> String {
    let telling = fields(&entry.fields).into_iter().filter(|(name, _)| !is_bookkeeping(name));
    let details = telling.map(|(name, value)| {
        let name = name.rsplit('.').next().unwrap_or(&name);
        format!("  {}{}", style(format!("{name}=")).dim(), brief(&value, MAX_VALUE_BYTES))
    });
    let verdicts = entry.fields.get("items").and_then(Value::as_array).into_iter().flatten().map(verdict);
    let when = style(format!("{:>4}  {}", entry.seq, moment(entry.at))).dim();
    let kind = style(format!("{:<27}", brief(&entry.kind, 60))).bold();
    format!("{when}  {:<8}  {kind}{}", entry.actor, details.chain(verdicts).collect::<String>()).trim_end().to_owned()
}

fn is_bookkeeping(field: &str) -> bool {
    BOOKKEEPING.contains(&field) || field.starts_with("settings.limits.")
}

fn verdict(item: &Value) -> String {
    let mark = if item["met"] == true { style("✓").green() } else { style("✗").red() };
    let [id, reason] = ["id", "reason"].map(|field| brief(item[field].as_str().unwrap_or_default(), MAX_VALUE_BYTES));
    format!("\n{:39}{mark} {id}  {reason}", "")
}
