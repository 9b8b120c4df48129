//! Idempotency for writes that concern a tenant rather than a session.

use deadpool_postgres::Transaction;
use goalpost_schemas::{Hash, TenantId, json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, Store, hash_uuid};

const KEPT_REPLY: &str = "SELECT reply FROM tenant_replies WHERE request = $1";

/// A transaction that is applied at most once for its key.
pub(crate) struct Once<'a> {
    pub tx: Transaction<'a>,
    key: Option<Hash>,
}

pub(crate) enum Begun<'a, T> {
    First(Once<'a>),
    Repeat(T),
}

impl<'a> Once<'a> {
    /// A repeat that comes while the first is under way waits for it.
    pub async fn begin<T: DeserializeOwned>(
        client: &'a mut deadpool_postgres::Client,
        tenant: &TenantId,
        key: Option<Hash>,
    ) -> Result<Begun<'a, T>> {
        let tx = client.transaction().await?;
        if let Some(request) = key.map(hash_uuid) {
            let claim = "INSERT INTO tenant_replies (request, tenant) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            if tx.execute(claim, &[&request, &tenant.as_str()]).await? == 0 {
                return Ok(Begun::Repeat(serde_json::from_str(tx.query_one(KEPT_REPLY, &[&request]).await?.get(0))?));
            }
        }
        Ok(Begun::First(Self { tx, key }))
    }

    pub async fn commit<T: Serialize>(self, reply: T) -> Result<T> {
        if let Some(request) = self.key.map(hash_uuid) {
            let keep = "UPDATE tenant_replies SET reply = $2 WHERE request = $1";
            self.tx.execute(keep, &[&request, &json::write(&reply)]).await?;
        }
        self.tx.commit().await?;
        Ok(reply)
    }
}

impl Store {
    pub async fn kept_reply<T: DeserializeOwned>(&self, key: Hash) -> Result<Option<T>> {
        let row = self.client().await?.query_opt(KEPT_REPLY, &[&hash_uuid(key)]).await?;
        Ok(row.map(|row| serde_json::from_str(row.get(0))).transpose()?)
    }

    /// Returns the first reply that was kept for the key.
    pub async fn keep_reply<T>(&self, tenant: &TenantId, key: Hash, reply: T) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        match Once::begin(&mut self.client().await?, tenant, Some(key)).await? {
            Begun::First(once) => once.commit(reply).await,
            Begun::Repeat(first) => Ok(first),
        }
    }
}
