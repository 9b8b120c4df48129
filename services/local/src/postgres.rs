//! Runs Postgres.

use std::fs::{self, File};
use std::os::unix::fs::{fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use sysinfo::System;
use tokio::process::Command;

use crate::server::{Kind, Server, bare_command, complaint};
use crate::{Process, files, find_postgres};

/// For many small commits, each of them flushed to disk.
const SETTINGS: [&str; 14] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "fsync=on",
    "synchronous_commit=on",
    "wal_buffers=16MB",
    // Every commit would wait while a new log file is filled with zeros.
    "wal_init_zero=off",
    "max_wal_size=4GB",
    "checkpoint_timeout=15min",
    "random_page_cost=1.1",
    "jit=off",
    "update_process_title=off",
    "log_checkpoints=off",
    "log_min_error_statement=panic",
    "lc_messages=C",
];
/// Otherwise glibc gives a batch's memory back after each commit, and faults it in again for the next.
const ALLOCATOR: [(&str, &str); 2] = [("MALLOC_TRIM_THRESHOLD_", "16777216"), ("MALLOC_MMAP_THRESHOLD_", "8388608")];
/// Text is ordered by bytes, but searches still fold the case of every letter.
const CHARACTER_LOCALE: &str = if cfg!(target_os = "linux") { "C.UTF-8" } else { "en_US.UTF-8" };
/// How long the processes of an earlier server get to end.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(60);

pub type Postgres = Server<PostgresKind>;

pub struct PostgresKind;

impl Kind for PostgresKind {
    const NAME: &str = "Postgres";
    const READY: &str = "database system is ready to accept connections";

    fn url(port: u16, password: &str) -> String {
        format!("postgres://goalpost:{password}@127.0.0.1:{port}/postgres?sslmode=disable")
    }

    async fn prepare(folder: &Path, port: u16, password: &str, options: &[String]) -> Result<Command> {
        let cluster = Cluster::lock(folder.join("cluster")).await?;
        let version = files::read(&cluster.path.join("data/PG_VERSION"))?;
        let programs = find_postgres(version.as_ref().and_then(|version| version.parse().ok()))?;
        if version.is_none() {
            cluster.create(&programs, password, &folder.join("initdb.log")).await?;
        }
        // With the lock held this file is stale, and the process id in it may be anyone's by now.
        fs::remove_file(cluster.path.join("data/postmaster.pid")).ok();
        let mut command = cluster.command(&programs.join("postgres"))?;
        command.envs(ALLOCATOR);
        command.arg("-D").arg(cluster.as_seen().join("data")).args(["-p", &port.to_string()]);
        let buffers = format!("shared_buffers={}MB", cache_mib()?);
        for setting in SETTINGS.into_iter().chain([&*buffers]).chain(options.iter().map(String::as_str)) {
            command.args(["-c", setting]);
        }
        Ok(command)
    }
}

/// An eighth of the memory, which Postgres takes only as data fills it. Among many sessions, a smaller cache makes each
/// commit write old pages out.
fn cache_mib() -> Result<u64> {
    let mut system = System::new()?;
    system.refresh_memory();
    let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    Ok(((bytes / 8) >> 20).clamp(128, 4096))
}

/// The folder that Postgres owns. Every Postgres process inherits its locked handle, so the lock lasts until the last
/// of them has ended.
struct Cluster {
    path: PathBuf,
    handle: File,
    /// Who runs Postgres when we are root, which it refuses to be.
    user: Option<User>,
}

impl Cluster {
    async fn lock(path: PathBuf) -> Result<Self> {
        files::create_folder(&path)?;
        let handle = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let locked = files::lock(|| handle.try_lock(), HANDOVER_TIMEOUT).await?;
        ensure!(locked, "an earlier Postgres still uses {}", path.display());
        let mut user = None;
        if geteuid().is_root() {
            let found = ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok()?);
            let found = found.context("Postgres does not run as root, and there is no user `postgres` or `nobody`")?;
            let owned = fchown(&handle, Some(found.uid.as_raw()), Some(found.gid.as_raw()));
            owned.with_context(|| format!("cannot give {} to the user {}", path.display(), found.name))?;
            user = Some(found);
        }
        Ok(Self { path, handle, user })
    }

    /// Another user reaches the folder through the inherited handle, since its parents are private to root.
    fn as_seen(&self) -> &Path {
        if self.user.is_some() && cfg!(target_os = "linux") { Path::new("/proc/self/fd/3") } else { &self.path }
    }

    fn command(&self, program: &Path) -> Result<Command> {
        let mut command = bare_command("/bin/sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 </dev/null"#]).arg(program).stdin(self.handle.try_clone()?);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        Ok(command)
    }

    /// The data gets its name only when it is whole, so a first start that was cut short is simply repeated.
    async fn create(&self, programs: &Path, password: &str, log_path: &Path) -> Result<()> {
        let (partial, password_file) = (self.path.join("partial"), self.path.join("password"));
        fs::remove_dir_all(&partial).ok();
        files::replace(&password_file, password.as_bytes())?;
        if let Some(user) = &self.user {
            lchown(&password_file, Some(user.uid.as_raw()), None)?;
        }
        let log = files::open(log_path)?;
        log.set_len(0)?;
        let mut command = self.command(&programs.join("initdb"))?;
        command.args(["--username=goalpost", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]);
        command.args(["--lc-ctype", CHARACTER_LOCALE]).arg("--pwfile").arg(self.as_seen().join("password"));
        command.arg(self.as_seen().join("partial")).stdout(log.try_clone()?).stderr(log);
        let status = Process::spawn(&mut command)?.wait().await?;
        fs::remove_file(password_file)?;
        let output = files::read(log_path)?.unwrap_or_default();
        ensure!(status.success(), "initdb failed: {} (see {})", complaint(&output), log_path.display());
        fs::rename(partial, self.path.join("data")).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.handle.sync_all()?)
    }
}
