//! Carries a trace from one service to the next, as a W3C `traceparent`.
//!
//! Whether a trace is sampled is decided once, where it starts, and before any span is built. So a sampled trace is
//! whole, and the others cost a comparison.

use std::sync::OnceLock;

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SamplingDecision, SamplingResult, ShouldSample};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Tells the next service that this work is not traced, so that it starts no trace of its own.
const UNSAMPLED: &str = "00-ffffffffffffffffffffffffffffffff-ffffffffffffffff-00";

/// The sampler that `OTEL_TRACES_SAMPLER` names. Unset while tracing is off.
static ROOT_SAMPLER: OnceLock<Box<dyn ShouldSample>> = OnceLock::new();

pub(crate) fn enable(root_sampler: Box<dyn ShouldSample>) {
    ROOT_SAMPLER.get_or_init(|| root_sampler);
}

/// An `info_span!` that continues the trace in a `traceparent` (an `Option<&str>`), or starts one if there is none.
/// Neither the span nor its fields are evaluated unless the trace is sampled.
#[macro_export]
macro_rules! span {
    ($traceparent:expr, $($span:tt)+) => {
        match $crate::Parent::sampled($traceparent) {
            Some(parent) => parent.adopt($crate::tracing::info_span!(parent: None, $($span)+)),
            None => $crate::tracing::Span::none(),
        }
    };
}

/// An `info_span!` below another span. Neither it nor its fields are evaluated unless that span is recorded.
#[macro_export]
macro_rules! child_span {
    ($parent:expr, $($span:tt)+) => {
        match $crate::tracing::Span::id($parent) {
            Some(parent) => $crate::tracing::info_span!(parent: parent, $($span)+),
            None => $crate::tracing::Span::none(),
        }
    };
}

/// A place in a sampled trace. See [`span!`].
pub struct Parent(Context);

/// Marks the context of a root span that the root sampler chose.
struct ChosenRoot;

impl Parent {
    /// `None` unless tracing is on and this trace is sampled. A malformed `traceparent` counts as none.
    pub fn sampled(traceparent: Option<&str>) -> Option<Self> {
        let root_sampler = ROOT_SAMPLER.get()?;
        if traceparent == Some(UNSAMPLED) {
            return None;
        }
        if let Some(remote) = traceparent.and_then(parse) {
            return remote.is_sampled().then(|| Self(Context::new().with_remote_span_context(remote)));
        }
        let draw = RandomIdGenerator::default().new_trace_id();
        let decision = root_sampler.should_sample(None, draw, "", &SpanKind::Internal, &[], &[]).decision;
        (decision == SamplingDecision::RecordAndSample).then(|| Self(Context::new().with_value(ChosenRoot)))
    }

    pub fn adopt(self, span: Span) -> Span {
        // This fails only for a span that is disabled or already entered, and either way there is nothing to do.
        span.set_parent(self.0).ok();
        span
    }
}

/// What to send along with work that `span` causes. `None` when tracing is off.
pub fn traceparent(span: &Span) -> Option<String> {
    ROOT_SAMPLER.get()?;
    let own = (!span.is_disabled()).then(|| span.context().span().span_context().clone());
    Some(match own.filter(SpanContext::is_sampled) {
        Some(own) => format!("00-{}-{}-01", own.trace_id(), own.span_id()),
        None => UNSAMPLED.to_owned(),
    })
}

/// Links a batch's span to the span of one of its inputs.
pub fn add_link(span: &Span, traceparent: &str) {
    if let Some(input) = parse(traceparent).filter(SpanContext::is_sampled) {
        span.add_link(input);
    }
}

fn parse(traceparent: &str) -> Option<SpanContext> {
    let mut parts = traceparent.split('-');
    let mut hex = |digits| parts.next().filter(|part| part.len() == digits);
    let (_version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()?);
    let (trace, span) = (TraceId::from_hex(trace).ok()?, SpanId::from_hex(span).ok()?);
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
}

/// Keeps the decision that was made where the trace started, so that a stray span never starts a fragment.
#[derive(Clone, Debug)]
pub(crate) struct AsDecided;

impl ShouldSample for AsDecided {
    fn should_sample(
        &self,
        parent: Option<&Context>,
        _: TraceId,
        _: &str,
        _: &SpanKind,
        _: &[KeyValue],
        _: &[Link],
    ) -> SamplingResult {
        let chosen =
            |parent: &Context| parent.span().span_context().is_sampled() || parent.get::<ChosenRoot>().is_some();
        let sampled = parent.is_some_and(chosen);
        SamplingResult {
            decision: if sampled { SamplingDecision::RecordAndSample } else { SamplingDecision::Drop },
            attributes: Vec::new(),
            trace_state: TraceState::NONE,
        }
    }
}
