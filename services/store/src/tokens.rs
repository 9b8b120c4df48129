//! Tokens, of which only hashes are stored.

use std::time::{Duration, SystemTime};

use deadpool_postgres::{Client, ClientWrapper};
use goalpost_schemas::{Hash, Problem, Role, SessionId, TenantId, TenantSettings, TokenInfo};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use uuid::Uuid;

use crate::once::{Begun, Once};
use crate::tenants::{announce_change, lock_tenant, read_settings};
use crate::{Result, Store, hash_uuid, read_optional_word, read_word, uuid_hash};

const MAX_TOKENS_PER_TENANT: i64 = 100_000;

/// A token with its tenant, as of one instant.
pub struct StoredGrant {
    pub hash: Hash,
    pub info: TokenInfo,
    pub tenant: TenantId,
    pub version: u64,
    pub settings: TenantSettings,
}

pub enum AccessChange {
    Token(Hash),
    Tenant { id: TenantId, version: u64 },
}

impl Store {
    pub async fn add_token(
        &self,
        tenant: &TenantId,
        (hash, info): (Hash, &TokenInfo),
        minter: Option<Hash>,
        key: Option<Hash>,
    ) -> Result<()> {
        let mut client = self.client().await?;
        let once = match Once::begin::<String>(&mut client, tenant, key).await? {
            Begun::First(once) => once,
            Begun::Repeat(id) => {
                let detail = format!("this Idempotency-Key made the token {id}, whose secret cannot be shown again");
                return Err(Problem::new(409, "token_already_issued", detail).into());
            }
        };
        lock_tenant(&once.tx, tenant).await?;
        let (tenant, minter) = (tenant.as_str(), minter.map(hash_uuid));
        let standing = "SELECT (SELECT count(*) FROM tokens WHERE tenant = $1),
                               $2::uuid IS NULL OR EXISTS (SELECT FROM tokens WHERE hash = $2)";
        let standing = once.tx.query_one(standing, &[&tenant, &minter]).await?;
        if standing.get::<_, i64>(0) >= MAX_TOKENS_PER_TENANT {
            let detail =
                format!("a tenant has at most {MAX_TOKENS_PER_TENANT} tokens; revoke some, or let them expire");
            return Err(Problem::new(409, "too_many_tokens", detail).into());
        }
        if !standing.get::<_, bool>(1) {
            return Err(Problem::new(401, "unauthorized", "the token was revoked").into());
        }
        let insert = "INSERT INTO tokens (hash, tenant, id, role, session, name, minter, created_at, expires_at)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let (role, session) = (info.role.as_str(), info.session.as_ref().map(SessionId::as_str));
        let (created, expires) = (SystemTime::from(info.created_at), info.expires_at.map(SystemTime::from));
        let hash = hash_uuid(hash);
        (once.tx)
            .execute(insert, &[&hash, &tenant, &info.id, &role, &session, &info.name, &minter, &created, &expires])
            .await?;
        once.commit(&info.id).await.map(drop)
    }

    /// Tokens that have not expired, oldest first.
    pub async fn tokens(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<TokenInfo>> {
        let query = "SELECT * FROM tokens WHERE tenant = $1 AND id > $2 AND coalesce(expires_at > now(), true)
                     ORDER BY id LIMIT $3";
        let rows = self.client().await?.query(query, &[&tenant.as_str(), &after, &(limit as i64)]).await?;
        rows.iter().map(read_token).collect()
    }

    /// Revokes the token and all that it minted. With `minter`, only a token which that one minted can be revoked.
    pub async fn revoke_token(
        &self,
        tenant: &TenantId,
        id: &str,
        minter: Option<Hash>,
        key: Option<Hash>,
    ) -> Result<()> {
        let mut client = self.client().await?;
        let Begun::First(once) = Once::begin::<()>(&mut client, tenant, key).await? else { return Ok(()) };
        lock_tenant(&once.tx, tenant).await?;
        let revoke = "
            WITH revoked AS (
                DELETE FROM tokens WHERE tenant = $1 AND id = $2 AND ($3::uuid IS NULL OR minter = $3) RETURNING *
            ), noted AS (INSERT INTO access_changes (tenant, token) SELECT tenant, hash FROM revoked)
            SELECT role FROM revoked";
        let revoked = once.tx.query_opt(revoke, &[&tenant.as_str(), &id, &minter.map(hash_uuid)]).await?;
        let unknown = || Problem::new(404, "no_token", "there is no such token that you may revoke");
        if read_word::<Role>(&revoked.ok_or_else(unknown)?, "role")? != Role::Agent {
            // It may have minted very many, so gateways are told to read the rest again instead.
            announce_change(&once.tx, tenant).await?;
        }
        once.commit(()).await
    }
}

/// Reads tokens on a connection of its own, so that a busy pool never holds up authentication.
pub struct AccessReader {
    store: Store,
    client: Option<ClientWrapper>,
}

impl AccessReader {
    pub fn new(store: Store) -> Self {
        Self { store, client: None }
    }

    async fn query(&mut self, query: &str, parameter: &(dyn ToSql + Sync)) -> Result<Vec<Row>> {
        // After a failure the connection is not put back, and the next query opens another.
        let client = match self.client.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => Client::take(self.store.client().await?),
        };
        let rows = client.query(&client.prepare_cached(query).await?, &[parameter]).await?;
        self.client = Some(client);
        Ok(rows)
    }

    /// Unknown tokens are left out. So is one that cannot be read, which shuts no other out.
    pub async fn grants(&mut self, hashes: &[Hash]) -> Result<Vec<StoredGrant>> {
        let hashes: Vec<Uuid> = hashes.iter().copied().map(hash_uuid).collect();
        let query = "SELECT tokens.*, version, settings FROM tokens JOIN tenants ON tenants.id = tenant
                     WHERE hash = ANY ($1) AND deleted_at IS NULL";
        let rows = self.query(query, &hashes).await?;
        let readable = |row| read_grant(row).inspect_err(|error| tracing::error!(%error, "a token is skipped")).ok();
        Ok(rows.iter().filter_map(readable).collect())
    }

    pub async fn access_changes(&mut self, within: Duration) -> Result<Vec<AccessChange>> {
        let query = "SELECT tenant, version, token FROM access_changes WHERE at > now() - make_interval(secs => $1)";
        let rows = self.query(query, &within.as_secs_f64()).await?;
        let change = |row: &Row| match row.get::<_, Option<Uuid>>("token") {
            Some(token) => Ok(AccessChange::Token(uuid_hash(token))),
            None => Ok(AccessChange::Tenant { id: read_word(row, "tenant")?, version: read_version(row) }),
        };
        rows.iter().map(change).collect()
    }
}

fn read_version(row: &Row) -> u64 {
    row.get::<_, i64>("version") as u64
}

fn read_grant(row: &Row) -> Result<StoredGrant> {
    Ok(StoredGrant {
        hash: uuid_hash(row.get("hash")),
        info: read_token(row)?,
        tenant: read_word(row, "tenant")?,
        version: read_version(row),
        settings: read_settings(row)?,
    })
}

fn read_token(row: &Row) -> Result<TokenInfo> {
    Ok(TokenInfo {
        id: row.get("id"),
        role: read_word(row, "role")?,
        session: read_optional_word(row, "session")?,
        name: row.get("name"),
        created_at: row.get::<_, SystemTime>("created_at").into(),
        expires_at: row.get::<_, Option<SystemTime>>("expires_at").map(Into::into),
    })
}
