//! `goal`, `tenant`, `token`, `usage` and `page`, against a real stack.

use std::process::Stdio;
use std::time::Duration;

use goalpost_client::Session;
use goalpost_schemas::{CommandKind, Event, Hash, TenantSettings};
use goalpost_testkit::{ADMIN_TOKEN, Outcome, Stack, Tenant, http, outcome, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::gateway::Database;

/// Someone with a token, and a folder to work in.
struct Shell {
    stack: &'static Stack,
    token: String,
    home: TempDir,
}

impl Shell {
    async fn with(token: &str) -> Self {
        Self { stack: Stack::shared().await, token: token.to_owned(), home: scratch() }
    }

    async fn owner() -> (Self, Tenant) {
        let tenant = Stack::shared().await.tenant(TenantSettings::default()).await;
        (Self::with(&tenant.owner_token).await, tenant)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.stack.command(self.home.path(), &self.token);
        command.args(shlex::split(line).unwrap());
        command
    }

    async fn text(&self, line: &str) -> String {
        let ended = outcome(&mut self.command(line)).await;
        assert_eq!(ended.status, Some(0), "{line}: {ended:?}");
        ended.stdout
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json")).await).unwrap()
    }

    async fn refused(&self, line: &str, cause: &str) {
        let Outcome { status, stdout, stderr } = outcome(&mut self.command(line)).await;
        assert!(status == Some(2) && stdout.is_empty() && stderr.contains(cause), "{line}: {status:?} {stderr}");
    }
}

/// Claims the round on offer and ends it with `end`.
async fn play_round(session: &Session, mut end: Value) {
    let commands = session.commands(0, Duration::ZERO).await.unwrap();
    let seq = commands.iter().find(|command| matches!(command.kind, CommandKind::Round { .. })).unwrap().seq;
    end["id"] = json!(format!("end-{seq}"));
    let start = json!({"id": format!("start-{seq}"), "type": "session.execution.started", "command": seq});
    let events: Vec<Event> = serde_json::from_value(json!([start, end])).unwrap();
    session.send_events(&events, 0, Duration::ZERO).await.unwrap();
}

#[tokio::test]
async fn a_goal_is_steered_from_start_to_end() {
    let (shell, _) = Shell::owner().await;
    shell.refused("goal status -s s", "no goal").await;
    let set = shell.json("goal set -s s 'fix it' --success tidy --verify make --max-runs 2 --timeout 90s").await;
    assert_eq!(json!([set["checks"], set["items"][1]["text"]]), json!([["make"], "tidy"]));
    assert_eq!(set["limits"]["round_timeout_s"], 90);

    let edited = shell.json("goal edit -s s --check '' --timeout none").await;
    assert_eq!(json!([edited["objective"], edited["checks"]]), json!(["fix it", []]));
    assert_eq!(json!([edited["limits"]["max_rounds"], edited["limits"]["round_timeout_s"]]), json!([2, null]));
    shell.refused("goal edit -s s", "nothing to change").await;
    shell.refused("goal pause -s s --revision 1", "revision").await;

    assert!(shell.text("goal pause -s s").await.contains("paused"));
    assert_eq!(shell.json("goal resume -s s --max-rounds 5").await["limits"]["max_rounds"], 5);
    assert!(shell.text("goal status -s s").await.contains("waiting for the agent"));
    assert!(shell.text("goal block -s s 'needs a key'").await.contains("needs a key"));
    assert_eq!(shell.json("goal done -s s 'by hand'").await["phase"], "completed");
    shell.text("goal report -s s -o out/report.md").await;
    let saved = std::fs::read_to_string(shell.home.path().join("out/report.md")).unwrap();
    assert!(saved.contains("fix it") && saved == shell.text("goal report -s s").await);
    assert_eq!(shell.json("goal clear -s s").await["phase"], "cleared");

    assert!(shell.text("goal log -s s").await.contains("goal.cleared"));
    shell.refused("goal purge -s s", "--yes").await;
    shell.text("goal purge -s s --yes").await;
    assert_eq!(shell.text("goal log -s s").await, "");
}

#[tokio::test]
async fn a_dry_run_and_a_mistake_set_nothing() {
    let (shell, _) = Shell::owner().await;
    std::fs::write(shell.home.path().join("goal.md"), "\u{feff}first line\r\nsecond line\r\n").unwrap();
    assert!(shell.text("goal set --goal-file goal.md --dry-run").await.contains("first line\nsecond line"));
    shell.refused("goal set -s s x --include-file missing.md", "missing.md").await;
    shell.refused("goal set -s s x --check 'git push --force'", "--allow-destructive").await;
    shell.refused("goal set -s s x --max-runtime 90", "unit").await;
    shell.refused("goal status", "--session").await;
    outcome(Command::new("git").arg("init").current_dir(&shell.home)).await;
    shell.refused("goal set x --branch stray", "--session").await;
    assert!(!std::fs::read_to_string(shell.home.path().join(".git/HEAD")).unwrap().contains("stray"));
    assert_eq!(shell.text("goal list").await, "No goals.\n");
}

#[tokio::test]
async fn any_session_name_is_reached_and_others_text_cannot_steer_the_terminal() {
    let (shell, _) = Shell::owner().await;
    let names = [".", "..", "a/../b?c#d", "%2e", "-x é"];
    for name in names {
        let goal = shell.json(&format!("goal set -s '{name}' 'red \x1b[31m \u{9b}2J \u{202e}'")).await;
        assert_eq!(goal["session"], name);
    }
    for line in ["goal status -s .", "goal log -s .", "goal list", "goal list --json"] {
        let printed = shell.text(line).await;
        assert!(printed.contains("red") && !printed.contains(['\x1b', '\u{9b}', '\u{202e}']), "{line}: {printed:?}");
    }
    let first = shell.json("goal list -n 3").await;
    let rest = shell.json(&format!("goal list --cursor={}", first["next_cursor"])).await;
    assert_eq!([&first, &rest].map(|page| page["goals"].as_array().unwrap().len()), [3, 2]);
}

#[tokio::test]
async fn a_finding_is_shown_and_accepted_and_its_diff_comes_back_whole() {
    let (shell, tenant) = Shell::owner().await;
    shell.text("goal set -s s fix --check make").await;
    let session = tenant.host.session("s".parse().unwrap());
    let diff = "diff --git a/test_a.py b/test_a.py\n--- a/test_a.py\n+++ b/test_a.py\n@@ -1,2 +1,3 @@\n\
                +@pytest.mark.skip\r\n def test_a():\r\n     assert a()\r\n";
    let checks = json!([{"command": "make", "exit_code": 0}]);
    play_round(&session, json!({"type": "session.execution.succeeded", "diff": diff, "checks": checks})).await;
    assert_eq!(shell.text("goal diff -s s").await, diff);
    let status = shell.text("goal status -s s").await;
    assert!(status.contains("! finding   f1") && status.contains("✓ passed    make"), "{status}");
    assert!(shell.text("goal accept -s s f1").await.contains("✓ accepted  f1"));
}

#[tokio::test]
async fn failed_goals_resume_together_and_their_usage_is_reported() {
    let (shell, tenant) = Shell::owner().await;
    for name in ["a", "b"] {
        shell.text(&format!("goal set -s {name} fix")).await;
        let usage = json!({"input": 1500, "output": 10, "cost_usd": 0.25, "model": "m"});
        let failed = json!({"type": "session.execution.failed", "error": "no key", "usage": usage});
        play_round(&tenant.host.session(name.parse().unwrap()), failed).await;
    }
    assert_eq!(shell.text("goal list --code execution_failed").await.matches("stopped").count(), 2);
    assert_eq!(shell.json("goal resume --code execution_failed").await["resumed"], 2);
    let usage = Shell::with(ADMIN_TOKEN).await.text(&format!("usage --tenant {}", tenant.id)).await;
    let total = usage.lines().last().unwrap();
    assert!(total.starts_with("total") && total.contains("3,000") && total.ends_with("$0.50"), "{usage}");
}

#[tokio::test]
async fn followers_print_what_happens_and_end_quietly_when_their_reader_goes() {
    let (shell, _) = Shell::owner().await;
    shell.text("goal set -s s fix").await;
    for (line, at_first, on_pause) in [
        ("goal log -s s --follow --after 1 --json", "goal.set", "goal.paused"),
        ("tenant commands", "round 1", "notice"),
    ] {
        let mut follower = shell.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
        while !lines.next_line().await.unwrap().unwrap().contains(at_first) {}
        shell.text("goal pause -s s").await;
        while !lines.next_line().await.unwrap().unwrap().contains(on_pause) {}
        drop(lines);
        shell.text("goal resume -s s").await;
        let ended = follower.wait_with_output().await.unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
    }
}

#[tokio::test]
async fn the_admin_manages_a_tenant_and_its_tokens() {
    let admin = Shell::with(ADMIN_TOKEN).await;
    admin.refused("tenant create acme --verifier-model m", "needs --verifier-url").await;
    admin.text("tenant create acme --max-rounds 3 --max-cost 5 --requests-per-second 5k").await;
    let edited = admin.json("tenant edit acme --max-tokens 2m --reset ceilings.max_cost_usd").await;
    assert_eq!(edited["ceilings"], json!({"max_rounds": 3, "max_tokens": 2_000_000}));
    assert!(admin.text("tenant show acme").await.contains("5000"));
    assert!(admin.text("tenant list").await.contains("acme"));

    admin.refused("token create --role owner", "--tenant").await;
    let owner = Shell::with(admin.text("token create --tenant acme --role owner --expires-in 1h").await.trim()).await;
    assert_eq!(owner.json("token whoami").await["tenant"], "acme");
    assert_eq!(owner.json("goal set -s s fix").await["limits"]["max_rounds"], 3);
    owner.refused("goal edit -s s --max-rounds 4", "--max-rounds may be at most 3").await;
    admin.refused("tenant edit acme --max-body-bytes 1", "--max-body-bytes must be from").await;
    assert_eq!(admin.json("goal status -s s --tenant acme").await["objective"], "fix");
    owner.refused("tenant list", "admin").await;

    let listed = admin.json("token list --tenant acme").await;
    assert!(!listed.to_string().contains(&owner.token));
    admin.text(&format!("token revoke --tenant acme {}", listed["tokens"][0]["id"])).await;
    owner.refused("goal list", "revoked").await;
    admin.text("tenant delete acme --yes").await;
    admin.refused("tenant show acme", "acme").await;
}

#[tokio::test]
async fn a_page_address_holds_a_ticket_that_works_once_and_expires() {
    let ((shell, _), database) = (Shell::owner().await, Database::shared().await);
    let issue = async || {
        let address = shell.text("page -s 'a b'").await;
        address.trim().strip_prefix(&format!("{}/#goal?session=a+b&ticket=", shell.stack.url())).unwrap().to_owned()
    };
    let redeem = async |ticket: &str| {
        let request = http().post(format!("{}/v1/tickets/redeem", shell.stack.url())).json(&json!({"ticket": ticket}));
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    let (first, second) = (issue().await, issue().await);
    for secret in [&first, &shell.token] {
        assert_eq!(database.tables_holding(secret).await, [""; 0]);
    }
    assert_eq!(redeem(&first).await["token"], shell.token);
    assert_eq!(redeem(&first).await["code"], "no_ticket");

    let own = format!("issuer = '{}'", Hash::of([&shell.token]));
    database.run(&format!("UPDATE page_tickets SET expires_at = now() WHERE {own}")).await;
    assert_eq!(redeem(&second).await["code"], "no_ticket");
    issue().await;
    assert_eq!(database.count(&format!("page_tickets WHERE {own}")).await, 1);
}
