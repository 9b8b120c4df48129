//! Changes a tenant's settings. They are checked before they are stored, so that a mistake shows now and not in some later goal.

use std::borrow::Cow;

use goalpost_schemas::{Ceilings, MIN_WINDOW, Problem, TenantSettings, VerifierSettings, WebhookSettings, secret};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::api::parse_strictly;
use crate::{Config, webhooks};

const MAX_COUNT: u64 = 1_000_000_000;
/// The largest whole number that every JSON reader keeps exact.
const MAX_CEILING: u64 = (1 << 53) - 1;
const MAX_DAYS: u64 = 36_500;
const MIN_BODY_BYTES: u64 = 1024;
const MAX_TEXT_BYTES: usize = 2000;

type Checked = Result<(), String>;

/// Describes a JSON merge patch of [`TenantSettings`].
pub struct SettingsPatch;

impl JsonSchema for SettingsPatch {
    fn schema_name() -> Cow<'static, str> {
        "SettingsPatch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let standing_alone = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let all_optional = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("required")));
        let mut schema =
            standing_alone.with_transform(all_optional).into_generator().into_root_schema_for::<TenantSettings>();
        schema.ensure_object()["properties"]["ceilings"]["type"] = json!(["object", "null"]);
        schema
    }
}

pub fn patched(
    current: &TenantSettings,
    patch: Map<String, Value>,
    config: &Config,
) -> Result<TenantSettings, Problem> {
    let mut merged = serde_json::to_value(current).expect("settings are plain data");
    merge(&mut merged, Value::Object(patch));
    if merged["ceilings"].is_null() {
        merged["ceilings"] = json!({});
    }
    let merged = parse_strictly(&goalpost_schemas::json::bytes(&merged))?;
    check(&merged, current, config).map_err(Problem::invalid)?;
    Ok(merged)
}

/// Unlike the standard merge it keeps nulls, so that resetting a misspelt setting is refused.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            patch.into_iter().for_each(|(name, value)| merge(target.entry(name).or_insert(Value::Null), value));
        }
        (target, patch) => *target = patch,
    }
}

fn check(settings: &TenantSettings, before: &TenantSettings, config: &Config) -> Checked {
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
