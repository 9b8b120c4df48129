//! What a provider's API must be told, and how its answer is read. One more API is one more [`Protocol`].

use serde_json::Value;
use serde_json::value::RawValue;

pub(super) trait Protocol: Sync {
    /// The endpoint's path below the API's base.
    fn path(&self) -> &'static str;

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;

    /// The JSON member that holds the answer to `schema`.
    fn schema_member(&self, schema: &RawValue) -> String;

    /// The JSON from the instructions up to the place of the user's message in the open `messages` array.
    fn open_messages(&self, instructions: &Value) -> String;

    /// The variant that a server asks for, if its complaint is about one of the request's optional parts.
    fn amend(&self, variant: Variant, complaint: &str) -> Variant;

    fn read(&self, body: &[u8]) -> Option<Completion>;
}

/// The parts of a request on which servers differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Variant {
    pub cap_field: &'static str,
    pub schema: bool,
}

impl Default for Variant {
    /// A server that wants another cap field says so, whereas one that wants this one ignores others in silence.
    fn default() -> Self {
        Self { cap_field: "max_tokens", schema: true }
    }
}

/// A model's answer, whatever the API.
pub(super) struct Completion {
    pub text: String,
    pub stop: Stop,
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
}

impl Completion {
    /// Stands for a response that was too large to read.
    pub fn oversized() -> Self {
        Self { text: String::new(), stop: Stop::CutOff, input_tokens: 0, cached_tokens: 0, output_tokens: 0 }
    }
}

pub(super) enum Stop {
    Finished,
    /// At the cap on the answer.
    CutOff,
    /// The prompt left no room for the answer.
    WindowFull,
    Refused,
    Other(String),
}

impl Stop {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Finished => "stop",
            Self::CutOff | Self::WindowFull => "length",
            Self::Refused => "content_filter",
            Self::Other(_) => "other",
        }
    }
}

/// A request's body up to the evidence, serialized once. The stable part comes first, for providers' prefix caches.
pub(super) struct Template {
    pub variant: Variant,
    head: String,
}

impl Template {
    pub fn new(protocol: &dyn Protocol, model: &str, variant: Variant) -> Self {
        let model = Value::from(model);
        let schema = variant.schema.then(|| protocol.schema_member(goalpost_evidence::answer_schema()) + ",");
        let messages = protocol.open_messages(&goalpost_evidence::SYSTEM.into());
        let head = format!(r#"{{"model":{model},{}{messages}{{"role":"user","content":"#, schema.unwrap_or_default());
        Self { variant, head }
    }

    pub fn body(&self, prompt: &str, answer_tokens: u64) -> Vec<u8> {
        let tail = format!(r#"}}],"{}":{answer_tokens}}}"#, self.variant.cap_field);
        let mut body = Vec::with_capacity(self.head.len() + prompt.len() + prompt.len() / 8 + tail.len());
        body.extend_from_slice(self.head.as_bytes());
        serde_json::to_writer(&mut body, prompt).expect("writing to memory cannot fail");
        body.extend_from_slice(tail.as_bytes());
        body
    }
}
