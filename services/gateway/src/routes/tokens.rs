//! Issues, lists and revokes tokens.

use goalpost_schemas::{IssuedToken, MAX_NAME_BYTES, NewToken, Problem, Role, Timestamp, TokenInfo, TokenPage, now};

use super::paging::{self, PageQuery};
use crate::access::{Caller, Grant, new_token, token_hash};
use crate::api::{Call, Json, Result};

/// A hundred years.
const MAX_LIFETIME_S: u64 = 3_155_760_000;

pub async fn create(mut call: Call) -> Result<Json<IssuedToken, 201>> {
    let (tenant, key) = (call.named_tenant()?, call.idempotency_key()?);
    let asked: NewToken = call.json().await?;
    let minter = call.caller.grant();
    minter.map_or(Ok(()), |minter| may_mint(minter, &asked))?;
    check(&asked)?;
    let created_at = Timestamp(now());
    let expiries = [
        asked.expires_in_s.map(|seconds| Timestamp(created_at.0 + seconds * 1000)),
        minter.and_then(|minter| minter.info.expires_at),
    ];
    let expires_at = expiries.into_iter().flatten().min();
    let id = format!("tk_{}", uuid::Uuid::now_v7().simple());
    let info = TokenInfo { id, role: asked.role, session: asked.session, name: asked.name, created_at, expires_at };
    let token = new_token();
    call.gateway.store.add_token(&tenant, (token_hash(&token), &info), minter.map(|minter| minter.hash), key).await?;
    Ok(Json(IssuedToken { token, info }))
}

fn may_mint(minter: &Grant, asked: &NewToken) -> Result<()> {
    if asked.role != Role::Agent {
        return Err(Caller::forbidden("only the admin may issue a token whose role is not agent"));
    }
    if minter.info.session.is_some() && minter.info.session != asked.session {
        return Err(Caller::forbidden("this token is confined to one session, and so is any that it issues"));
    }
    Ok(())
}

fn check(asked: &NewToken) -> Result<()> {
    let cause = if asked.role == Role::Admin {
        "role cannot be admin: the only admin token is GOALPOST_ADMIN_TOKEN".to_owned()
    } else if asked.role == Role::Agent && asked.session.is_none() {
        "an agent token needs a session".to_owned()
    } else if asked.expires_in_s.is_some_and(|seconds| !(1..=MAX_LIFETIME_S).contains(&seconds)) {
        format!("expires_in_s must be from 1 to {MAX_LIFETIME_S}")
    } else if asked.name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control)) {
        format!("name must be one line of at most {MAX_NAME_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Problem::invalid(cause))
}

pub async fn list(call: Call) -> Result<Json<TokenPage>> {
    let (tenant, page, store) = (call.named_tenant()?, call.query::<PageQuery>()?, &call.gateway.store);
    store.tenant(&tenant).await?;
    let mut tokens = store.tokens(&tenant, page.after()?, page.limit()? + 1).await?;
    let next_cursor = paging::cut(&mut tokens, page.limit()?, |token| token.id.clone());
    Ok(Json(TokenPage { tokens, next_cursor }))
}

pub async fn revoke(call: Call) -> Result<()> {
    let (tenant, id, key) = (call.named_tenant()?, call.param("id").to_owned(), call.idempotency_key()?);
    let (gateway, caller) = call.end();
    gateway.store.revoke_token(&tenant, &id, caller.grant().map(|minter| minter.hash), key).await?;
    gateway.access.catch_up().await;
    Ok(())
}
