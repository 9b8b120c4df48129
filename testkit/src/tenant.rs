//! A tenant of a test's own.

use std::sync::atomic::{AtomicU64, Ordering};

use goalpost_client::Client;
use goalpost_schemas::{NewTenant, NewToken, Role, TenantId, TenantSettings};

use crate::ADMIN_TOKEN;

pub struct Tenant {
    pub id: TenantId,
    pub owner: Client,
    pub owner_token: String,
    pub host: Client,
    pub host_token: String,
}

impl Tenant {
    /// Its settings may name a verifier, so that tests which share a stack need not share a script.
    pub async fn create(url: &str, settings: TenantSettings) -> Self {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let admin = Client::new(url, ADMIN_TOKEN).unwrap();
        let id: TenantId = format!("tenant-{}", CREATED.fetch_add(1, Ordering::Relaxed)).parse().unwrap();
        admin.create_tenant(&NewTenant { id: id.clone(), settings }).await.unwrap();
        let issue = async |role| {
            let request = NewToken { role, session: None, expires_in_s: None, name: None };
            let token = admin.create_token(&id, &request).await.unwrap().token;
            (Client::new(url, &token).unwrap(), token)
        };
        let ((owner, owner_token), (host, host_token)) = (issue(Role::Owner).await, issue(Role::Host).await);
        Self { id, owner, owner_token, host, host_token }
    }
}
