//! `goalpost usage`: what a tenant spent.

use std::process::ExitCode;

use goalpost_schemas::{Spent, UsageReport};

use crate::connection::Start;
use crate::output::{brief, grouped, money, table};
use crate::scope::Scope;

#[derive(clap::Args)]
pub struct Args {
    /// The first day, in UTC, such as 2027-01-01
    #[arg(long, value_name = "DAY")]
    from: Option<String>,
    /// The last day, which is included
    #[arg(long, value_name = "DAY")]
    to: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

pub async fn run(Args { from, to, scope }: Args) -> anyhow::Result<ExitCode> {
    let connection = scope.connect(Start::IfUsedBefore).await?;
    scope.format.show(&connection.client.usage(from.as_deref(), to.as_deref()).await?, describe)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(report: &UsageReport) -> String {
    let row = |day: &str, source: &str, model: &str, spent: &Spent| {
        let [rounds, input, output] = [spent.rounds, spent.input, spent.output].map(grouped);
        let figures = [(rounds, 6), (input, 13), (output, 13), (money(spent.cost_usd), 10)];
        let [rounds, input, output, cost] = figures.map(|(figure, width)| format!("{figure:>width$}"));
        [brief(day, 10), source.to_owned(), brief(model, 60), rounds, input, output, cost]
    };
    let days = report.usage.iter();
    let days = days.map(|day| row(&day.day, day.source.as_str(), day.model.as_deref().unwrap_or("-"), &day.spent));
    let head = ["DAY", "SOURCE", "MODEL", "ROUNDS", "    TOKENS IN", "   TOKENS OUT", "      COST"];
    table(head, days.chain([row("total", "", "", &report.total)]))
}
