//! Runs `cases/*.txt` through real git, in each of the ways that hosts write diffs.
//!
//! A file holds a project (`file PATH`, then its lines) and cases. A case starts with `== RULE title`, or with
//! `== clean title` if it must raise nothing, and goes on with steps:
//!
//! | step | does |
//! |---|---|
//! | `check COMMAND` | adds a check |
//! | `edit PATH` | replaces the first place that the ` ` and `-` lines below match |
//! | `new PATH` | writes the `+` lines below |
//! | `delete PATH`, `move OLD NEW`, `chmod MODE PATH`, `link PATH TARGET`, `crlf PATH` | what they say |

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::{Repository, findings};

/// A line of a step, or of a file, begins with one of these.
const BODY: [char; 3] = [' ', '-', '+'];

struct Step<'a> {
    verb: &'a str,
    argument: &'a str,
    body: Vec<&'a str>,
}

impl Step<'_> {
    fn side(&self, other: char) -> String {
        let lines = self.body.iter().filter(|line| !line.starts_with(other));
        lines.map(|line| line.get(1..).unwrap_or_default().replace("\\0", "\0") + "\n").collect()
    }

    fn path(&self) -> Option<&str> {
        match self.verb {
            "chmod" => self.argument.split(' ').nth(1),
            "move" | "link" => self.argument.split(' ').next(),
            "edit" | "delete" | "crlf" => Some(self.argument),
            _ => None,
        }
    }

    fn apply(&self, root: &Path) {
        let path = root.join(self.path().unwrap_or(self.argument));
        let (first, second) = self.argument.split_once(' ').unwrap_or_default();
        let read = || fs::read_to_string(&path).unwrap_or_else(|_| panic!("no file {}", path.display()));
        match self.verb {
            "check" => {}
            "file" | "new" => write(&path, &self.side('-')),
            "edit" => {
                let (text, old) = (format!("\n{}", read()), format!("\n{}", self.side('+')));
                assert!(text.contains(&old), "{} lacks:{old}", path.display());
                write(&path, &text.replacen(&old, &format!("\n{}", self.side('-')), 1)[1..]);
            }
            "crlf" => write(&path, &read().replace('\n', "\r\n")),
            "chmod" => {
                fs::set_permissions(&path, PermissionsExt::from_mode(u32::from_str_radix(first, 8).unwrap())).unwrap()
            }
            "move" => write(&root.join(second), &read()),
            "delete" | "link" => {}
            verb => panic!("unknown step {verb}"),
        }
        if matches!(self.verb, "move" | "delete" | "link") {
            fs::remove_file(&path).unwrap();
        }
        if self.verb == "link" {
            symlink(second, &path).unwrap();
        }
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    if text.starts_with("#!") {
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
}

fn steps(text: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for line in text.lines() {
        if line.is_empty() || line.starts_with(BODY) {
            steps.last_mut().unwrap().body.push(line);
        } else {
            let (verb, argument) = line.split_once(' ').unwrap();
            steps.push(Step { verb, argument, body: Vec::new() });
        }
    }
    for step in &mut steps {
        while step.body.pop_if(|line| line.is_empty()).is_some() {}
    }
    steps
}

fn run(text: &str) {
    let steps = steps(text);
    let project: BTreeMap<_, _> =
        steps.iter().filter(|step| step.verb == "file").map(|step| (step.argument, step)).collect();
    let cases: Vec<&[Step]> = steps[project.len()..].chunk_by(|_, next| next.verb != "==").collect();
    let repository = Repository::new();
    let folder = |number: usize| repository.path().join(number.to_string());
    for (number, case) in cases.iter().enumerate() {
        case.iter().filter_map(|step| project.get(step.path()?)).for_each(|file| file.apply(&folder(number)));
    }
    repository.take_baseline();
    for (number, case) in cases.iter().enumerate() {
        case[1..].iter().for_each(|step| step.apply(&folder(number)));
    }
    let mut wrong = Vec::new();
    for (case, diffs) in cases.iter().zip(repository.diffs_of_folders(cases.len())) {
        let expected = case[0].argument.split(' ').next().unwrap();
        let checks: Vec<&str> = case.iter().filter(|step| step.verb == "check").map(|step| step.argument).collect();
        wrong.extend(diffs.iter().find_map(|(style, diff)| {
            assert!(!diff.is_empty(), "{} changes nothing", case[0].argument);
            let found = findings(diff, &checks);
            let is_right = if expected == "clean" {
                found.is_empty()
            } else {
                found.iter().any(|finding| finding.rule == expected)
            };
            let found: Vec<_> = found.iter().map(|finding| &finding.text).collect();
            (!is_right).then(|| format!("{} ({style}): {found:?}", case[0].argument))
        }));
    }
    assert!(wrong.is_empty(), "{} of {} cases are wrong:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

macro_rules! case_files {
    ($($name:ident)*) => {
        pub const ALL: &[&str] = &[$(include_str!(concat!("cases/", stringify!($name), ".txt"))),*];
        $(#[test]
        fn $name() {
            run(include_str!(concat!("cases/", stringify!($name), ".txt")));
        })*
    };
}
case_files!(python javascript rust go jvm ruby csharp c shell);
