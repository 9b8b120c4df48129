//! Reads of the usage totals.

use std::time::SystemTime;

use goalpost_schemas::{Problem, Spent, TenantId, UsageRow};
use tokio_postgres::Row;

use crate::{Result, Store, read_word};

const MAX_ROWS: usize = 50_000;

pub struct UsageFilter<'a> {
    /// `None` for all tenants, deleted ones included.
    pub tenant: Option<&'a TenantId>,
    /// Instead of the tenant's own totals, those of deleted tenants whose id it took.
    pub predecessors: bool,
    /// Instants in the first and the last day.
    pub from: Option<SystemTime>,
    pub to: Option<SystemTime>,
}

impl Store {
    pub async fn usage(&self, filter: &UsageFilter<'_>) -> Result<Vec<UsageRow>> {
        let query = "
            SELECT to_char(day, 'YYYY-MM-DD'), source, nullif(model, ''), sum(rounds)::bigint,
                   least(sum(input), 9e18)::bigint, least(sum(output), 9e18)::bigint, sum(cost_usd)
            FROM usage
            WHERE ($1::text IS NULL OR CASE WHEN $2 THEN starts_with(tenant, $1 || '~') ELSE tenant = $1 END)
              AND ($3::timestamptz IS NULL OR day >= ($3 AT TIME ZONE 'UTC')::date)
              AND ($4::timestamptz IS NULL OR day <= ($4 AT TIME ZONE 'UTC')::date)
            GROUP BY day, source, model ORDER BY day, source, model LIMIT $5";
        let (client, tenant, limit) = (self.client().await?, filter.tenant.map(TenantId::as_str), MAX_ROWS as i64 + 1);
        let rows = client.query(query, &[&tenant, &filter.predecessors, &filter.from, &filter.to, &limit]).await?;
        if rows.len() > MAX_ROWS {
            return Err(Problem::invalid(format!("these days have over {MAX_ROWS} rows; ask for fewer")).into());
        }
        rows.iter().map(read_usage).collect()
    }

    /// Whether any tenant of this id has totals, which outlive it.
    pub async fn has_usage(&self, id: &TenantId) -> Result<bool> {
        let query = "SELECT EXISTS (SELECT FROM usage WHERE tenant = $1)
                         OR EXISTS (SELECT FROM usage WHERE starts_with(tenant, $1 || '~'))";
        Ok(self.client().await?.query_one(query, &[&id.as_str()]).await?.get(0))
    }
}

fn read_usage(row: &Row) -> Result<UsageRow> {
    let number = |column| row.get::<usize, i64>(column) as u64;
    let spent = Spent { rounds: number(3), input: number(4), output: number(5), cost_usd: row.get(6) };
    Ok(UsageRow { day: row.get(0), source: read_word(row, "source")?, model: row.get(2), spent })
}
