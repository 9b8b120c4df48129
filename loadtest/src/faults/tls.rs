//! Postgres and NATS that take only TLS, with certificates made for one run.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use goalpost_local::{Nats, Postgres};
use tokio::process::Command;

use crate::deployment::Launcher;

const NEW_KEY: &str = "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
const SERVER: &str = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE \
                      -addext subjectAltName=IP:127.0.0.1";

async fn make_certificate(folder: &Path, name: &str, options: &str) -> anyhow::Result<()> {
    let arguments = format!("{NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}");
    let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output().await;
    let made = made.context("cannot run openssl")?;
    ensure!(made.status.success(), "openssl 3 is needed: {}", String::from_utf8_lossy(&made.stderr));
    Ok(())
}

/// Writes a private file in Postgres's data folder, for whichever user owns that.
pub fn give_to_postgres(data: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(data.join(name))?;
    fchown(&file, Some(data.metadata()?.uid()), None)?;
    file.write_all(content)
}

/// Restarts Postgres. NATS does not run yet.
pub async fn require(launcher: &mut Launcher, postgres: &mut Postgres, nats: &mut Nats) -> anyhow::Result<()> {
    let folder = launcher.folder.path().to_owned();
    for (name, options) in [("authority", ""), ("stranger", ""), ("server", SERVER)] {
        make_certificate(&folder, name, options).await?;
    }
    let (data, [certificate, key]) = (folder.join("postgres/cluster/data"), ["server.crt", "server.key"]);
    postgres.stop().await?;
    for name in [certificate, key] {
        give_to_postgres(&data, name, &fs::read(folder.join(name))?)?;
    }
    give_to_postgres(&data, "pg_hba.conf", b"hostssl all all 127.0.0.1/32 scram-sha-256\n")?;
    postgres.options.push("ssl=on".into());
    postgres.start().await?;
    nats.options.push(format!("tls {{ cert_file: {:?}, key_file: {:?} }}", folder.join(certificate), folder.join(key)));

    let authority = folder.join("authority.crt").display().to_string();
    launcher.set("GOALPOST_DATABASE_URL", postgres.url().replace("sslmode=disable", "sslmode=require"));
    launcher.set("GOALPOST_DATABASE_CA_FILE", &authority);
    launcher.set("GOALPOST_NATS_CA_FILE", authority);
    Ok(())
}

/// A driver with a wrong authority, host name or password for either server must end, and say why.
pub async fn expect_refusals(launcher: &mut Launcher) -> anyhow::Result<()> {
    let stranger = launcher.folder.path().join("stranger.crt").display().to_string();
    let right = launcher.environment.clone();
    for server in ["DATABASE", "NATS"] {
        let (url, authority) = (format!("GOALPOST_{server}_URL"), format!("GOALPOST_{server}_CA_FILE"));
        let mistakes = [
            (&authority, stranger.clone(), "certificate"),
            (&url, right[&url].replace("127.0.0.1", "localhost"), "certificate"),
            (&url, right[&url].replace('@', "wrong@"), "auth"),
        ];
        for (name, value, cause) in mistakes {
            launcher.set(name, value);
            let started = launcher.serve("driver");
            launcher.environment = right.clone();
            match started?.ready().await {
                Ok(()) => bail!("a driver started with a wrong {name}"),
                Err(error) => ensure!(error.to_string().contains(cause), "with a wrong {name}, {error}"),
            }
        }
    }
    Ok(())
}
