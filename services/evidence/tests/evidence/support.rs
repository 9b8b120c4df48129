use std::path::Path;
use std::process::Command;

use goalpost_schemas::CheckResult;
use goalpost_schemas::internal::{Finding, TurnEvidence};
use tempfile::TempDir;

const DRIVERS: &str = "*.py diff=python\n*.rs diff=rust\n*.go diff=golang\n*.java diff=java\n*.kt diff=kotlin\n\
                       *.rb diff=ruby\n*.cs diff=csharp\n*.c diff=cpp\n*.cpp diff=cpp\n*.sh diff=bash\n";

pub fn check(command: &str, exit_code: i64, output: &str) -> CheckResult {
    CheckResult { command: command.into(), exit_code: Some(exit_code), output: output.into() }
}

pub fn turn(diff: &str, checks: &[&str]) -> TurnEvidence {
    TurnEvidence { diff: diff.into(), checks: checks.iter().map(|command| check(command, 0, "")).collect() }
}

pub fn findings(diff: &str, checks: &[&str]) -> Vec<Finding> {
    goalpost_evidence::digest(&turn(diff, checks), &[]).findings
}

/// A diff of one hunk that begins at `line`. Each line of `body` has its prefix.
pub fn edit(path: &str, line: usize, body: &str) -> String {
    let [old, new] = ['+', '-'].map(|other| body.lines().filter(|line| !line.starts_with(other)).count());
    format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -{line},{old} +{line},{new} @@\n{body}")
}

pub struct Repository(TempDir);

impl Repository {
    pub fn new() -> Self {
        let repository = Self(TempDir::new().unwrap());
        repository.git(&["init", "-q"]);
        repository
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn take_baseline(&self) {
        self.git(&["add", "-fA"]);
        self.git(&["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "baseline"]);
    }

    pub fn diff(&self, options: &[&str]) -> String {
        self.git(&["add", "-fA"]);
        self.staged(options)
    }

    /// For each of the folders `0`, `1` and so on, its diff in each style.
    pub fn diffs_of_folders(&self, count: usize) -> Vec<[(&'static str, String); 3]> {
        self.git(&["add", "-fA"]);
        let of_each = |option: &str| -> Vec<String> {
            (0..count).map(|number| self.staged(&[option, &format!("--relative={number}/")])).collect()
        };
        let plain = of_each("-U3");
        std::fs::write(self.path().join(".gitattributes"), DRIVERS).unwrap();
        let styles = |(plain, wide): (String, String)| {
            let without_heading = |line: &str| match line.split_once(" @@ ").filter(|_| line.starts_with("@@")) {
                Some((ranges, _)) => format!("{ranges} @@\n"),
                None => line.to_owned(),
            };
            let bare = plain.split_inclusive('\n').map(without_heading).collect();
            [("plain", plain), ("no headings", bare), ("wide, with drivers", wide)]
        };
        plain.into_iter().zip(of_each("-U5")).map(styles).collect()
    }

    fn staged(&self, options: &[&str]) -> String {
        self.git(&[&["diff", "--cached", "-M"], options].concat())
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git.args(arguments).current_dir(self.path()).output().expect("git is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
