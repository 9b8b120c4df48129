//! `goalpost host`: serves the sessions of an opencode server.

mod sessions;
mod slash;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use goalpost_host::adapters::opencode::{Address, Bridge, Server};
use tokio_util::sync::CancellationToken;

use self::sessions::Host;
use crate::connection::Target;
use crate::hosting::CheckTimeout;
use crate::output::{remark, say};
use crate::settings::variable;

#[derive(clap::Args)]
pub struct Args {
    /// Where `opencode serve` listens. Its password is read from OPENCODE_SERVER_PASSWORD
    #[arg(long, env = "GOALPOST_OPENCODE_URL", value_name = "URL", default_value = "http://127.0.0.1:4096")]
    #[arg(hide_env_values = true)]
    opencode: String,
    /// Serve opencode's plugin on this Unix socket, for the agent's tools and /goal
    #[arg(long, env = "GOALPOST_HOST_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
    /// The plugin starts a host of its own this way
    #[arg(long, hide = true, value_name = "FOLDER")]
    plugin_folder: Option<PathBuf>,
    #[command(flatten)]
    check_timeout: CheckTimeout,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let stop = crate::signals::stop_signal()?;
    match args.plugin_folder.clone() {
        None => serve_fleet(args, stop).await?,
        Some(folder) => {
            let served = serve_plugin(args, &folder, stop).await;
            for socket in ["host.sock", "opencode.sock"] {
                std::fs::remove_file(folder.join(socket)).ok();
            }
            std::fs::remove_dir(&folder).ok();
            served?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve_fleet(args: Args, stop: CancellationToken) -> Result<()> {
    crate::open_files::allow(sessions::OPEN_FILES);
    let user = variable("OPENCODE_SERVER_USERNAME").unwrap_or_else(|| "opencode".into());
    let address = Address::Url { url: args.opencode.clone(), user, password: variable("OPENCODE_SERVER_PASSWORD") };
    let host = Host::new(Server::connect(address).await?, &args, stop)?;
    let _bridge = match &args.socket {
        Some(socket) => Some(Bridge::listen(socket, host.clone()).await?),
        None => None,
    };
    let link = host.link().await?;
    remark(format_args!("Serving the sessions of {} for {}", args.opencode, link.connection.client.url()));
    remark(format_args!("Verifier: {}", link.verifier));
    host.until_stopped().await
}

/// Lives as long as the opencode that started it, and leaves goalpost alone until a session needs it.
async fn serve_plugin(args: Args, folder: &Path, stop: CancellationToken) -> Result<()> {
    let opencode_ended = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await.ok();
        drop(opencode_ended);
    });
    let host = Host::new(Server::connect(Address::Socket(folder.join("opencode.sock"))).await?, &args, stop)?;
    let _bridge = Bridge::listen(&folder.join("host.sock"), host.clone()).await?;
    say("ready")?;
    host.until_stopped().await
}
