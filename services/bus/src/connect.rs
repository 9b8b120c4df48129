//! The connection to NATS.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use tokio::sync::watch;

use crate::outbox::Outbox;
use crate::replies::Mailbox;

/// Messages that one subscription holds before NATS drops more. Their senders resend.
const SUBSCRIPTION_CAPACITY: usize = 16_384;
/// Three missed pings end a connection, so this sets how soon a dead server is noticed.
const PING_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Default, clap::Args)]
#[group(id = "nats")]
pub struct Config {
    /// NATS servers, separated by commas: `nats://user:password@host:4222`, or `tls://…` to require TLS
    #[arg(long, env = "GOALPOST_NATS_URL", hide_env_values = true)]
    pub nats_url: String,
    /// A NATS `.creds` file
    #[arg(long, env = "GOALPOST_NATS_CREDENTIALS_FILE")]
    pub nats_credentials_file: Option<PathBuf>,
    /// The PEM certificates that NATS is verified against, in place of the system's; turns TLS on
    #[arg(long, env = "GOALPOST_NATS_CA_FILE")]
    pub nats_ca_file: Option<PathBuf>,
    /// A PEM client certificate for NATS
    #[arg(long, env = "GOALPOST_NATS_CERT_FILE", requires = "nats_key_file")]
    pub nats_cert_file: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, env = "GOALPOST_NATS_KEY_FILE", requires = "nats_cert_file")]
    pub nats_key_file: Option<PathBuf>,
}

/// One connection. Clones share it.
#[derive(Clone)]
pub struct Bus {
    client: Client,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) outbox: Arc<Outbox>,
    connections: watch::Receiver<()>,
}

impl Bus {
    /// Fails if no server answers now. Afterwards it reconnects for ever.
    pub async fn connect(config: &Config) -> Result<Self> {
        let servers: Vec<ServerAddr> = (config.nats_url.split(',').map(|url| url.trim().parse()))
            .collect::<Result<_, _>>()
            .map_err(|_| anyhow!("GOALPOST_NATS_URL must look like nats://host:4222 or tls://host:4222"))?;
        let (connected, mut connections) = watch::channel(());
        let options = options(config, &servers).await?.event_callback(move |event| {
            match event {
                Event::Connected => connected.send_replace(()),
                Event::Draining | Event::Closed => {}
                event => tracing::warn!(%event, "NATS"),
            }
            async {}
        });
        let hosts: Vec<_> = servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect();
        let client = options
            .connect(servers)
            .await
            .map_err(|error| anyhow!("cannot connect to NATS at {}: {error}", hosts.join(", ")))?;
        connections.mark_unchanged();
        let (mailbox, outbox) = (Mailbox::open(&client).await?.into(), Outbox::open(client.clone()).into());
        Ok(Self { client, mailbox, outbox, connections })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Changes on each new connection. Messages may have been lost before it.
    pub fn reconnections(&self) -> watch::Receiver<()> {
        self.connections.clone()
    }
}

async fn options(config: &Config, servers: &[ServerAddr]) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new()
        .name("goalpost")
        .ping_interval(PING_INTERVAL)
        .subscription_capacity(SUBSCRIPTION_CAPACITY)
        .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64));
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    // The client leaves credentials in a URL unused.
    options = match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
        Some((user, Some(password))) => options.user_and_password(decode(user), decode(password)),
        Some((token, None)) => options.token(decode(token)),
        None => options,
    };
    if let Some(path) = &config.nats_credentials_file {
        let unreadable = || format!("cannot read GOALPOST_NATS_CREDENTIALS_FILE {}", path.display());
        options = options.credentials_file(path).await.with_context(unreadable)?;
    }
    if let Some(path) = &config.nats_ca_file {
        options = options.add_root_certificates(path.clone()).require_tls(true);
    }
    if let (Some(certificate), Some(key)) = (&config.nats_cert_file, &config.nats_key_file) {
        options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
    }
    // Servers that the cluster announces carry no scheme, and must not get a connection without TLS.
    Ok(if servers.iter().any(ServerAddr::tls_required) { options.require_tls(true) } else { options })
}
