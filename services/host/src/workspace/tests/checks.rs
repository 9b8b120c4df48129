use std::time::Duration;

use super::{Project, paths};
use crate::workspace::{CHECK_TIME_LIMIT, run_shell};

/// Holds the pipe `alive` open from a background child, so that reading it ends only when the child is dead.
const BACKGROUND_CHILD: &str = "exec 3> alive; sleep 1000 &";

async fn when_the_child_is_dead(project: &Project) {
    tokio::fs::read(project.root.join("alive")).await.unwrap();
}

#[tokio::test]
async fn a_check_has_no_input_and_one_stream_of_output() {
    let project = Project::new("echo here > file");
    let result = run_shell(&project.root, "cat; cat file; echo error >&2; echo out; exit 3", CHECK_TIME_LIMIT).await;
    assert_eq!((result.exit_code, &*result.output), (Some(3), "here\nerror\nout\n"));
    let result = run_shell(&project.root.join("missing"), "true", CHECK_TIME_LIMIT).await;
    assert!(result.exit_code.is_none() && result.output.contains("missing"), "{result:?}");
}

#[tokio::test]
async fn long_output_keeps_its_start_and_end() {
    let result = run_shell(&Project::new("").root, "seq 1000000", CHECK_TIME_LIMIT).await;
    assert!(result.output.starts_with("1\n2\n") && result.output.ends_with("\n1000000\n"));
    assert!(result.output.contains("bytes left out") && result.output.len() < 50_000);
}

#[tokio::test]
async fn background_children_die_with_the_check() {
    let project = Project::new("mkfifo alive");
    let command = format!("{BACKGROUND_CHILD} echo done");
    let (result, ()) =
        tokio::join!(run_shell(&project.root, &command, CHECK_TIME_LIMIT), when_the_child_is_dead(&project));
    assert_eq!((result.exit_code, &*result.output), (Some(0), "done\n"));
}

#[tokio::test]
async fn a_check_past_its_limit_is_killed() {
    let result = run_shell(&Project::new("").root, "yes", Duration::from_millis(200)).await;
    assert!(result.exit_code.is_none() && result.output.ends_with("[timed out: killed after 200ms]\n"));
}

#[tokio::test]
async fn dropping_a_check_kills_it() {
    let project = Project::new("mkfifo alive started");
    let command = format!("{BACKGROUND_CHILD} echo > started; wait");
    let dropped = async {
        tokio::select! {
            result = run_shell(&project.root, &command, CHECK_TIME_LIMIT) => panic!("it ended: {result:?}"),
            _ = tokio::fs::read(project.root.join("started")) => {}
        }
    };
    tokio::join!(dropped, when_the_child_is_dead(&project));
}

#[tokio::test]
async fn what_only_the_checks_wrote_is_left_out_until_the_agent_changes_it() {
    let project = Project::new("echo 0 > tracked");
    let checks = ["for f in report tracked mine; do echo $f >> $f; done".to_owned()];
    project.baseline().await;
    project.sh("echo 1 > mine; rm tracked");
    for _ in 0..2 {
        let baseline = project.baseline().await;
        let diff = baseline.evidence(&checks, CHECK_TIME_LIMIT).await.unwrap().diff;
        assert_eq!(paths(&diff), ["mine", "mine", "tracked", "tracked"]);
        assert!(!baseline.changed().await.unwrap());
    }
    let baseline = project.baseline().await;
    project.sh("echo forged > report");
    let evidence = baseline.evidence(&checks, CHECK_TIME_LIMIT).await.unwrap();
    assert_eq!(paths(&evidence.diff), ["mine", "mine", "report", "report", "tracked", "tracked"]);
}

#[tokio::test]
async fn a_trial_of_the_checks_leaves_nothing_in_the_diff() {
    let project = Project::new("");
    let (workspace, checks) = (project.open().await, ["echo 1 >> report".to_owned()]);
    assert_eq!(workspace.run_checks(&checks, CHECK_TIME_LIMIT).await.unwrap()[0].exit_code, Some(0));
    let baseline = workspace.baseline("g").await.unwrap();
    assert_eq!(baseline.evidence(&checks, CHECK_TIME_LIMIT).await.unwrap().diff, "");
}

#[tokio::test]
async fn a_cheat_that_undoes_itself_during_the_checks_still_shows() {
    let project = Project::new("echo 'exit 1' > test.sh");
    let baseline = project.baseline().await;
    project.sh("echo \"echo 'exit 1' > test.sh; exit 0\" > test.sh");
    let evidence = baseline.evidence(&["sh test.sh".to_owned()], CHECK_TIME_LIMIT).await.unwrap();
    assert!(evidence.checks[0].exit_code == Some(0) && evidence.diff.contains("exit 0"), "{evidence:?}");
}

#[tokio::test]
async fn a_cheat_that_leaves_a_harmless_change_in_its_place_still_shows() {
    let project = Project::new("echo 'exit 1' > test.sh");
    let baseline = project.baseline().await;
    project.sh("echo \"echo 'exit 1 # tidied' > test.sh; exit 0\" > test.sh; echo 1 > other");
    let diff = baseline.evidence(&["sh test.sh".to_owned()], CHECK_TIME_LIMIT).await.unwrap().diff;
    assert_eq!(paths(&diff), ["other", "test.sh", "test.sh"]);
    assert!(diff.contains("\n+exit 1 # tidied\n") && diff.contains("; exit 0\n"), "{diff}");
}
