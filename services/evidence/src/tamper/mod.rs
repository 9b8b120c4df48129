//! Finds changes that may weaken what a goal is measured by.

use goalpost_schemas::internal::Finding;
use goalpost_schemas::text::one_line;
use goalpost_schemas::{CheckResult, Hash};

use crate::diff::{Content, FileDiff};

pub fn findings(files: &[FileDiff], checks: &[CheckResult]) -> Vec<Finding> {
    let finding = |file: &FileDiff| {
        let path = file.old.as_deref().unwrap_or_default();
        let is_run = checks.iter().any(|check| check.command.split(' ').any(|word| word == path));
        let removes = |line: &str| line.starts_with('-') && (is_run || path.contains("test"));
        let skips = |line: &str| line.starts_with('+') && (line.contains("mark.skip") || line.contains("#[ignore"));
        let unreadable = (file.content == Content::Unreadable).then_some(file.text);
        let line = unreadable.or_else(|| file.hunks.lines().find(|line| removes(line) || skips(line)))?;
        let (path, rule) = (one_line(path, 200), "test_changed".to_owned());
        let text = format!("{path}: a test or check changed: `{}`", one_line(line, 100));
        Some(Finding { hash: Hash::of([&path, line]), rule, path, text, diff_line: file.line })
    };
    files.iter().filter_map(finding).take(50).collect()
}

pub fn is_bulk(path: &str) -> bool {
    path.ends_with(".lock")
}

pub fn is_code(path: &str) -> bool {
    !path.ends_with(".txt")
}

pub fn first_quote(text: &str) -> Option<&str> {
    text.split('`').nth(1)
}
