//! `goalpost tenant`: the admin's view of the deployment's customers.

use std::process::ExitCode;

use futures::TryStreamExt;
use goalpost_client::Client;
use goalpost_schemas::{
    Command, CommandKind, NewTenant, SessionCommands, Tenant, TenantId, TenantPage, VerifierApi, json,
};
use serde_json::{Value, json};

use crate::connection::{Start, Target};
use crate::exit::usage;
use crate::goal_flags::{LimitFlags, count};
use crate::output::{Format, brief, fields, moment, table};
use crate::wording::in_flags;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create a tenant. The limit flags set ceilings on its goals' limits
    Create(Box<Settings>),
    /// List the tenants
    #[command(visible_alias = "ls")]
    List,
    /// Show a tenant's settings
    Show { id: TenantId },
    /// Change a tenant's settings. The limit flags set ceilings on its goals' limits
    Edit {
        /// Restore a default, named as `show` names it, such as webhook or ceilings.max_rounds; repeat for more
        #[arg(long, value_name = "SETTING")]
        reset: Vec<String>,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Delete a tenant with all of its sessions and tokens
    Delete {
        id: TenantId,
        /// Confirm it, since it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Follow the commands for every session of GOALPOST_TOKEN's tenant
    Commands,
}

#[derive(clap::Args)]
struct Settings {
    /// Lower-case letters, digits and hyphens
    id: TenantId,
    /// Verifications at once
    #[arg(long, value_name = "N", value_parser = count)]
    max_verifications: Option<u64>,
    /// Requests a second before the API answers 429
    #[arg(long, value_name = "N", value_parser = count)]
    requests_per_second: Option<u64>,
    /// The largest request body
    #[arg(long, value_name = "N", value_parser = count)]
    max_body_bytes: Option<u64>,
    /// Days that evidence is kept after its goal ends
    #[arg(long, value_name = "DAYS")]
    evidence_retention_days: Option<u64>,
    /// Days that an idle session is kept after its last input
    #[arg(long, value_name = "DAYS")]
    session_retention_days: Option<u64>,
    /// Where the end of each goal is posted
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// Where gateways find the webhook's signing secret: env:NAME or file:PATH
    #[arg(long, value_name = "REF")]
    webhook_secret_ref: Option<String>,
    #[command(flatten)]
    verifier: VerifierFlags,
    #[command(flatten)]
    ceilings: LimitFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The tenant's own verifier")]
struct VerifierFlags {
    /// The API's base, such as https://api.openai.com/v1
    #[arg(long, value_name = "URL")]
    verifier_url: Option<String>,
    /// The model that judges
    #[arg(long, value_name = "MODEL")]
    verifier_model: Option<String>,
    /// The protocol: openai or anthropic
    #[arg(long, value_name = "API")]
    verifier_api: Option<VerifierApi>,
    /// Where verifiers find the key: env:NAME or file:PATH
    #[arg(long, value_name = "REF")]
    verifier_key_ref: Option<String>,
    /// The model's context window in tokens
    #[arg(long, value_name = "N", value_parser = count)]
    verifier_window: Option<u64>,
    /// US dollars for a million input tokens
    #[arg(long, value_name = "USD")]
    verifier_input_price: Option<f64>,
    /// US dollars for a million output tokens
    #[arg(long, value_name = "USD")]
    verifier_output_price: Option<f64>,
    /// The provider's cap on requests
    #[arg(long, value_name = "N", value_parser = count)]
    verifier_requests_per_minute: Option<u64>,
    /// The provider's cap on tokens
    #[arg(long, value_name = "N", value_parser = count)]
    verifier_tokens_per_minute: Option<u64>,
}

pub async fn run(Args { verb, target, format }: Args) -> anyhow::Result<ExitCode> {
    let connection = match verb {
        Verb::Commands => target.connect(Start::IfUsedBefore).await?,
        _ => target.connect_as_admin(Start::IfUsedBefore).await?,
    };
    let client = &connection.client;
    match verb {
        Verb::Create(settings) => format.show(&client.create_tenant(&settings.new_tenant()?).await?, describe)?,
        Verb::List => format.show(&every_tenant(client).await?, describe_all)?,
        Verb::Show { id } => format.show(&client.tenant(&id).await?, describe)?,
        Verb::Edit { reset, settings } => {
            let patch = with_resets(settings.patch(), &reset)?;
            format.show(&client.edit_tenant(&settings.id, &patch).await?, describe)?;
        }
        Verb::Delete { id, .. } => {
            client.delete_tenant(&id).await?;
            format.show(&json!({"deleted": id}), |_| format!("Deleted tenant {id}."))?;
        }
        Verb::Commands => {
            let mut stream = client.follow_commands();
            while let Some(commands) = stream.try_next().await? {
                format.show(&commands, describe_commands)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Settings {
    fn new_tenant(&self) -> anyhow::Result<NewTenant> {
        let mut body = self.patch();
        for (part, field) in [("verifier", "url"), ("verifier", "model"), ("webhook", "url"), ("webhook", "secret_ref")]
        {
            if body.get(part).is_some_and(|given| given.get(field).is_none()) {
                return Err(usage(in_flags(&format!("a tenant's own {part} needs {part}.{field}"))));
            }
        }
        body["id"] = json!(self.id);
        Ok(json::parse(body.to_string().as_bytes())?)
    }

    /// A JSON merge patch of what was given.
    fn patch(&self) -> Value {
        let verifier = &self.verifier;
        let mut patch = without_absent(json!({
            "max_verifications": self.max_verifications,
            "requests_per_second": self.requests_per_second,
            "max_body_bytes": self.max_body_bytes,
            "evidence_retention_days": self.evidence_retention_days,
            "session_retention_days": self.session_retention_days,
            "webhook": without_absent(json!({"url": self.webhook_url, "secret_ref": self.webhook_secret_ref})),
            "verifier": without_absent(json!({
                "url": verifier.verifier_url,
                "model": verifier.verifier_model,
                "api": verifier.verifier_api,
                "key_ref": verifier.verifier_key_ref,
                "window": verifier.verifier_window,
                "input_usd_per_mtok": verifier.verifier_input_price,
                "output_usd_per_mtok": verifier.verifier_output_price,
                "requests_per_minute": verifier.verifier_requests_per_minute,
                "tokens_per_minute": verifier.verifier_tokens_per_minute,
            })),
        }));
        if let Some(ceilings) = self.ceilings.changes() {
            patch["ceilings"] = json!(ceilings);
        }
        patch
    }
}

fn without_absent(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != json!({})));
    object
}

fn with_resets(mut patch: Value, settings: &[String]) -> anyhow::Result<Value> {
    for setting in settings {
        let slot = setting.split('.').try_fold(&mut patch, |parent, name| {
            (parent.is_object() || parent.is_null()).then(|| &mut parent[name.replace('-', "_")])
        });
        if !slot.is_some_and(|slot| slot.is_null()) {
            return Err(usage(format!("--reset {setting} contradicts another flag")));
        }
    }
    if patch == json!({}) { Err(usage("there is nothing to change: give a flag")) } else { Ok(patch) }
}

async fn every_tenant(client: &Client) -> anyhow::Result<TenantPage> {
    let mut all = client.tenants(None).await?;
    while let Some(cursor) = all.next_cursor.take() {
        let page = client.tenants(Some(&cursor)).await?;
        all.tenants.extend(page.tenants);
        all.next_cursor = page.next_cursor;
    }
    Ok(all)
}

fn describe(tenant: &Tenant) -> String {
    let settings = json!(tenant.settings).as_object().map(fields).unwrap_or_default();
    let head = format!("Tenant {}, created {} UTC.", tenant.id, moment(tenant.created_at));
    if settings.is_empty() {
        return format!("{head} Every setting is at its default.");
    }
    let rows = settings.into_iter().map(|(name, value)| [name, brief(&value, 500)]);
    format!("{head}\n\n{}", table(["SETTING", "VALUE"], rows))
}

fn describe_all(page: &TenantPage) -> String {
    let row = |Tenant { id, created_at, settings }: &Tenant| {
        let verifier = settings.verifier.as_ref().map_or("default".into(), |verifier| brief(&verifier.model, 60));
        [id.to_string(), moment(*created_at), verifier, if settings.webhook.is_some() { "yes" } else { "no" }.into()]
    };
    table(["TENANT", "CREATED (UTC)", "VERIFIER", "WEBHOOK"], page.tenants.iter().map(row))
}

fn describe_commands(batch: &SessionCommands) -> String {
    let line = |command: &Command| {
        let what = match &command.kind {
            CommandKind::Attach { goal, .. } => format!("attach {goal}"),
            CommandKind::Detach { goal } => format!("detach {goal}"),
            CommandKind::Round { round, goal, .. } => format!("round {round} of {goal}"),
            CommandKind::Interrupt { command } => format!("interrupt {command}"),
            CommandKind::Notice { text, .. } | CommandKind::LoopNotice { text, .. } => format!("notice: {text}"),
            CommandKind::Run(run) => format!("run {} of loop {}", run.run, run.name),
            CommandKind::Watch { loops } => format!("watch the paths of {} loops", loops.len()),
            CommandKind::Unknown => "a command from a later release".into(),
        };
        format!("{}  {}  {}", command.seq, brief(batch.session.as_str(), 200), brief(&what, 500))
    };
    batch.commands.iter().map(line).collect::<Vec<_>>().join("\n")
}
