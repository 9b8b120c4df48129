//! Log lines on standard error.

use std::fmt;
use std::io::{IsTerminal, stderr};

use opentelemetry::trace::TraceContextExt;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::fmt::format::{Format, Json, JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, MakeWriter};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Config {
    /// Lowest level that is logged: off, error, warn, info, debug or trace [default: info for servers, else warn]
    #[arg(long, env = "GOALPOST_LOG_LEVEL", global = true, value_name = "LEVEL")]
    pub log_level: Option<LevelFilter>,
    /// Shape of a log line
    #[arg(long, env = "GOALPOST_LOG_FORMAT", global = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

pub(crate) fn layer<W>(config: &Config, default_level: LevelFilter, writer: W) -> impl Layer<Registry> + use<W>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let level = config.log_level.unwrap_or(default_level);
    // Below `warn`, libraries log queries with their parameters and messages with their payloads.
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("goalpost", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => {
            let json = Format::default().json().flatten_event(true).with_current_span(false).with_span_list(false);
            lines.fmt_fields(JsonFields::new()).event_format(WithTraceId(json)).boxed()
        }
    };
    lines.with_filter(targets.and(filter_fn(|callsite| !callsite.is_span())))
}

/// JSON lines that name the sampled trace they were written in.
struct WithTraceId(Format<Json>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for WithTraceId {
    fn format_event(&self, cx: &FmtContext<'_, S, JsonFields>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let span = opentelemetry::Context::map_current(|current| current.span().span_context().clone());
        if !span.is_sampled() {
            return self.0.format_event(cx, out, event);
        }
        let mut line = String::new();
        self.0.format_event(cx, Writer::new(&mut line), event)?;
        let fields = line.strip_prefix('{').ok_or(fmt::Error)?;
        write!(out, r#"{{"trace_id":"{}","span_id":"{}",{fields}"#, span.trace_id(), span.span_id())
    }
}
