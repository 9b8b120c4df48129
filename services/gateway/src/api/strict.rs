//! Parses what people write, in which no mistake may pass for something else.

use goalpost_schemas::{Problem, json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Result;

/// Serde also reads a struct from an array of its fields, which would take `"limits": [3]` for three rounds.
pub fn parse_strictly<T: Serialize + DeserializeOwned>(body: &[u8]) -> Result<T> {
    let parsed: T = json::parse(body)?;
    if body.contains(&b'[') {
        let understood = serde_json::to_value(&parsed).expect("wire types are plain data");
        if let Some(field) = array_for_object("the body", &json::parse(body)?, &understood) {
            return Err(Problem::invalid(format!("{field} must be an object, not an array")));
        }
    }
    Ok(parsed)
}

fn array_for_object<'a>(name: &'a str, given: &'a Value, understood: &Value) -> Option<&'a str> {
    match given {
        Value::Array(_) => understood.is_object().then_some(name),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, given)| array_for_object(name, given, &understood[name]))
        }
        _ => None,
    }
}
