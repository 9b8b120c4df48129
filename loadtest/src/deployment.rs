//! The deployment under load: someone else's, or one started here on a scratch folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use goalpost_client::{Client, Patience};
use goalpost_local::{
    DataDir, NATS_SERVER_VARIABLE, Nats, POSTGRES_BIN_VARIABLE, Postgres, Process, Scratch, Signal, free_port,
};
use goalpost_schemas::text::one_line;
use tokio::process::Command;

use crate::scenario::Layout;

const START_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_LOG_EXCERPT_BYTES: usize = 600;
const ROLES: [&str; 3] = ["gateway", "driver", "verifier"];

/// How to reach a deployment. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Target {
    /// Of interchangeable gateways.
    pub urls: Vec<String>,
    pub admin_token: String,
    pub nats: Option<goalpost_bus::Config>,
    pub database: Option<goalpost_store::Config>,
}

/// A child whose output goes to a file.
pub struct Child {
    pub process: Process,
    log: PathBuf,
}

impl Child {
    pub fn spawn(command: &mut Command, log: PathBuf) -> anyhow::Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        Ok(Self { process: Process::spawn(command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file))?, log })
    }

    /// Waits for `probe` to give something, unless the child ends first.
    pub async fn until<T>(&mut self, mut probe: impl AsyncFnMut() -> Option<T>) -> anyhow::Result<T> {
        let began = Instant::now();
        while began.elapsed() < START_TIMEOUT && self.process.exit_status()?.is_none() {
            if let Some(found) = probe().await {
                return Ok(found);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        bail!("{} did not start: {}", self.log.file_stem().unwrap_or_default().display(), self.last_words())
    }

    pub fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        one_line(log.lines().last().unwrap_or("it said nothing"), MAX_LOG_EXCERPT_BYTES)
    }
}

/// Runs `goalpost` with the settings of one scratch deployment, and with none of the user's own.
pub struct Launcher {
    program: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub folder: Scratch,
}

/// One `goalpost serve` process.
pub struct Service {
    pub role: &'static str,
    pub child: Child,
    /// For requests, and for `/readyz`.
    ports: [u16; 2],
}

impl Launcher {
    pub fn new(program: &Path, layout: &Layout, llm_url: &str, model: &str) -> anyhow::Result<Self> {
        let mut launcher = Self {
            program: program.to_owned(),
            environment: layout.environment.clone(),
            folder: Scratch::new("goalpost-loadtest-")?,
        };
        launcher.set("GOALPOST_ADMIN_TOKEN", format!("{:032x}", rand::random::<u128>()));
        launcher.set("GOALPOST_VERIFIER_URL", llm_url);
        launcher.set("GOALPOST_VERIFIER_MODEL", model);
        Ok(launcher)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.environment.insert(name.to_owned(), value.into());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        let finds_programs = |name: &str| [NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE].contains(&name);
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("GOALPOST_") && !finds_programs(name)) {
                command.env_remove(name);
            }
        }
        command.args(arguments).envs(&self.environment).kill_on_drop(true);
        command
    }

    /// Runs a command to its end. A failure quotes what it said.
    pub async fn run(&self, arguments: &[&str]) -> anyhow::Result<()> {
        let output = self.command(arguments).output().await?;
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        ensure!(
            output.status.success(),
            "goalpost {}: {}",
            arguments.join(" "),
            one_line(&said, MAX_LOG_EXCERPT_BYTES)
        );
        Ok(())
    }

    fn listen(&self, arguments: &[&str], ports: [u16; 2]) -> anyhow::Result<Child> {
        let mut command = self.command(arguments);
        command.env("GOALPOST_LISTEN", format!("127.0.0.1:{}", ports[0]));
        command.env("GOALPOST_OPERATIONS_LISTEN", format!("127.0.0.1:{}", ports[1]));
        let name = if arguments[0] == "serve" { arguments[1] } else { arguments[0] };
        Child::spawn(&mut command, self.folder.path().join(format!("{name}-{}.log", ports[0])))
    }

    pub fn serve(&self, role: &'static str) -> anyhow::Result<Service> {
        let ports = [free_port()?, free_port()?];
        Ok(Service { role, child: self.listen(&["serve", role], ports)?, ports })
    }

    /// Starts a service that has ended again, at the same address.
    pub async fn restart(&self, service: &mut Service) -> anyhow::Result<()> {
        service.child = self.listen(&["serve", service.role], service.ports)?;
        service.ready().await
    }
}

