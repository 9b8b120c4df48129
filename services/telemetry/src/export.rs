//! Sends spans to an OTLP collector, as the standard `OTEL_*` variables say.

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use crate::context::AsDecided;

const SAMPLERS: &[&str] = &[
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn choice(name: &str, allowed: &[&str]) -> anyhow::Result<Option<String>> {
    match variable(name) {
        Some(value) if !allowed.contains(&value.as_str()) => {
            bail!("{name} is {value:?}; allowed values: {}", allowed.join(", "))
        }
        value => Ok(value),
    }
}

/// The SDK answers a sampler it cannot read by tracing everything, which nobody who set one wants.
fn is_wanted() -> anyhow::Result<bool> {
    let endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    if endpoint.is_none()
        || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || choice("OTEL_TRACES_EXPORTER", &["otlp", "none"])?.as_deref() == Some("none")
    {
        return Ok(false);
    }
    if choice("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", &["http/protobuf"])?.is_none() {
        choice("OTEL_EXPORTER_OTLP_PROTOCOL", &["http/protobuf"])?;
    }
    let sampler = choice("OTEL_TRACES_SAMPLER", SAMPLERS)?.unwrap_or_default();
    let is_ratio = |text: &String| text.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio));
    if let Some(ratio) = variable("OTEL_TRACES_SAMPLER_ARG").filter(|arg| sampler.ends_with("ratio") && !is_ratio(arg))
    {
        bail!("OTEL_TRACES_SAMPLER_ARG is {ratio:?}; allowed values: a number from 0 to 1");
    }
    Ok(sampler != "always_off")
}

/// Spans leave through a bounded queue on a thread of their own, so a dead collector loses spans and slows nothing.
pub(crate) fn provider(service_name: &'static str) -> anyhow::Result<Option<SdkTracerProvider>> {
    if !is_wanted()? {
        return Ok(None);
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let exporter = exporter.context("the OTEL_EXPORTER_OTLP_* settings are not valid")?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if !named {
        resource = resource.with_service_name(service_name);
    }
    let provider = SdkTracerProvider::builder().with_sampler(AsDecided).with_resource(resource.build());
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

/// Only goalpost's own spans are exported: a library's span, or a log line, may hold what must not leave.
pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S> {
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("goalpost"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(|callsite| callsite.is_span() && callsite.target().starts_with("goalpost")))
}
