//! The routes that manage tenants and their tokens.

use goalpost_schemas::{Identity, IssuedToken, NewTenant, NewToken, Tenant, TenantId, TenantPage, TokenPage};
use reqwest::Method;

use crate::session::segment;
use crate::{Client, Result};

impl Client {
    pub async fn whoami(&self) -> Result<Identity> {
        self.json(self.get("/v1/whoami")).await
    }

    pub async fn create_tenant(&self, tenant: &NewTenant) -> Result<Tenant> {
        self.json(self.write(Method::POST, "/v1/tenants", tenant)).await
    }

    pub async fn tenants(&self, cursor: Option<&str>) -> Result<TenantPage> {
        self.json(self.get("/v1/tenants").query(&[("cursor", cursor)])).await
    }

    pub async fn tenant(&self, tenant: &TenantId) -> Result<Tenant> {
        self.json(self.get(&format!("/v1/tenants/{tenant}"))).await
    }

    /// Applies a JSON merge patch to the tenant's settings. Null restores a default.
    pub async fn edit_tenant(&self, tenant: &TenantId, patch: &serde_json::Value) -> Result<Tenant> {
        self.json(self.write(Method::PATCH, &format!("/v1/tenants/{tenant}"), patch)).await
    }

    /// Purges the tenant. The gateway answers 503 until the purge has finished.
    pub async fn delete_tenant(&self, tenant: &TenantId) -> Result<()> {
        self.delete(&format!("/v1/tenants/{tenant}")).await
    }

    pub async fn create_token(&self, tenant: &TenantId, token: &NewToken) -> Result<IssuedToken> {
        self.json(self.write(Method::POST, &format!("/v1/tenants/{tenant}/tokens"), token)).await
    }

    pub async fn tokens(&self, tenant: &TenantId, cursor: Option<&str>) -> Result<TokenPage> {
        self.json(self.get(&format!("/v1/tenants/{tenant}/tokens")).query(&[("cursor", cursor)])).await
    }

    pub async fn revoke_token(&self, tenant: &TenantId, id: &str) -> Result<()> {
        self.delete(&format!("/v1/tenants/{tenant}/tokens/{}", segment(id))).await
    }
}
