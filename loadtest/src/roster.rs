//! The tenants that a load test makes, and which of them each session belongs to.

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use goalpost_client::{Client, Session};
use goalpost_schemas::{NewTenant, NewToken, Role, SessionId, TenantId, TenantSettings};
use http::HeaderValue;
use parking_lot::Mutex;
use rand::RngExt;

use crate::deployment::Target;
use crate::http::bearer;
use crate::work::dice;

const ADMIN_REQUESTS_AT_ONCE: usize = 8;

pub struct Tenant {
    pub id: TenantId,
    pub authorization: HeaderValue,
}

pub struct Roster {
    pub tenants: Vec<Tenant>,
    /// The running sum of the tenants' weights; empty when they are even.
    weights: Vec<f64>,
}

impl Roster {
    pub fn skewed(self, skew: f64) -> Self {
        let ranks = if skew > 0.0 { self.tenants.len() } else { 0 };
        let weights = (1..=ranks).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-skew);
            Some(*sum)
        });
        Self { weights: weights.collect(), ..self }
    }

    pub fn index_of(&self, session: u64) -> usize {
        let Some(total) = self.weights.last() else { return (session % self.tenants.len() as u64) as usize };
        let point = total * dice(0, session, 0).random::<f64>();
        self.weights.partition_point(|sum| *sum < point)
    }

    pub fn tenant_of(&self, session: u64) -> &Tenant {
        &self.tenants[self.index_of(session)]
    }
}

pub fn session_id(session: u64) -> SessionId {
    format!("s{session}").try_into().expect("a short plain name")
}

/// Makes tenants, and remembers them so that they can be deleted.
pub struct Registrar {
    pub admin: Client,
    /// Tells this run's tenants from all others.
    prefix: String,
    /// Each is noted before it is asked for, since an answer can be lost.
    asked_for: Mutex<Vec<TenantId>>,
}

impl Registrar {
    pub async fn new(target: &Target) -> anyhow::Result<Self> {
        let admin = Client::new(target.urls.first().context("no URL to load")?, &target.admin_token)?;
        ensure!(admin.whoami().await?.role == Role::Admin, "a load test makes tenants, so it needs the admin's token");
        Ok(Self { admin, prefix: format!("loadtest-{:08x}", rand::random::<u32>()), asked_for: Mutex::default() })
    }

    pub async fn enrol(&self, count: usize, settings: &TenantSettings) -> anyhow::Result<Roster> {
        let tenants = stream::iter(0..count).map(|_| self.make(settings)).buffered(ADMIN_REQUESTS_AT_ONCE);
        Ok(Roster { tenants: tenants.try_collect().await.context("cannot make a tenant")?, weights: Vec::new() })
    }

    async fn make(&self, settings: &TenantSettings) -> anyhow::Result<Tenant> {
        let id = {
            let mut asked_for = self.asked_for.lock();
            let id = TenantId::try_from(format!("{}-{}", self.prefix, asked_for.len())).expect("a short plain name");
            asked_for.push(id.clone());
            id
        };
        self.admin.create_tenant(&NewTenant { id: id.clone(), settings: settings.clone() }).await?;
        let owner = NewToken { role: Role::Owner, session: None, expires_in_s: None, name: None };
        Ok(Tenant { authorization: bearer(&self.admin.create_token(&id, &owner).await?.token)?, id })
    }

    /// A session of the roster's, to read as the admin.
    pub fn session(&self, roster: &Roster, session: u64) -> Session {
        self.admin.clone().reading(Some(roster.tenant_of(session).id.clone())).session(session_id(session))
    }

    pub async fn delete_all(&self) -> anyhow::Result<()> {
        let ids = std::mem::take(&mut *self.asked_for.lock());
        let deletions = stream::iter(ids).map(Ok).try_for_each_concurrent(ADMIN_REQUESTS_AT_ONCE, |id| self.delete(id));
        deletions.await.with_context(|| format!("tenants named {}-* are left behind", self.prefix))
    }

    async fn delete(&self, id: TenantId) -> goalpost_client::Result<()> {
        loop {
            match self.admin.delete_tenant(&id).await {
                // A large tenant's purge takes several requests.
                Err(error) if error.status() == Some(503) && self.admin.ready().await.is_ok() => {}
                Err(error) if error.status() == Some(404) => return Ok(()),
                deleted => return deleted,
            }
        }
    }
}
