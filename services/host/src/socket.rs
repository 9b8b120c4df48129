//! A Unix socket that only this user can reach.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::net::unix::SocketAddr;
use tokio::net::{UnixListener, UnixStream};

/// Removed when it is dropped.
pub struct PrivateSocket {
    listener: UnixListener,
    pub path: PathBuf,
    _folder: TempDir,
}

impl PrivateSocket {
    pub fn bind() -> Result<Self> {
        let folder = socket_folder()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self { listener, path, _folder: folder })
    }

    pub async fn accept(&self) -> std::io::Result<(UnixStream, SocketAddr)> {
        self.listener.accept().await
    }
}

/// A private temporary folder. A socket's path must be short, and one under the state directory may not be.
pub fn socket_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("goalpost-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
    folder.context("cannot create a temporary folder")
}
