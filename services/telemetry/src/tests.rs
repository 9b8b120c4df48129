use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

use crate::context::{self, AsDecided};
use crate::{Config, LogFormat, child_span, export, logs, span, traceparent};

const SAMPLED: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[derive(Clone, Debug, Default)]
struct Collected(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Collected {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().extend(batch);
        Ok(())
    }
}

/// The spans and the JSON log of `work`, with half of all traces sampled.
fn observe(work: impl FnOnce()) -> (Vec<SpanData>, String) {
    context::enable(Box::new(Sampler::TraceIdRatioBased(0.5)));
    let (spans, (mut log, writer)) = (Collected::default(), std::io::pipe().unwrap());
    let provider = SdkTracerProvider::builder().with_sampler(AsDecided).with_simple_exporter(spans.clone()).build();
    let config = Config { log_level: None, log_format: LogFormat::Json };
    let logs = logs::layer(&config, LevelFilter::INFO, std::sync::Mutex::new(writer));
    tracing::subscriber::with_default(tracing_subscriber::registry().with(logs).with(export::layer(&provider)), work);
    let mut text = String::new();
    log.read_to_string(&mut text).unwrap();
    (std::mem::take(&mut spans.0.lock()), text)
}

#[test]
fn a_trace_is_whole_or_absent() {
    let (spans, _) = observe(|| {
        for _ in 0..200 {
            let sent = traceparent(&span!(None, "gateway"));
            let driver = span!(sent.as_deref(), "driver");
            drop(child_span!(&driver, "commit"));
            drop(tracing::info_span!(parent: None, "stray"));
        }
    });
    let mut traces = HashMap::<_, Vec<_>>::new();
    for span in &spans {
        traces.entry(span.span_context.trace_id()).or_default().push(span);
    }
    assert!((1..200).contains(&traces.len()));
    for trace in traces.values() {
        let [gateway, commit, driver] = trace[..] else { panic!("{trace:?}") };
        assert_eq!(driver.parent_span_id, gateway.span_context.span_id());
        assert_eq!(commit.parent_span_id, driver.span_context.span_id());
    }
}

#[test]
fn the_fields_of_an_unsampled_span_are_never_computed() {
    let (unsampled, mut computed) = (SAMPLED.replace("-01", "-00"), 0);
    let mut costly = || {
        computed += 1;
        computed
    };
    let (spans, _) = observe(|| {
        drop(child_span!(&span!(Some(&unsampled), "outer", field = costly()), "inner", field = costly()));
        drop(span!(Some(SAMPLED), "sampled", field = costly()));
    });
    assert_eq!((spans.len(), computed), (1, 1));
}

#[test]
fn a_json_log_line_names_its_trace_and_stays_out_of_it() {
    let (spans, log) = observe(|| {
        span!(Some(SAMPLED), "work").in_scope(|| tracing::warn!(count = 3, "inside"));
        tracing::info!("outside");
        tracing::info!(target: "a_library", "may hold a payload");
    });
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [inside, outside] = &lines[..] else { panic!("{log}") };
    assert_eq!((&inside["trace_id"], &inside["count"]), (&SAMPLED[3..35].into(), &3.into()));
    assert!(outside.get("trace_id").is_none() && spans[0].events.is_empty());
}
