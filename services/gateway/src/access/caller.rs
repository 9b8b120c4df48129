//! A caller, and its tenant's caps.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::OptionFuture;
use goalpost_schemas::{Ceilings, Hash, Problem, Role, SessionId, TenantId, TenantSettings, TokenInfo};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Config;
use crate::api::{BodyMemory, Result};

const MAX_STREAMS_PER_TENANT: usize = 1000;
/// Well below the pool's size, so that one tenant's searches leave connections for the others.
const MAX_SCANS_PER_TENANT: usize = 3;

#[derive(Clone)]
pub enum Caller {
    /// On a route that needs no token.
    Anyone,
    Admin,
    Token(Arc<Grant>),
}

/// What a tenant's token allows.
pub struct Grant {
    pub hash: Hash,
    pub info: TokenInfo,
    pub tenant: Arc<LiveTenant>,
}

impl Caller {
    pub fn grant(&self) -> Option<&Grant> {
        match self {
            Self::Token(grant) => Some(grant),
            Self::Anyone | Self::Admin => None,
        }
    }

    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Anyone => None,
            Self::Admin => Some(Role::Admin),
            Self::Token(grant) => Some(grant.info.role),
        }
    }

    pub fn tenant(&self) -> Option<&LiveTenant> {
        self.grant().map(|grant| &*grant.tenant)
    }

    /// The one session that the caller is confined to.
    pub fn session(&self) -> Option<&SessionId> {
        self.grant()?.info.session.as_ref()
    }

    pub fn ceilings(&self) -> Box<Ceilings> {
        Box::new(self.tenant().map(|tenant| tenant.ceilings.clone()).unwrap_or_default())
    }

    /// Runs a query whose time grows with the tenant's sessions, when it is that query's turn.
    pub async fn scan<T>(&self, query: impl Future<Output = T>) -> T {
        let _turn = OptionFuture::from(self.tenant().map(|tenant| tenant.scans.acquire())).await;
        query.await
    }

    pub fn may_see(&self, tenant: &TenantId) -> Result<()> {
        if matches!(self, Self::Admin) || self.tenant().is_some_and(|own| own.id == *tenant) {
            return Ok(());
        }
        Err(Self::forbidden("this token belongs to another tenant"))
    }

    pub fn forbidden(detail: impl AsRef<str>) -> Problem {
        Problem::new(403, "forbidden", detail)
    }
}

/// One version of a tenant's settings, with the counters that its tokens share on this gateway.
pub struct LiveTenant {
    pub id: TenantId,
    pub version: u64,
    pub max_body_bytes: usize,
    pub body_memory: BodyMemory,
    ceilings: Ceilings,
    requests_per_second: NonZeroU32,
    requests: DefaultDirectRateLimiter,
    streams: Arc<Semaphore>,
    scans: Semaphore,
    outdated: AtomicBool,
}

impl LiveTenant {
    pub fn new(id: TenantId, version: u64, settings: TenantSettings, config: &Config) -> Self {
        let rate = settings.requests_per_second.unwrap_or(config.requests_per_second);
        let requests_per_second = u32::try_from(rate).ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MAX);
        Self {
            id,
            version,
            max_body_bytes: settings.max_body_bytes.unwrap_or(config.max_body_bytes).min(config.largest_body())
                as usize,
            body_memory: BodyMemory::new(config.largest_body()),
            ceilings: settings.ceilings,
            requests_per_second,
            requests: RateLimiter::direct(Quota::per_second(requests_per_second)),
            streams: Arc::new(Semaphore::new(MAX_STREAMS_PER_TENANT)),
            scans: Semaphore::new(MAX_SCANS_PER_TENANT),
            outdated: AtomicBool::new(false),
        }
    }

    pub fn count_request(&self) -> Result<()> {
        self.requests.check().map_err(|_| {
            let detail = format!("this tenant may make {} requests a second", self.requests_per_second);
            Problem::new(429, "rate_limited", detail)
        })
    }

    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit> {
        self.streams.clone().try_acquire_owned().map_err(|_| {
            Problem::new(429, "too_many_streams", format!("a tenant may have {MAX_STREAMS_PER_TENANT} streams open"))
        })
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated.load(Ordering::Relaxed)
    }

    pub fn outdate(&self) {
        self.outdated.store(true, Ordering::Relaxed);
    }
}
