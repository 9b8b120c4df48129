use super::{Project, paths};

const STATE: &str =
    "find . ! -type d | sort | xargs ls -ld | awk '{print $1, $9, $11}'; find . -type f | sort | xargs cat";

#[tokio::test]
async fn a_restore_goes_back_exactly_and_can_be_undone() {
    let project = Project::new(
        "mkdir folder; echo 1 > folder/a; echo 2 > file; echo 3 > run; chmod +x run; ln -s run link
         echo 4 > private; chmod 600 private",
    );
    let workspace = project.open().await;
    let (first, before) = (workspace.checkpoint("round\n1").await.unwrap(), project.sh(STATE));
    project.sh(
        "rm -r folder file link; echo 5 > folder; mkdir -p file/in; echo 6 > file/in/b; chmod -x run; echo 7 > private",
    );
    let after = project.sh(STATE);
    let changed = ["file", "file/in/b", "folder", "folder/a", "link", "private", "run"];
    assert_eq!(paths(&workspace.compare(first.number, None).await.unwrap()), changed);

    let restored = workspace.restore(first.number).await.unwrap();
    assert_eq!((project.sh(STATE), restored.changed, restored.skipped.len()), (before, changed.len(), 0));
    assert_eq!(paths(&workspace.compare(1, Some(2)).await.unwrap()), changed);
    workspace.restore(restored.undo.number).await.unwrap();
    assert_eq!(project.sh(STATE), after);

    let labels: Vec<_> = workspace.checkpoints().await.unwrap().into_iter().map(|saved| saved.label).collect();
    assert_eq!(labels, ["round 1", "before restoring 1", "before restoring 2"]);
    assert!(workspace.restore(9).await.unwrap_err().to_string().ends_with("has no checkpoint 9"));
}

#[tokio::test]
async fn a_restore_touches_nothing_that_it_could_not_bring_back() {
    let project = Project::new("echo '*.env' > .gitignore; echo key > a.env; echo 1 > data; echo 1 > spot");
    let workspace = project.open().await;
    workspace.checkpoint("").await.unwrap();
    project.sh("rm .gitignore spot; mkdir spot; echo key > spot/b.env; head -c 34000000 /dev/zero > data");
    let restored = workspace.restore(1).await.unwrap();
    assert_eq!(restored.skipped, ["data", "spot"].map(std::path::PathBuf::from));
    assert_eq!(project.sh("cat .gitignore a.env spot/b.env; wc -c < data | tr -d ' '"), "*.env\nkey\nkey\n34000000\n");
}
