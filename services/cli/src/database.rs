//! The database that `migrate` and `replay` work on.

use goalpost_store::{Config, Store};

use crate::connection::DataDirFlag;
use crate::exit;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("database_url", |url| url.required(false)))]
pub struct Database {
    #[command(flatten)]
    data_dir: DataDirFlag,
    #[command(flatten, next_help_heading = "Postgres (the running local stack's, unless set)")]
    postgres: Option<Config>,
}

impl Database {
    pub async fn connect(self) -> anyhow::Result<Store> {
        let config = match self.postgres {
            Some(config) => config,
            None => {
                let missing = || exit::usage("set GOALPOST_DATABASE_URL, or start the local stack with `goalpost up`");
                Config::new(self.data_dir.resolve()?.running()?.ok_or_else(missing)?.database_url)
            }
        };
        Ok(Store::connect(&config).await?)
    }
}