impl Service {
    pub async fn ready(&mut self) -> anyhow::Result<()> {
        let client = Client::new(&format!("http://127.0.0.1:{}", self.ports[1]), "none")?.with_patience(Patience::None);
        self.child.until(async || client.ready().await.ok()).await
    }
}

/// A deployment on this machine. Its folder goes when it is dropped.
pub struct Local {
    pub target: Target,
    pub services: Vec<Service>,
    up: Option<Child>,
    pub servers: Option<(Postgres, Nats)>,
    pub launcher: Launcher,
}

impl Local {
    pub async fn start(mut launcher: Launcher, layout: &Layout) -> anyhow::Result<Self> {
        let data_dir = DataDir::new(Some(&launcher.folder.path().join("data")))?;
        let Some(replicas) = layout.replicas() else { return Self::up(launcher, &data_dir).await };
        let (mut postgres, mut nats) = (data_dir.postgres()?, data_dir.nats()?);
        tokio::try_join!(postgres.start(), nats.start())?;
        launcher.set("GOALPOST_DATABASE_URL", postgres.url());
        launcher.set("GOALPOST_NATS_URL", nats.url());
        Ok(Self { servers: Some((postgres, nats)), ..Self::serve(launcher, replicas).await? })
    }

    /// Runs each service as separate processes, against the Postgres and NATS that the launcher names.
    pub async fn serve(launcher: Launcher, replicas: [usize; 3]) -> anyhow::Result<Self> {
        launcher.run(&["migrate"]).await?;
        let roles = ROLES.into_iter().zip(replicas).flat_map(|(role, count)| std::iter::repeat_n(role, count));
        let mut services: Vec<_> = roles.map(|role| launcher.serve(role)).collect::<Result<_, _>>()?;
        for service in &mut services {
            service.ready().await?;
        }
        let gateways = services.iter().filter(|service| service.role == "gateway");
        let urls = gateways.map(|gateway| format!("http://127.0.0.1:{}", gateway.ports[0])).collect();
        Ok(Self { target: target(&launcher, urls), services, up: None, servers: None, launcher })
    }

    async fn up(mut launcher: Launcher, data_dir: &DataDir) -> anyhow::Result<Self> {
        let path = data_dir.path().to_str().context("the scratch folder's name is not UTF-8")?;
        let mut up = launcher.listen(&["up", "--data-dir", path], [free_port()?, free_port()?])?;
        let running = up.until(async || data_dir.running().ok()?).await?;
        launcher.set("GOALPOST_DATABASE_URL", running.database_url);
        launcher.set("GOALPOST_NATS_URL", running.nats_url);
        let target = target(&launcher, vec![running.url]);
        Ok(Self { target, services: Vec::new(), up: Some(up), servers: None, launcher })
    }

    pub async fn end_processes(&mut self) -> anyhow::Result<()> {
        for service in &mut self.services {
            service.child.process.end(Signal::SIGKILL).await?;
        }
        if let Some(up) = &mut self.up {
            up.process.end(Signal::SIGTERM).await?;
        }
        if let Some((postgres, nats)) = &mut self.servers {
            tokio::try_join!(postgres.stop(), nats.stop())?;
        }
        Ok(())
    }
}

fn target(launcher: &Launcher, urls: Vec<String>) -> Target {
    let setting = |name: &str| launcher.environment.get(name).cloned();
    let [nats_ca_file, database_ca_file] =
        ["GOALPOST_NATS_CA_FILE", "GOALPOST_DATABASE_CA_FILE"].map(|name| setting(name).map(PathBuf::from));
    Target {
        urls,
        admin_token: setting("GOALPOST_ADMIN_TOKEN").unwrap_or_default(),
        nats: setting("GOALPOST_NATS_URL").map(|nats_url| goalpost_bus::Config {
            nats_url,
            nats_ca_file,
            ..<_>::default()
        }),
        database: setting("GOALPOST_DATABASE_URL")
            .map(|url| goalpost_store::Config { database_ca_file, ..goalpost_store::Config::new(url) }),
    }
}
