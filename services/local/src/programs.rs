//! Finds the server programs.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

/// The folder that holds `postgres` and `initdb`.
pub const POSTGRES_BIN_VARIABLE: &str = "GOALPOST_POSTGRES_BIN";
/// The `nats-server` program.
pub const NATS_SERVER_VARIABLE: &str = "GOALPOST_NATS_SERVER";

const GET_POSTGRES: &str = "install Postgres 14 or later (`apt install postgresql`, `brew install postgresql@17`), \
    or set GOALPOST_POSTGRES_BIN to the folder that holds `initdb`";
const GET_NATS: &str = "install NATS 2.10 or later (`apt install nats-server`, `brew install nats-server`), \
    or set GOALPOST_NATS_SERVER to the program";

/// Where package managers keep one folder per Postgres version, and how those folders' names begin.
const POSTGRES_HOMES: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql@"),
    ("/usr/local/opt", "postgresql@"),
];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/opt/homebrew/bin"];

fn setting(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `$XDG_…_HOME/goalpost`, or the same below the home folder's `fallback`.
pub(crate) fn user_folder(variable: &str, fallback: &str) -> Option<PathBuf> {
    let base = setting(variable).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(env::home_dir()?.join(fallback)))?.join("goalpost"))
}

/// Where `./x tools` puts programs, in the checkout that this binary is in or was built in.
fn checkout_tools() -> Option<PathBuf> {
    let binary = env::current_exe().ok()?;
    let owner = |path: &Path| Some(path.metadata().ok()?.uid());
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    // Anyone may create a folder in a place like /tmp, so only those of root or the binary's owner count.
    let is_trusted = |tools: &PathBuf| owner(tools).is_some_and(|user| user == 0 || Some(user) == owner(&binary));
    Some(binary.ancestors().chain(built_in).map(|folder| folder.join(".tools")).find(is_trusted)?.join("bin"))
}

/// The first of: the checkout's tools, `PATH`, the caches of `./x tools`, and the usual system folders.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let caches = user_folder("XDG_CACHE_HOME", ".cache").into_iter().chain(["/var/cache/goalpost".into()]);
    (checkout_tools().into_iter())
        .chain(env::split_paths(&path).filter(|folder| folder.is_absolute()))
        .chain(caches.map(|cache| cache.join("bin")))
        .chain(SYSTEM_FOLDERS.map(PathBuf::from))
        .find_map(|folder| which::which(folder.join(name)).ok())
}

pub fn find_nats() -> Result<PathBuf> {
    match setting(NATS_SERVER_VARIABLE) {
        Some(program) => which::which(&program)
            .ok()
            .with_context(|| format!("{NATS_SERVER_VARIABLE} is {}, which is no program", program.display())),
        None => find_program("nats-server").with_context(|| format!("nats-server is missing: {GET_NATS}")),
    }
}

/// The folder of Postgres's server programs. Data can be read only by its own major `version`, so that one goes first.
pub fn find_postgres(version: Option<u32>) -> Result<PathBuf> {
    let has_server = |folder: &Path| ["initdb", "postgres"].iter().all(|name| which::which(folder.join(name)).is_ok());
    if let Some(folder) = setting(POSTGRES_BIN_VARIABLE) {
        ensure!(has_server(&folder), "{POSTGRES_BIN_VARIABLE} is {}, which has no `initdb`", folder.display());
        return Ok(std::path::absolute(folder)?);
    }
    let installed = installed_versions();
    let same_version = installed.iter().filter(|(found, _)| Some(*found) == version).map(|(_, folder)| folder.clone());
    let on_path = find_program("initdb").and_then(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
    let mut candidates = same_version.chain(on_path).chain(installed.iter().map(|(_, folder)| folder.clone()));
    candidates.find(|folder| has_server(folder)).with_context(|| format!("Postgres is missing: {GET_POSTGRES}"))
}

/// Names all that is missing at once.
pub fn find_servers() -> Result<()> {
    match (find_postgres(None), find_nats()) {
        (Err(postgres), Err(nats)) => bail!("{postgres}. And {nats}"),
        (postgres, nats) => postgres.and(nats).map(drop),
    }
}

/// Newest first.
fn installed_versions() -> Vec<(u32, PathBuf)> {
    let versions = POSTGRES_HOMES.iter().flat_map(|(home, prefix)| {
        fs::read_dir(home).into_iter().flatten().flatten().filter_map(move |entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path().join("bin")))
        })
    });
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|(version, _)| Reverse(*version));
    versions
}
