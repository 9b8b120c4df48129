//! Finds the provider that judges a job: its tenant's, the deployment's, or on a local stack its session's.

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use goalpost_schemas::internal::Job;
use goalpost_schemas::{Hash, SessionKey, VerifierSettings, json, secret};
use lru::LruCache;
use parking_lot::Mutex;

use crate::Config;
use crate::provider::{Connections, NOT_CONFIGURED, Provider};

const MAX_CACHED_PROVIDERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Providers {
    deployment: Option<Arc<Provider>>,
    session_verifiers: Option<PathBuf>,
    connections: Connections,
    /// By a hash of settings and key.
    cache: Mutex<LruCache<Hash, Arc<Provider>>>,
}

impl Providers {
    pub fn new(config: &Config) -> Result<Self> {
        let connections = Connections::new(config.provider.timeout);
        Ok(Self {
            deployment: config.provider.provider_on(&connections)?.map(Arc::new),
            session_verifiers: config.session_verifiers.clone(),
            connections,
            cache: Mutex::new(LruCache::sparse(MAX_CACHED_PROVIDERS)),
        })
    }

    pub async fn for_job(&self, job: &Job, tenants: Option<&VerifierSettings>) -> Result<Arc<Provider>> {
        match (tenants, &self.deployment) {
            (Some(settings), _) => self.build(settings).await.context("the tenant's verifier is not usable"),
            (None, Some(provider)) => Ok(provider.clone()),
            (None, None) => self.build(&self.sessions_own(job).await?).await,
        }
    }

    async fn sessions_own(&self, job: &Job) -> Result<VerifierSettings> {
        let folder = self.session_verifiers.as_ref().context(NOT_CONFIGURED)?;
        match tokio::fs::read(folder.join(format!("{}.json", SessionKey::of(&job.tenant, &job.session)))).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("no agent is here to lend its model (`goalpost run --resume` starts one), and {NOT_CONFIGURED}")
            }
            file => Ok(json::parse(&file.context("cannot read the session's verifier")?)?),
        }
    }

    /// The key is read each time, so a rotated one is used at once.
    async fn build(&self, settings: &VerifierSettings) -> Result<Arc<Provider>> {
        let key = match settings.key_ref.clone() {
            Some(reference) => {
                tokio::task::spawn_blocking(move || secret::read(&reference)).await?.map_err(|why| anyhow!(why))?
            }
            None => String::new(),
        };
        let id = Hash::of([&serde_json::to_string(settings)?, &key]);
        if let Some(known) = self.cache.lock().get(&id) {
            return Ok(known.clone());
        }
        let provider = Arc::new(Provider::new(settings, Some(key.parse()?), &self.connections)?);
        let leaks = self.deployment.as_ref().is_some_and(|deployment| deployment.would_leak_to(&provider));
        ensure!(!leaks, "its key_ref names the deployment's own key, which goes to no other server");
        self.cache.lock().put(id, provider.clone());
        Ok(provider)
    }
}
