//! Checks a tenant's settings before they are stored, so that a mistake shows now and not in some later goal.

use goalpost_schemas::{Ceilings, TenantSettings, VerifierSettings, WebhookSettings, secret};

use crate::{Config, webhooks};

const MAX_COUNT: u64 = 1_000_000_000;
/// The largest whole number that every JSON reader keeps exact.
const MAX_CEILING: u64 = (1 << 53) - 1;
const MAX_DAYS: u64 = 36_500;
const MIN_BODY_BYTES: u64 = 1024;
/// Less than this holds the verifier's instructions and little else.
const MIN_WINDOW: u64 = 2000;
const MAX_TEXT_BYTES: usize = 2000;

type Checked = Result<(), String>;

pub fn check(settings: &TenantSettings, before: &TenantSettings, config: &Config) -> Checked {
    ceilings(&settings.ceilings)?;
    within("max_verifications", settings.max_verifications, 1, MAX_COUNT)?;
    within("requests_per_second", settings.requests_per_second, 1, MAX_COUNT)?;
    within("max_body_bytes", settings.max_body_bytes, MIN_BODY_BYTES, config.largest_body())?;
    within("evidence_retention_days", settings.evidence_retention_days, 0, MAX_DAYS)?;
    within("session_retention_days", settings.session_retention_days, 0, MAX_DAYS)?;
    settings.verifier.iter().try_for_each(verifier)?;
    // An unreadable secret must not stand in the way of other changes.
    settings.webhook.iter().filter(|_| settings.webhook != before.webhook).try_for_each(webhook)
}

fn ceilings(ceilings: &Ceilings) -> Checked {
    let counts = [
        ("max_rounds", ceilings.max_rounds),
        ("max_stalls", ceilings.max_stalls),
        ("max_failures", ceilings.max_failures),
        ("max_silence_s", ceilings.max_silence_s),
        ("round_timeout_s", ceilings.round_timeout_s),
        ("max_tokens", ceilings.max_tokens),
        ("max_runtime_s", ceilings.max_runtime_s),
    ];
    counts.into_iter().try_for_each(|(name, count)| within(&format!("ceilings.{name}"), count, 1, MAX_CEILING))?;
    if ceilings.max_cost_usd.is_some_and(|cost| cost <= 0.0) {
        return Err("ceilings.max_cost_usd must be above 0".to_owned());
    }
    Ok(())
}

fn verifier(verifier: &VerifierSettings) -> Checked {
    url("verifier.url", &verifier.url)?;
    if verifier.url.contains('?') {
        return Err("verifier.url must have no query; a key belongs behind key_ref".to_owned());
    }
    text("verifier.model", &verifier.model)?;
    if let Some(key_ref) = &verifier.key_ref {
        secret::check(key_ref).map_err(|cause| format!("verifier.key_ref {cause}"))?;
    }
    within("verifier.window", verifier.window, MIN_WINDOW, MAX_COUNT)?;
    within("verifier.input_usd_per_mtok", verifier.input_usd_per_mtok, 0.0, 1e6)?;
    within("verifier.output_usd_per_mtok", verifier.output_usd_per_mtok, 0.0, 1e6)?;
    within("verifier.requests_per_minute", verifier.requests_per_minute, 1, MAX_COUNT)?;
    within("verifier.tokens_per_minute", verifier.tokens_per_minute, 1, MAX_CEILING)
}

fn webhook(webhook: &WebhookSettings) -> Checked {
    url("webhook.url", &webhook.url)?;
    webhooks::signing_keys(&webhook.secret_ref).map(drop).map_err(|cause| format!("webhook.secret_ref: {cause}"))
}

fn within<T: PartialOrd + std::fmt::Display>(name: &str, value: Option<T>, min: T, max: T) -> Checked {
    match value {
        Some(value) if value < min || value > max => Err(format!("{name} must be from {min} to {max}")),
        _ => Ok(()),
    }
}

fn text(name: &str, text: &str) -> Checked {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES || text.contains(char::is_control) {
        return Err(format!("{name} must be one line of 1 to {MAX_TEXT_BYTES} bytes"));
    }
    Ok(())
}

fn url(name: &str, address: &str) -> Checked {
    text(name, address)?;
    match url::Url::parse(address) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(format!("{name} must hold no user or password, since settings are stored in the clear"))
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => Err(format!("{name} must be an http:// or https:// URL")),
    }
}
