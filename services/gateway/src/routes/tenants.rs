//! The admin's routes for tenants.

use goalpost_bus::subjects;
use goalpost_schemas::{NewTenant, Problem, Tenant, TenantId, TenantPage, TenantSettings};
use serde_json::{Map, Value};

use super::paging::{self, PageQuery};
use crate::api::{Call, Json, Result};
use crate::settings::patched;
use crate::{Gateway, purge};

pub async fn create(mut call: Call) -> Result<Json<Tenant, 201>> {
    // Read apart, since an error inside a flattened struct loses its field's name.
    let mut fields: Map<String, Value> = call.json().await?;
    let id = fields.remove("id").ok_or_else(|| Problem::invalid("missing field `id`"))?;
    let id = serde_json::from_value(id).map_err(|error| Problem::invalid(format!("id: {error}")))?;
    let (key, gateway) = (call.idempotency_key()?, call.gateway);
    let settings = patched(&TenantSettings::default(), fields, &gateway.config)?;
    purge::free_id(&gateway, &id).await?;
    let tenant = gateway.store.create_tenant(&NewTenant { id, settings }, key).await?;
    announce(&gateway, &tenant.id).await;
    Ok(Json(tenant))
}

pub async fn list(call: Call) -> Result<Json<TenantPage>> {
    let page: PageQuery = call.query()?;
    let mut tenants = call.gateway.store.tenants(page.after()?, page.limit()? + 1).await?;
    let next_cursor = paging::cut(&mut tenants, page.limit()?, |tenant| tenant.id.to_string());
    Ok(Json(TenantPage { tenants, next_cursor }))
}

pub async fn get(call: Call) -> Result<Json<Tenant>> {
    let id = call.named_tenant()?;
    Ok(Json(call.gateway.store.tenant(&id).await?))
}

pub async fn edit(mut call: Call) -> Result<Json<Tenant>> {
    let (patch, id, key) = (call.json().await?, call.named_tenant()?, call.idempotency_key()?);
    let gateway = call.gateway;
    let tenant = gateway.store.edit_tenant(&id, key, |current| patched(&current, patch, &gateway.config)).await?;
    announce(&gateway, &id).await;
    Ok(Json(tenant))
}

pub async fn delete(call: Call) -> Result<()> {
    let (id, key, gateway) = (call.named_tenant()?, call.idempotency_key()?, call.gateway);
    gateway.store.mark_tenant_deleted(&id, key).await?;
    gateway.access.catch_up().await;
    purge::purge_tenant(&gateway, &id).await?;
    announce(&gateway, &id).await;
    Ok(())
}

/// Makes a change count at once. Every service also finds it by itself within seconds.
async fn announce(gateway: &Gateway, id: &TenantId) {
    gateway.access.catch_up().await;
    gateway.bus.tell(subjects::TENANT_CHANGED.into(), id.as_str().into(), None).await;
}
