//! Runs the manual's blocks that are fenced as `sh tested`: a page's blocks in order, in one shell, on a new tenant.

use std::fs;
use std::path::Path;

use goalpost_schemas::TenantSettings;
use goalpost_testkit::{ADMIN_TOKEN, Stack, binary, goalpost, outcome, scratch};
use tokio::process::Command;

#[tokio::test]
async fn the_examples_run() {
    let stack = Stack::shared().await;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages_run = 0;
    for path in docs.chain([root.join("README.md")]).filter(|path| path.extension().is_some_and(|end| end == "md")) {
        let page = fs::read_to_string(&path).unwrap();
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
