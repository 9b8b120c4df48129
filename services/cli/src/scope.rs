//! The flags of every command that only talks to the API.

use goalpost_schemas::TenantId;

use crate::connection::{Connection, Start, Target};
use crate::output::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Scope {
    #[command(flatten)]
    pub target: Target,
    /// Act on this tenant, with the admin's token [default: the tenant of GOALPOST_TOKEN]
    #[arg(long, global = true, value_name = "ID")]
    pub tenant: Option<TenantId>,
    #[command(flatten)]
    pub format: Format,
}

impl Scope {
    pub async fn connect(&self, start: Start) -> anyhow::Result<Connection> {
        if self.tenant.is_none() {
            return self.target.connect(start).await;
        }
        let mut connection = self.target.connect_as_admin(start).await?;
        connection.client = connection.client.clone().reading(self.tenant.clone());
        Ok(connection)
    }
}
