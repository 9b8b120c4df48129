use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Project, paths};

/// The diff after `change`, against a baseline taken after `setup`.
async fn diff_of(setup: &str, change: &str) -> String {
    let project = Project::new(setup);
    let baseline = project.baseline().await;
    assert_eq!(baseline.diff().await.unwrap(), "");
    project.sh(change);
    baseline.diff().await.unwrap()
}

#[tokio::test]
async fn edits_new_files_removals_and_renames_need_no_repository() {
    let diff = diff_of(
        "seq 50 > old; echo 1 > gone; (echo 'def add():'; seq 20 | sed 's/^/  /') > a.py; echo x > run",
        "mv old moved; rm gone; sed 's/15/fifteen/' a.py > b; mv b a.py; mkdir gone; echo new > gone/file; chmod +x run",
    )
    .await;
    assert_eq!(paths(&diff), ["a.py", "gone", "gone/file", "moved", "run"]);
    for part in ["rename from old\n", "@@ def add():\n", "+  fifteen\n", "deleted file mode", "new mode 100755"] {
        assert!(diff.contains(part), "{part} is not in {diff}");
    }
}

#[tokio::test]
async fn the_patch_applies_even_after_the_goal_is_forgotten() {
    let project = Project::new("echo 1 > Cargo.lock; cp -r . ../copy");
    let workspace = project.open().await;
    let baseline = workspace.baseline("g").await.unwrap();
    project.sh(r"echo 2 > Cargo.lock; printf '\0\351' > binary; echo http://me:hunter2@h > url");
    for _ in 0..2 {
        workspace.forget("g").await.unwrap();
    }
    std::fs::write(project.dir.path().join("patch"), baseline.patch().await.unwrap()).unwrap();
    project.sh("cd ../copy; git apply ../patch; diff -r . ../project");
}

#[tokio::test]
async fn an_empty_directory_has_a_baseline() {
    assert_eq!(paths(&diff_of("", "echo 1 > first").await), ["first"]);
    assert_eq!(paths(&diff_of("echo 1 > last", "rm last").await), ["last"]);
}

#[tokio::test]
async fn the_baseline_outlives_restarts_commits_and_collection_and_leaves_the_repository_alone() {
    let project = Project::new("git init -q; echo 1 > a; git add a; git commit -qm 1; echo 2 > a; echo 1 > untracked");
    let repository = "find .git -type f | sort | xargs cksum";
    let before = project.sh(repository);
    let first = project.baseline().await;
    first.diff().await.unwrap();
    assert_eq!(project.sh(repository), before);
    project.sh("echo 3 > a; git add .; git commit -qm 2; git gc -q --prune=now");
    project.sh("git --git-dir \"$(echo ../state/workspaces/*/git)\" gc -q --prune=now");

    let second = project.baseline().await;
    assert_eq!(second.id(), first.id());
    let diff = second.diff().await.unwrap();
    assert!(paths(&diff) == ["a"] && diff.contains("-2\n+3\n"), "{diff}");

    let workspace = project.open().await;
    assert_eq!(workspace.baseline("g2").await.unwrap().diff().await.unwrap(), "");
    workspace.forget("g1").await.unwrap();
    assert_ne!(workspace.baseline("g1").await.unwrap().id(), first.id());
}

#[tokio::test]
async fn only_the_baselines_ignore_rules_apply() {
    let diff = diff_of(
        r"git init -q; printf '\357\273\277*.log\r\n/build/\r\n' > .gitignore; echo local > .git/info/exclude
          mkdir sub; echo '!keep.log' > sub/.gitignore",
        "mkdir build sub/build sub/new; echo '*' > sub/new/.gitignore; echo cheat > .gitignore; echo also >> .git/info/exclude
         for f in a.log build/x local cheat also sub/keep.log sub/build/y sub/new/z; do echo $f > $f; done",
    )
    .await;
    let expected = [".gitignore", "also", "cheat", "sub/build/y", "sub/keep.log", "sub/new/.gitignore", "sub/new/z"];
    assert_eq!(paths(&diff), expected);
}

#[tokio::test]
async fn attributes_settings_and_a_nul_hide_nothing() {
    let diff = diff_of(
        "git init -q; git config diff.noprefix true; git config core.autocrlf true; echo 1 > t.py; echo 1 > t.js",
        r"echo '* -diff text' > .gitattributes; printf '2\r\n' > t.py; printf '//\0\nskip()\n' > t.js",
    )
    .await;
    assert!(diff.contains("+++ b/t.py\n@@ -1 +1 @@\n-1\n+2\r\n") && diff.contains("+//\u{2400}\n+skip()\n"), "{diff}");
}

#[tokio::test]
async fn tracked_files_count_though_ignored_and_caches_do_not() {
    let diff = diff_of(
        "git init -q; echo dist > .gitignore; mkdir dist node_modules; echo 1 > dist/a; echo 1 > node_modules/b
         git add -f dist node_modules",
        "mkdir -p __pycache__ target src/target; touch target/CACHEDIR.TAG
         for f in dist/a dist/new node_modules/b node_modules/new __pycache__/c target/d src/target/e; do echo $f > $f; done",
    )
    .await;
    assert_eq!(paths(&diff), ["dist/a", "node_modules/b", "src/target/e"]);
}

#[tokio::test]
async fn nested_repositories_and_submodules_are_plain_files() {
    let diff = diff_of(
        "git init -q ../lib; (cd ../lib; echo 1 > a; git add a; git commit -qm 1)
         git init -q; git -c protocol.file.allow=always submodule -q add ../lib module",
        "echo 2 > module/a; git init -q fresh; echo 3 > fresh/b",
    )
    .await;
    assert_eq!(paths(&diff), ["fresh/b", "module/a"]);
}

