//! Keeps the documents in `schemas/generated` true to the code.

use std::collections::HashSet;
use std::path::Path;

use goalpost_bus::subjects;
use goalpost_schemas::{SessionKey, documents};
use serde_json::Value;

const HOW_TO_UPDATE: &str = "UPDATE_SCHEMAS=1 cargo test -p goalpost-gateway documents";

fn compare(name: &str, mut current: Value) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas/generated").join(name);
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        current.sort_all_objects();
        std::fs::write(&path, format!("{current:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    assert!(committed == current, "schemas/generated/{name} is out of date; run `{HOW_TO_UPDATE}`");
    committed
}

#[test]
fn the_json_schema_is_current() {
    compare("types.schema.json", documents::json_schema());
}

#[test]
fn the_openapi_file_is_current_and_has_every_route() {
    let (file, mut names) = (compare("openapi.json", crate::openapi()), HashSet::new());
    for route in crate::routes::all() {
        let operation = &file["paths"][route.path][route.method.as_str().to_lowercase()];
        assert_eq!(operation["operationId"], route.name, "{}", route.path);
        assert!(!route.summary.is_empty() && names.insert(route.name), "{} needs a name of its own", route.path);
        assert!(route.roles.is_none_or(|roles| !roles.is_empty()), "nobody may call {}", route.path);
    }
}

#[test]
fn the_asyncapi_file_is_current_and_has_the_real_subjects() {
    let file = compare("asyncapi.json", documents::asyncapi());
    let tenant = "acme".parse().unwrap();
    let key = SessionKey::of(&tenant, &"s1".parse().unwrap());
    let address = |channel: &str| {
        let (template, digits) = (file["channels"][channel]["address"].as_str().unwrap(), key.to_string());
        template.replace("{shard}", &digits[..2]).replace("{tenant}", "acme").replace("{key}", &digits)
    };
    assert_eq!(address("events"), subjects::events(key.shard()));
    assert_eq!(address("commands"), subjects::commands(&tenant, key));
}
