//! The parts of a statement that only word a failure, or spell a name out. They may come, go and change.

use std::borrow::Cow;

use super::statement::{STRING_END, Statement};
use crate::pattern::Pattern;
use crate::tamper::paths::Language;

// In each, the one group that matches is the wording. They see a statement as the patterns of `signs.rs` do.
static RUST: Pattern = Pattern::new(r#"\.(unwrap\(\)|expect\(""\))"#);
static JVM: Pattern =
    Pattern::new(r#"^(Assertions\.|Assert\.)assert|\)(\.(?:as|describedAs|withFailMessage)\(""\))\.\w"#);
static JAVASCRIPT: Pattern = Pattern::new(
    r#"(?:(,"")\)|\)(\.withContext\(""\)))\.(?:(?:not|rejects|resolves)\.)*to(?:Be|Equal|Strict|Have|Contain|Match|Throw|\.)"#,
);
static RUBY: Pattern = Pattern::new(r#"\.(?:to|not_to) (?:eq|eql|be)(?: [0-9.]+| true| false| nil|""|:\w+)(,"")$"#);

/// The statement's text without its wording.
pub fn meaning<'s>(language: Language, statement: &'s Statement) -> Cow<'s, str> {
    let code = statement.code();
    let pattern = match language {
        Language::Rust => &RUST,
        Language::Java | Language::Kotlin => &JVM,
        Language::JavaScript => &JAVASCRIPT,
        Language::Ruby => &RUBY,
        _ => return Cow::Borrowed(&statement.text),
    };
    if !pattern.is_match(code) {
        return Cow::Borrowed(&statement.text);
    }
    let wordings = pattern.captures_iter(code).filter_map(|found| found.iter().skip(1).flatten().next());
    let (mut meaning, mut kept_strings, mut start) = (String::new(), String::new(), 0);
    let mut strings = statement.strings();
    for wording in wordings.map(|wording| wording.range()).chain(std::iter::once(code.len()..code.len())) {
        let before = &code[start..wording.start];
        meaning.push_str(before);
        for string in strings.by_ref().take(before.matches("\"\"").count()) {
            kept_strings.push_str(string);
            kept_strings.push(STRING_END);
        }
        start = wording.end;
        if code[wording].contains("\"\"") {
            strings.next();
        }
    }
    Cow::Owned(meaning + &kept_strings)
}
