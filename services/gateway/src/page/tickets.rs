//! Single-use tickets, so that an address can sign a browser in and still hold no lasting token.
//!
//! A ticket is a random key. The database has only its hash and the token sealed under it, so neither a copy of the
//! database nor a spent address gives the token away.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use goalpost_schemas::{Hash, PageTicket, Problem, RedeemedTicket, Role};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use crate::access::token_hash;
use crate::api::{Call, Json, Result, Route};

const LIFETIME: Duration = Duration::from_secs(10 * 60);

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /v1/tickets", issue)
            .named("issue_ticket", "Get a ticket that stands for this token, once, for ten minutes")
            .roles(&[Role::Admin, Role::Owner, Role::Viewer])
            .any_scope()
            .without_idempotency_key(),
        Route::new("POST /v1/tickets/redeem", redeem)
            .named("redeem_ticket", "Trade a ticket for the token that it stands for")
            .public()
            .body::<PageTicket>(),
    ]
}

async fn issue(call: Call) -> Result<Json<PageTicket, 201>> {
    let token = call.token().expect("the route needs a token");
    let secret: [u8; 32] = rand::random();
    let mut sealed = token.as_bytes().to_vec();
    let key = key(&secret).expect("32 bytes make a key");
    key.seal_in_place_append_tag(only_nonce(), Aad::empty(), &mut sealed).expect("a token is short");
    call.gateway.store.put_ticket(Hash::of([secret]), token_hash(token), &sealed, LIFETIME).await?;
    Ok(Json(PageTicket { ticket: URL_SAFE_NO_PAD.encode(secret) }))
}

async fn redeem(mut call: Call) -> Result<Json<RedeemedTicket>> {
    let spent = || Problem::new(404, "no_ticket", "this address was used already, or is over ten minutes old");
    let PageTicket { ticket } = call.json().await?;
    let secret = URL_SAFE_NO_PAD.decode(ticket).map_err(|_| spent())?;
    let key = key(&secret).ok_or_else(spent)?;
    let mut sealed = call.gateway.store.take_ticket(Hash::of([secret])).await?.ok_or_else(spent)?;
    let token = key.open_in_place(only_nonce(), Aad::empty(), &mut sealed).map_err(|_| spent())?;
    Ok(Json(RedeemedTicket { token: String::from_utf8_lossy(token).into_owned() }))
}

fn key(secret: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, secret).ok().map(LessSafeKey::new)
}

/// Each key seals one message.
fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}
