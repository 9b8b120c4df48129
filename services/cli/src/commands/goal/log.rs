//! `goalpost goal log`.

use console::style;
use futures::TryStreamExt;
use goalpost_client::{Patience, Session};
use goalpost_schemas::LogEntry;

use crate::output::{Format, brief, fields, moment};

const MAX_VALUE_BYTES: usize = 160;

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
pub async fn run(args: &Args, session: &Session, format: Format) -> anyhow::Result<()> {
    let mut after = args.after;
    loop {
        let page = session.log(after).await?;
        if page.entries.is_empty() {
            break;
        }
        page.entries.iter().try_for_each(|entry| format.show(entry, line))?;
        after = page.next;
    }
    if args.follow {
        // It was in reach a moment ago, so a failure from here on is a restart to wait out.
        let patient = session.client().clone().with_patience(Patience::Endless);
        let mut entries = patient.session(session.id().clone()).follow_log(after);
        while let Some(entry) = entries.try_next().await? {
            format.show(&entry, line)?;
        }
    }
    Ok(())
}

fn line(entry: &LogEntry) -> String {
    let details = fields(&entry.fields)
        .into_iter()
        .map(|(name, value)| format!("  {}{}", style(format!("{name}=")).dim(), brief(&value, MAX_VALUE_BYTES)));
    let when = style(format!("{:>4}  {}", entry.seq, moment(entry.at))).dim();
    format!("{when}  {:<8}  {}{}", entry.actor, style(brief(&entry.kind, 60)).bold(), details.collect::<String>())
}
