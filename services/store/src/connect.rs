//! The connection pool, with the timeouts and certificate checks that the driver leaves out by default.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::Manager as _;
use deadpool_postgres::{Client, ClientWrapper, Hook, HookError, Manager, Pool, Runtime};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

const DEFAULT_CONNECTIONS: u16 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that stops acknowledging packets for this long is given up.
const DEAD_SERVER_TIMEOUT: Duration = Duration::from_secs(10);
/// An acknowledged write is on disk, whatever the server's default. A stricter setting is left alone.
const SESSION_SETTINGS: &str = "
    SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone, clap::Args)]
#[group(id = "postgres")]
pub struct Config {
    /// Postgres 14 or later: `postgres://user:password@host/database`. Off loopback it needs TLS with a valid
    /// certificate, unless the URL has `sslmode=disable`
    #[arg(long, env = "GOALPOST_DATABASE_URL", hide_env_values = true)]
    pub database_url: String,
    /// The PEM certificates that Postgres is verified against, in place of the system's; turns TLS on
    #[arg(long, env = "GOALPOST_DATABASE_CA_FILE")]
    pub database_ca_file: Option<PathBuf>,
    /// Pooled connections of this process. Each of a driver's lanes has one more
    #[arg(long, env = "GOALPOST_DATABASE_CONNECTIONS", default_value_t = DEFAULT_CONNECTIONS)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..))]
    pub database_connections: u16,
}

impl Config {
    pub fn new(database_url: impl Into<String>) -> Self {
        Self { database_url: database_url.into(), database_ca_file: None, database_connections: DEFAULT_CONNECTIONS }
    }
}

/// Clones share the pool.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
}

impl Store {
    /// Fails if Postgres does not answer now.
    pub async fn connect(config: &Config) -> Result<Self> {
        let (postgres, ca_file) = parse(config)?;
        let uses_tls = postgres.get_ssl_mode() != SslMode::Disable;
        let roots = if uses_tls { roots(ca_file)? } else { rustls::RootCertStore::empty() };
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION_SETTINGS).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(postgres, tls(roots)))
            .max_size(config.database_connections.into())
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(DEAD_SERVER_TIMEOUT))
            .create_timeout(Some(DEAD_SERVER_TIMEOUT))
            .post_create(set_up)
            .build()
            .expect("a runtime is given");
        let store = Self { pool };
        store.ping().await.map(|()| store).map_err(|error| {
            let is_tls = error.to_string().contains("TLS");
            let advice = "; set GOALPOST_DATABASE_CA_FILE, or add sslmode=disable to the URL on a network you trust";
            Error::Setup(format!("cannot connect to {error}{}", if is_tls { advice } else { "" }))
        })
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.pool.get().await?)
    }

    /// A new connection outside the pool. The caller's threads drive it, and it is not one that died while idle.
    pub(crate) async fn own_client(&self) -> Result<ClientWrapper> {
        let connect = async {
            let client = self.pool.manager().create().await?;
            client.batch_execute(SESSION_SETTINGS).await.map(|()| client)
        };
        Ok(tokio::time::timeout(DEAD_SERVER_TIMEOUT, connect).await??)
    }

    /// Closes the idle connections, and hands out no more.
    pub fn close(&self) {
        self.pool.close();
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.client().await?.batch_execute("").await?)
    }
}

/// Takes out the TLS parameters of libpq, which the driver does not know, and any mode but `disable` verifies.
fn parse(config: &Config) -> Result<(tokio_postgres::Config, Option<PathBuf>)> {
    let (base, query) = config.database_url.trim().split_once('?').unwrap_or((config.database_url.trim(), ""));
    let (mut mode, mut ca_file, mut others) = (None, config.database_ca_file.clone(), Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match url::form_urlencoded::parse(parameter.as_bytes()).next() {
            Some((name, value)) if name == "sslmode" => mode = Some(value.into_owned()),
            Some((name, value)) if name == "sslrootcert" && value == "system" => {}
            Some((name, value)) if name == "sslrootcert" => ca_file = Some(PathBuf::from(&*value)),
            _ => others.push(parameter),
        }
    }
    let url = if others.is_empty() { base.to_owned() } else { format!("{base}?{}", others.join("&")) };
    let mut postgres: tokio_postgres::Config = url.parse().map_err(|_| {
        Error::Setup("GOALPOST_DATABASE_URL must look like postgres://user:password@host:5432/database".to_owned())
    })?;
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    let may_skip_tls = ca_file.is_none() && postgres.get_hosts().iter().all(is_local);
    let mode = match mode.as_deref() {
        Some("disable") => SslMode::Disable,
        None | Some("prefer" | "allow") if may_skip_tls && postgres.get_ssl_mode() != SslMode::Require => {
            SslMode::Disable
        }
        None if postgres.get_ssl_mode() == SslMode::Disable => SslMode::Disable,
        None | Some("prefer" | "allow" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(other) => {
            return Err(Error::Setup(format!(
                "GOALPOST_DATABASE_URL: sslmode is disable or verify-full, not `{other}`"
            )));
        }
    };
    if postgres.get_hosts().len() > 1 {
        postgres.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    postgres.ssl_mode(mode).application_name("goalpost").connect_timeout(CONNECT_TIMEOUT);
    postgres
        .tcp_user_timeout(DEAD_SERVER_TIMEOUT)
        .keepalives_idle(CONNECT_TIMEOUT)
        .keepalives_interval(CONNECT_TIMEOUT);
    Ok((postgres, ca_file))
}

fn roots(ca_file: Option<PathBuf>) -> Result<rustls::RootCertStore> {
    let certificates = match ca_file {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect)
            .map_err(|error| Error::Setup(format!("cannot read the certificates in {}: {error}", path.display())))?,
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

fn tls(roots: rustls::RootCertStore) -> MakeRustlsConnect {
    #[expect(deprecated, reason = "ring needs no C toolchain beyond cc, and the NATS client uses it too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    MakeRustlsConnect::new(builder.expect("ring has the defaults").with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_or_the_operators_word_goes_without_tls() {
        for (url, mode) in [
            ("postgres://u@127.0.0.1/db", SslMode::Disable),
            ("postgres://u@localhost/db?sslmode=verify-full", SslMode::Require),
            ("postgres://u@localhost/db?sslrootcert=ca.pem", SslMode::Require),
            ("postgres://u@db.example/db", SslMode::Require),
            ("postgres://u@db.example/db?sslmode=prefer", SslMode::Require),
            ("postgres://u@db.example/db?connect_timeout=3&sslmode=disable", SslMode::Disable),
            ("host=localhost sslmode=require", SslMode::Require),
        ] {
            assert_eq!(parse(&Config::new(url)).unwrap().0.get_ssl_mode(), mode, "{url}");
        }
    }
}
