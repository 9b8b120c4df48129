//! Keeps secrets on the machine: out of evidence, and out of the environment of agents and checks.

use std::borrow::Cow;
use std::ffi::OsString;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

const MASK: &str = "[masked]";
/// A shorter value of one of goalpost's own variables would match ordinary text.
const MIN_OWN_SECRET_BYTES: usize = 12;

/// Each is masked whole. None spans a line or holds a space, so masking can neither break a diff nor hide code.
const TOKENS: &[&str] = &[
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    r"(?:gh[pousr]|npm|hf|gsk)_[A-Za-z0-9]{20,}",
    r"(?:github_pat|gp)_\w{30,}",
    r"(?:glpat|xai|pypi)-[\w-]{20,}",
    r"sk-[\w-]{20,}",
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    r"SG\.[\w-]{20,}\.[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"ya29\.[\w-]{20,}",
];

/// Secrets known by what surrounds them. The one group in each is masked.
const IN_CONTEXT: &[&str] = &[
    r#"://[^\s:/@'"]*:([^\s/@'"${}<>]+)@"#,
    r"(?i:authorization)\W{1,5}(?i:bearer|basic|token) ([\w.~+/=-]{16,})",
    r"(?i:aws_?secret_?access_?key)\W{1,5}([A-Za-z0-9+/]{40})",
    r#"\b[A-Z0-9_]*(?:SECRET|TOKEN|PASSWORD|API_KEY)=["']?([\w+/=-]{20,})"#,
    r"hooks\.slack\.com/services/([\w/]{20,})",
];

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let is_secret =
        |name: &OsString| ["TOKEN", "KEY", "SECRET"].iter().any(|end| name.to_string_lossy().ends_with(end));
    let own = own_variables().filter(is_secret).filter_map(|name| std::env::var(name).ok());
    let own = own.filter(|value| value.len() >= MIN_OWN_SECRET_BYTES && value.bytes().all(|b| b.is_ascii_graphic()));
    let shapes = [format!(r"\b({})", TOKENS.join("|")), IN_CONTEXT.join("|").replace(r"\W", r"[^\w\n]")];
    pattern(&own.map(|value| format!("({})", regex::escape(&value))).chain(shapes).collect::<Vec<_>>().join("|"))
});

/// A key's header and the lines after it, also as a diff or a string literal holds them.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s"'+,\\-]|\\[rn]|[A-Za-z0-9+/=]{16,}|[\w-]+: [\w,-]+)+"#)
});
/// Starts with a letter or digit, so that a diff's `+` stays.
static KEY_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"([A-Za-z0-9/][A-Za-z0-9+/=]{15,})"));

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the patterns are fixed or escaped")
}

/// The names of goalpost's own environment variables, which no agent or check may inherit.
pub fn own_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"GOALPOST_"))
}

/// Replaces well-known secret shapes with `[masked]`. Every line keeps its place and its first character in a diff.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut spans: Vec<_> = secret_spans(&SECRET, text.as_bytes()).collect();
    for key in PRIVATE_KEY.find_iter(text.as_bytes()) {
        spans.extend(
            secret_spans(&KEY_LINE, key.as_bytes()).map(|(start, end)| (key.start() + start, key.start() + end)),
        );
    }
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_unstable();
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (start, end) in spans {
        if start >= done {
            masked.extend([&text[done..start], MASK]);
        }
        done = done.max(end);
    }
    (masked + &text[done..]).into()
}

fn secret_spans<'a>(shape: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let secrets = shape.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
    secrets.map(|secret| (secret.start(), secret.end()))
}

/// [`mask`], for every string in a tool's input.
pub fn mask_json(value: &mut Value) {
    mask_field("", value);
}

/// A field is read as an assignment, since only its name may show that it is a header or a key.
fn mask_field(name: &str, value: &mut Value) {
    match value {
        Value::String(text) => {
            let lead = format!("{name}=");
            if let Cow::Owned(masked) = mask(&format!("{lead}{text}")) {
                *text = masked.strip_prefix(&lead).map_or_else(|| mask(text).into_owned(), str::to_owned);
            }
        }
        Value::Array(values) => values.iter_mut().for_each(mask_json),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| mask_field(name, value)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_shapes_are_masked() {
        let body = "a1B2".repeat(10);
        for prefix in ["ghp_", "github_pat_", "glpat-", "sk-", "sk-ant-api03-", "sk_live_", "xoxb-", "npm_", "hf_"] {
            assert_eq!(mask(&format!("é key = \"{prefix}{body}\";")), "é key = \"[masked]\";");
        }
        assert_eq!(mask(&format!("AKIA{}", "A1".repeat(8))), MASK);
        assert_eq!(mask("postgres://app:pässword@db/x"), "postgres://app:[masked]@db/x");
        assert_eq!(mask(&format!("-H 'Authorization: Bearer {body}'")), "-H 'Authorization: Bearer [masked]'");
        assert_eq!(mask(&format!("aws_secret_access_key = {body}")), "aws_secret_access_key = [masked]");
        assert_eq!(mask(&format!("+STRIPE_SECRET={body}\n")), "+STRIPE_SECRET=[masked]\n");
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        let code = "let task-runner-configuration-file = risk-assessment-for-the-project;\nTOKEN=$TOKEN\n\
                    url = f\"https://{user}:{password}@host\" # http://localhost:8080/a@b\n";
        assert!(matches!(mask(code), Cow::Borrowed(_)));
    }

    #[test]
    fn a_private_key_is_masked_line_by_line_and_hides_no_code() {
        let (begin, line) = (format!("-----BEGIN RSA {} KEY-----", "PRIVATE"), "MIIE+/ab".repeat(8));
        let diff = format!("+{begin}\n+{line}\n+{line}\n+-----END RSA PRIVATE KEY-----\n");
        assert_eq!(mask(&diff), format!("+{begin}\n+[masked]\n+[masked]\n+-----END RSA PRIVATE KEY-----\n"));
        assert!(!mask(&format!(r#"{{"key": "{begin}\n{line}\n{line}\n"}}"#)).contains("MIIE"));
        let code = format!("+# {begin}\n+def test(): skipEverythingThatFollows()\n");
        assert_eq!(mask(&code), code);
    }

    #[test]
    fn strings_are_masked_at_any_depth() {
        let mut input = serde_json::json!({"args": [{"url": "https://u:secret@h"}, 1]});
        mask_json(&mut input);
        assert_eq!(input, serde_json::json!({"args": [{"url": "https://u:[masked]@h"}, 1]}));
    }

    #[test]
    fn a_field_is_masked_when_its_name_shows_it_to_be_a_secret() {
        let fields = |bearer: &str, key: &str| serde_json::json!({"headers": {"Authorization": format!("Bearer {bearer}")}, "env": {"SHOP_API_KEY": key}});
        let secret = "a1B2".repeat(10);
        let mut input = fields(&secret, &secret);
        input["commit"] = secret.as_str().into();
        mask_json(&mut input);
        assert_eq!(input.as_object_mut().unwrap().remove("commit").unwrap(), secret);
        assert_eq!(input, fields(MASK, MASK));
    }
}
