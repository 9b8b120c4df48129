//! The JSON Schema and AsyncAPI documents. The gateway makes the OpenAPI document from its routes.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{
    Command, Event, EventBatch, Goal, GoalSettings, LogEntry, MAX_INLINE_EVIDENCE_BYTES, Problem, Receipt,
    SessionCommands, Tenant, Tool, ToolAnswer, Webhook,
};

/// The main types and all that they hold, under `$defs`.
pub fn json_schema() -> Value {
    let mut schemas = SchemaSettings::draft2020_12().into_generator();
    let types = [
        SchemaGenerator::subschema_for::<Goal>,
        SchemaGenerator::subschema_for::<GoalSettings>,
        SchemaGenerator::subschema_for::<Event>,
        SchemaGenerator::subschema_for::<Command>,
        SchemaGenerator::subschema_for::<EventBatch>,
        SchemaGenerator::subschema_for::<Receipt>,
        SchemaGenerator::subschema_for::<SessionCommands>,
        SchemaGenerator::subschema_for::<LogEntry>,
        SchemaGenerator::subschema_for::<Tool>,
        SchemaGenerator::subschema_for::<ToolAnswer>,
        SchemaGenerator::subschema_for::<Tenant>,
        SchemaGenerator::subschema_for::<Webhook>,
        SchemaGenerator::subschema_for::<Problem>,
    ];
    json!({
        "$schema": schemas.settings().meta_schema,
        "title": "goalpost",
        "description": "To check one type, refer to it: `#/$defs/Event`.",
        "anyOf": types.map(|describe| describe(&mut schemas)),
        "$defs": schemas.take_definitions(true),
    })
}

/// What the operator's own hosts send and receive on NATS.
pub fn asyncapi() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let key = "The first 32 hex digits of the SHA-256 of `<tenant>/<session>`.";
    json!({
        "asyncapi": "3.0.0",
        "info": {
            "title": "goalpost on NATS",
            "version": "1",
            "description": "For the operator's own hosts. Operations are named from the host's side.",
        },
        "defaultContentType": "application/json",
        "channels": {
            "events": {
                "address": "goalpost.v1.events.{shard}",
                "parameters": {"shard": {"description": "The first two hex digits of the session's key."}},
                "messages": {"EventBatch": {"payload": schemas.subschema_for::<EventBatch>()}},
            },
            "receipts": {
                "address": null,
                "description": "The request's reply subject.",
                "messages": {"Receipt": {"payload": schemas.subschema_for::<Receipt>()}},
            },
            "commands": {
                "address": "goalpost.v1.commands.{tenant}.{key}",
                "parameters": {"tenant": {"description": "The tenant's id."}, "key": {"description": key}},
                "messages": {"SessionCommands": {"payload": schemas.subschema_for::<SessionCommands>()}},
            },
        },
        "operations": {
            "sendEvents": {
                "action": "send",
                "channel": {"$ref": "#/channels/events"},
                "description": format!(
                    "A request, to be sent again until it has a receipt, which follows the commit. It holds at most \
                     {MAX_INLINE_EVIDENCE_BYTES} bytes of evidence."
                ),
                "reply": {"channel": {"$ref": "#/channels/receipts"}},
            },
            "receiveCommands": {
                "action": "receive",
                "channel": {"$ref": "#/channels/commands"},
                "description": "New commands. A message may be lost; a batch with no events reads those in force.",
            },
        },
        "components": {"schemas": schemas.take_definitions(true)},
    })
}
