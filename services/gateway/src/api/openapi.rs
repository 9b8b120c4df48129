//! The OpenAPI document, made from the routes' declarations.

use std::collections::BTreeMap;

use goalpost_schemas::{Problem, Role, SessionId, TOOL_NAMES, TenantId, Webhook};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::call::{AsTenant, MAX_IDEMPOTENCY_KEY_BYTES};
use super::{JSON, PROBLEM, Route};

pub fn openapi(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.definitions_path = "/components/schemas".into();
    });
    let mut schemas = settings.into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    let problem = json!({
        "description": "A refusal. After 429 or 503, send the request again once `Retry-After` has passed.",
        "content": {PROBLEM: {"schema": schemas.subschema_for::<Problem>()}},
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "goalpost",
            "version": "1",
            "description": "Keeps coding agents working until an independent verifier says the goal is met.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "webhooks": {"goalEnded": {"post": {
            "summary": "A goal was completed, blocked or cleared. Signed as Standard Webhooks describes.",
            "requestBody": {"content": {JSON: {"schema": schemas.subschema_for::<Webhook>()}}},
            "responses": {"2XX": {"description": "Delivered. Anything else is retried."}},
        }}},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Problem": problem},
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let refusal = json!({"$ref": "#/components/responses/Problem"});
    let mut operation = json!({
        "operationId": route.name,
        "summary": route.summary,
        "parameters": parameters(route, schemas),
        "responses": {
            route.status.as_str(): {"description": route.status.canonical_reason(), "content": (route.content)(schemas)},
            "4XX": refusal,
            "5XX": refusal,
        },
    });
    match route.roles {
        Some(roles) => operation["x-roles"] = json!(roles),
        None => operation["security"] = json!([]),
    }
    if let Some(body) = route.body {
        let schema = body(schemas);
        let resolved = schema.get("$ref").and_then(Value::as_str).and_then(|path| path.rsplit('/').next());
        let resolved = resolved.map_or(schema.as_value(), |name| &schemas.definitions()[name]);
        let required = resolved["type"] != "object" || resolved.get("required").is_some();
        operation["requestBody"] = json!({"required": required, "content": {JSON: {"schema": schema}}});
    }
    operation
}

fn parameters(route: &Route, schemas: &mut SchemaGenerator) -> Vec<Value> {
    let names = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = names
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": path_schema(name, schemas)}))
        .collect();
    parameters.extend(route.queries.iter().flat_map(|query| query_parameters(&query(schemas))));
    let Some(roles) = route.roles else { return parameters };
    if route.takes_idempotency_key {
        parameters.push(json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A repeat with the same key gets the first answer, and does nothing.",
            "schema": {"type": "string", "minLength": 1, "maxLength": MAX_IDEMPOTENCY_KEY_BYTES},
        }));
    } else if roles.contains(&Role::Admin) && roles.len() > 1 && !route.any_scope {
        parameters.extend(query_parameters(&AsTenant::json_schema(schemas)));
    }
    parameters
}

fn path_schema(name: &str, schemas: &mut SchemaGenerator) -> Value {
    match name {
        "session" => schemas.subschema_for::<SessionId>().to_value(),
        "tenant" => schemas.subschema_for::<TenantId>().to_value(),
        "tool" => json!({"enum": TOOL_NAMES}),
        _ => json!({"type": "string", "minLength": 1}),
    }
}

fn query_parameters(query: &Schema) -> Vec<Value> {
    let fields: BTreeMap<_, _> =
        query.get("properties").and_then(Value::as_object).cloned().into_iter().flatten().collect();
    let parameter = |(name, mut schema): (String, Value)| {
        let description = schema["description"].take();
        // A query has no null: an optional parameter is left out.
        if let Some(kinds) = schema["type"].as_array() {
            schema["type"] = kinds[0].clone();
        } else if let Some(choices) = schema["anyOf"].as_array() {
            schema = choices[0].clone();
        }
        schema.as_object_mut().into_iter().for_each(|schema| schema.retain(|_, value| !value.is_null()));
        let description = description.as_str().unwrap_or_default();
        json!({"name": name, "in": "query", "description": description, "allowEmptyValue": true, "schema": schema})
    };
    fields.into_iter().map(parameter).collect()
}