#[tokio::test]
async fn rules_above_the_workspace_apply_unless_they_ignore_all_of_it() {
    let project = Project::new(r"git init -q; printf '/a/b/out\n*.log\nhidden\n' > .gitignore; mkdir -p a/b hidden");
    for (folder, expected) in [("a/b", &["code"][..]), ("hidden", &["code", "out", "x.log"])] {
        let baseline = project.open_at(&project.root.join(folder)).await.baseline("g").await.unwrap();
        project.sh(&format!("cd {folder}; touch code out x.log"));
        assert_eq!(paths(&baseline.diff().await.unwrap()), expected);
    }
}

#[tokio::test]
async fn lock_files_binaries_and_huge_files_are_a_summary_that_follows_their_content() {
    let project = Project::new("echo 0 > Cargo.lock");
    let baseline = project.baseline().await;
    let mut last = String::new();
    for change in
        ["echo 1 > Cargo.lock", "echo 2 > Cargo.lock", r"printf '\0a' > b", r"printf '\0b' > b"].into_iter().chain([
            "seq 1200000 > 'long text'",
            "echo 1 >> 'long text'",
            "rm long*; head -c 34000000 /dev/zero > c",
            "echo >> c",
        ])
    {
        project.sh(change);
        let diff = baseline.diff().await.unwrap();
        assert!(diff != last && !diff.contains("@@") && diff.len() < 1000, "{change}: {diff}");
        assert_eq!(diff.matches("\nBinary files ").count(), paths(&diff).len());
        last = diff;
    }
}

#[tokio::test]
async fn small_changes_stay_whole_beside_one_that_is_too_large() {
    let diff = diff_of("echo 1 > z", "seq 1200000 > large; echo 2 > z").await;
    assert!(diff.contains("Binary files /dev/null and b/large differ\n") && diff.ends_with("-1\n+2\n"), "{diff}");
}

#[tokio::test]
async fn when_even_the_names_are_too_many_changed_files_come_first() {
    let project = Project::new("echo 1 > z");
    let baseline = project.baseline().await;
    let deep = project.root.join(vec!["d".repeat(200); 4].join("/"));
    std::fs::create_dir_all(&deep).unwrap();
    (0..3000).for_each(|n| std::fs::write(deep.join(n.to_string()), "").unwrap());
    project.sh("echo 2 > z");
    let diff = baseline.diff().await.unwrap();
    assert!(diff.starts_with("diff --git a/z b/z\n") && diff.ends_with(" more files left out] differ\n"));
    assert!(diff.len() < 5 << 20);
}

#[tokio::test]
async fn odd_names_encodings_links_and_pipes_do_no_harm() {
    let diff = diff_of(
        "echo outside > ../secret",
        r#"printf 'caf\351\n' > 'é "x"'; echo 1 > 'two
lines'; echo 2 > -n; ln -s ../secret link; ln -s . loop; mkfifo pipe; echo 'u = "http://me:hunter2@h"' > c"#,
    )
    .await;
    assert_eq!(paths(&diff), ["-n", "c", "link", "loop", "two\\nlines\"", "é \\\"x\\\"\""]);
    assert!(diff.contains("+caf\u{fffd}\n") && diff.contains("+../secret\n") && !diff.contains("outside"), "{diff}");
    assert!(diff.contains("http://me:[masked]@h"), "{diff}");
}

#[tokio::test]
async fn a_change_is_one_of_content() {
    let project = Project::new("echo 1 > a; echo '*.log' > .gitignore; cp -p a ../stamp");
    let baseline = project.baseline().await;
    for (step, changed) in [
        ("touch a; echo 1 > x.log", false),
        ("echo 2 > a; touch -r ../stamp a", true),
        ("echo 3 > a; touch -r ../stamp a", true),
        ("cat a", false),
        ("mv a b", true),
        ("rm b", true),
    ] {
        project.sh(step);
        assert_eq!(baseline.changed().await.unwrap(), changed, "{step}");
    }
}

#[tokio::test]
async fn goalposts_own_state_is_no_part_of_a_workspace_that_holds_it() {
    let project = Project::new("");
    let baseline = project.open_at(project.dir.path()).await.baseline("g").await.unwrap();
    project.sh("echo 1 > a");
    assert_eq!(paths(&baseline.diff().await.unwrap()), ["project/a"]);
}

/// The stored tree is only ever patched, so it could drift from the files.
#[tokio::test]
async fn after_any_changes_the_stored_tree_is_the_one_that_a_fresh_start_finds() {
    const PATHS: [&str; 6] = ["a", "a/b", "a/b/c", "a/d", "e", "e/f"];
    let project = Project::new("");
    let (workspace, mut random) = (project.open().await, StdRng::seed_from_u64(6));
    for step in 0..25 {
        let path = PATHS[random.random_range(..PATHS.len())];
        let make = ["echo $$ >", "echo 1 >", "ln -s a", "mkdir", ": "][random.random_range(..5usize)];
        project.sh(&format!(
            "p={path}; mkdir -p $(dirname $p) || rm -rf ${{p%%/*}}; rm -rf $p; mkdir -p $(dirname $p); {make} $p"
        ));
        let patched = workspace.baseline(&format!("patched {step}")).await.unwrap();
        let fresh = project.open().await.baseline(&format!("fresh {step}")).await.unwrap();
        assert_eq!(patched.id(), fresh.id(), "step {step}");
    }
}
