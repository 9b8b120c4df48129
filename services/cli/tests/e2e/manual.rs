//! Runs the manual's blocks that are fenced as `sh tested`: a page's blocks in order, in one shell, on a new tenant.

use goalpost_schemas::TenantSettings;
use goalpost_testkit::{ADMIN_TOKEN, Stack, binary, goalpost, manual, outcome, scratch};
use tokio::process::Command;

#[tokio::test]
async fn the_examples_run() {
    let stack = Stack::shared().await;
    let mut pages_run = 0;
    for (path, page) in manual() {
        let script: String = page.split("```").filter_map(|block| block.strip_prefix("sh tested\n")).collect();
        if script.is_empty() {
            continue;
        }
        let (home, tenant) = (scratch(), stack.tenant(TenantSettings::default()).await);
        let mut shell = Command::new("bash");
        shell
            .args([
                "-euo",
                "pipefail",
                "-c",
                &format!("PATH=$0:$PATH\ntrap 'echo \"failed: $BASH_COMMAND\" >&2' ERR\n{script}"),
            ])
            .arg(binary().parent().unwrap())
            .env_clear()
            .envs(goalpost(home.path()).as_std().get_envs().filter_map(|(name, value)| Some((name, value?))))
            .envs([("GOALPOST_URL", stack.url()), ("GOALPOST_TOKEN", &tenant.owner_token)])
            .envs([("GOALPOST_ADMIN_TOKEN", ADMIN_TOKEN), ("GOALPOST_DATABASE_URL", &stack.running.database_url)])
            .env("GOALPOST_NATS_URL", &stack.running.nats_url)
            .current_dir(&home);
        let ran = outcome(&mut shell).await;
        assert_eq!(ran.status, Some(0), "{}:\n{}\n{}", path.display(), ran.stdout, ran.stderr);
        pages_run += 1;
    }
    assert!(pages_run > 0);
}
