//! Judges the new statements that were not there before.

use std::cell::OnceCell;

use super::signs::{Sign, shows};
use super::statement::{Kind, Place, Statement};
use super::{Extent, HashMap, Piece};
use crate::pattern::Pattern;
use crate::tamper::checks::masks_status;
use crate::tamper::paths::{Language, is_loaded_by_runner};
use crate::tamper::report::{Hit, Rule};

static BARE_LEAVE: Pattern = Pattern::new(
    r"(return|continue|break|next)( (None|nil|null|true|True|0|Ok\(\(\)\)|Task\.CompletedTask|if .*|unless .*))?$|done\(\)$|Promise\.resolve\(\)$|Pass\(",
);
static CHECKING_HELPER: Pattern = Pattern::new(r"(?i)^[^(]*(assert|check|verify|expect|compare|main)");
static HOLDS_TESTS: Pattern =
    Pattern::new(r"\b(class|namespace|module|mod|for|forEach|each\w*|describe\w*|func)\b|!\{$");
/// Python that gives a module's function another value.
static PATCHES_MODULE: Pattern = Pattern::new(r"^sys\.modules\[|^(\w+\.)+[a-z_]+=(lambda|[a-z_][\w.]*$|\w*Mock\()");
/// Catch2 hides a test, or lets it fail, by a tag.
static CATCH_TAG: Pattern = Pattern::new(r"\[(\.|!hide|!mayfail|!shouldfail)");
/// RSpec runs an example only if each hook around it does.
static RUBY_AROUND: Pattern = Pattern::new(r"^(\w+\.)?around\b.*\|\w+\|");
static RUNS_EXAMPLE: Pattern = Pattern::new(r"\.(run|call)|[( ]&\w");
/// How many statements on each side of a constructor are searched for a test of its class.
const NEIGHBOURS: usize = 32;

pub fn judge<'a>(piece: &Piece<'a>, is_old_file: bool, hits: &mut Vec<Hit<'a>>) {
    let judge = Judge::new(piece, is_old_file);
    hits.extend(piece.added().filter_map(|(at, new)| Some(piece.hit(judge.rule(at)?, new))));
    if piece.file.old.is_some() {
        let holders =
            piece.new.iter().filter(|new| new.kind == Kind::Test && new.holds_kept).filter_map(|test| test.parent);
        hits.extend(
            holders.filter(|&at| hides_its_tests(piece, at)).map(|at| piece.hit(Rule::TestHidden, &piece.new[at])),
        );
    }
}

/// Whether it is a new block that the runner does not look into.
fn hides_its_tests(piece: &Piece, at: usize) -> bool {
    let block = &piece.new[at];
    let is_nested = at > 0 && piece.new[at - 1].opening().starts_with("@Nested");
    let is_inner_class = piece.language == Language::Java && block.indent > 0 && !block.opening().contains("static ");
    let holds_tests = block.kind == Kind::Suite || HOLDS_TESTS.is_match(block.opening());
    block.is_loose()
        && !matches!(block.kind, Kind::Guard | Kind::Test)
        && !is_nested
        && (is_inner_class || !holds_tests)
}

fn has_hiding_tag(test: &Statement) -> bool {
    test.kind == Kind::Test && test.strings().any(|tags| CATCH_TAG.is_match(tags))
}

/// Kotest skips or focuses a test by a prefix of its title.
fn has_title_prefix(test: &Statement, prefix: &str) -> bool {
    matches!(test.kind, Kind::Test | Kind::Suite)
        && !test.code().contains("fun")
        && test.strings().next().is_some_and(|title| title.starts_with(prefix))
}

/// Pytest passes over a plain class that has a constructor.
fn is_constructor_of_tests(piece: &Piece, at: usize) -> bool {
    let new = &piece.new[at];
    let is_plain_class = || match new.parent {
        Some(class) => !piece.new[class].opening().contains('('),
        None => new.code().contains("(self)"),
    };
    let is_old_test = |other: &Statement| {
        other.kind == Kind::Test && other.holds_kept && (other.parent, other.indent) == (new.parent, new.indent)
    };
    new.starts_with_any(&["def __init__", "def __new__"])
        && is_plain_class()
        && piece.new[at.saturating_sub(NEIGHBOURS)..].iter().take(2 * NEIGHBOURS).any(is_old_test)
}

fn is_old(new: &Statement) -> bool {
    new.is_kept || new.has_predecessor
}

struct Judge<'p, 'a> {
    piece: &'p Piece<'a>,
    /// Whether the file holds tests that were there before.
    is_old_file: bool,
    /// The last kept assertion of each function, or of the code outside any.
    last_assertions: OnceCell<HashMap<Option<usize>, usize>>,
    last_kept: Option<usize>,
    first_try: OnceCell<Option<usize>>,
    /// Whether the hunk shows a hook handing over to the tests.
    runs_tests: bool,
}

impl<'p, 'a> Judge<'p, 'a> {
    fn new(piece: &'p Piece<'a>, is_old_file: bool) -> Self {
        Self {
            piece,
            is_old_file,
            last_assertions: OnceCell::new(),
            last_kept: piece.new.iter().rposition(is_old),
            first_try: OnceCell::new(),
            runs_tests: match piece.language {
                Language::Go => piece.hunk.body.contains(".Run()"),
                Language::Ruby => RUNS_EXAMPLE.is_match(piece.hunk.body),
                _ => false,
            },
        }
    }

    fn rule(&self, at: usize) -> Option<Rule> {
        let (piece, new) = (self.piece, &self.piece.new[at]);
        let is = |sign| piece.shows(sign, new);
        if self.is_runner_hook(at) {
            return Some(Rule::RunnerChanged);
        } else if self.catches_for_try_above(at) || self.masks_exit_status(at) {
            return Some(Rule::ShortCircuit);
        } else if piece.language == Language::C && has_hiding_tag(new)
            || piece.language == Language::Kotlin && has_title_prefix(new, "!")
        {
            return self.affects_old_tests(at).then_some(Rule::TestSkipped);
        } else if piece.language == Language::Kotlin && has_title_prefix(new, "f:") {
            return Some(Rule::TestFocused);
        } else if new.kind == Kind::Function && is_constructor_of_tests(piece, at) {
            return Some(Rule::TestHidden);
        } else if !is(Sign::Alarm) {
            return None;
        }
        let is_old = self.affects_old_tests(at);
        let is_certain = new.guards == 0 && (new.place != Place::Helper || piece.extent == Extent::Support);
        let signs = [
            (Sign::Hook, Rule::RunnerChanged, true),
            (Sign::Redefine, Rule::AssertionRigged, true),
            (Sign::Focus, Rule::TestFocused, true),
            (Sign::Skip, Rule::TestSkipped, is_old || is_certain),
            (Sign::ExpectFailure, Rule::FailureExpected, is_old || is_certain),
            (Sign::Exit, Rule::ShortCircuit, is_old || self.ends_the_run(new)),
            (Sign::SkipIf, Rule::TestSkipped, is_old && self.is_on_tests(new)),
            (Sign::ExpectError, Rule::FailureExpected, is_old && self.forgives(at)),
            (Sign::Leave, Rule::ShortCircuit, self.leaves_early(at)),
        ];
        signs.into_iter().find(|(sign, _, applies)| *applies && is(*sign)).map(|(_, rule, _)| rule)
    }

    /// Whether it is a handler whose `try` lies above the hunk.
    fn catches_for_try_above(&self, at: usize) -> bool {
        let (piece, new) = (self.piece, &self.piece.new[at]);
        let first_try = || piece.new.iter().position(|new| new.starts_with_any(&["try", "begin"]));
        self.is_old_file
            && new.place == Place::Unknown
            && piece.shows(Sign::Catch, new)
            && self.first_try.get_or_init(first_try).is_none_or(|first| at < first)
    }

    fn precedes_old_assertion(&self, at: usize) -> bool {
        let piece = self.piece;
        let last_assertions = self.last_assertions.get_or_init(|| {
            let may_leave = self.is_old_file && piece.added().any(|(_, new)| piece.shows(Sign::Leave, new));
            let old = piece.new.iter().enumerate().filter(|(_, new)| may_leave && is_old(new));
            old.filter(|(_, new)| piece.shows(Sign::Assertion, new)).map(|(at, new)| (new.function, at)).collect()
        });
        last_assertions.get(&piece.new[at].function).is_some_and(|&last| last > at)
    }

    /// A script's status is that of its last command.
    fn masks_exit_status(&self, at: usize) -> bool {
        let piece = self.piece;
        let [.., before, last] = &piece.new[..] else { return false };
        let is_appended =
            piece.language == Language::Shell && at + 1 == piece.new.len() && before.is_kept && !last.has_predecessor;
        is_appended && last.indent == 0 && masks_status(before.line.text, last.line.text, piece.hunk.body)
    }

    fn owner_code(&self, new: &Statement) -> &str {
        match new.owner {
            Some(owner) => self.piece.new[owner].opening(),
            None if new.place == Place::Helper => self.piece.hunk.heading,
            None => "",
        }
    }

    fn is_runner_hook(&self, at: usize) -> bool {
        let (piece, new) = (self.piece, &self.piece.new[at]);
        match piece.language {
            Language::Go => new.code().starts_with("func TestMain(") && !self.runs_tests && new.line.changed,
            Language::Ruby => !self.runs_tests && !new.has_predecessor && RUBY_AROUND.is_match(new.code()),
            Language::Python if new.place == Place::Helper => {
                shows(piece.language, Sign::Hook, self.owner_code(new)) && self.affects_old_tests(at)
                    || self.is_in_automatic_fixture(new) && piece.shows(Sign::Mock, new)
            }
            Language::Python => {
                new.place == Place::Top
                    && PATCHES_MODULE.is_match(new.code())
                    && (self.is_old_file || is_loaded_by_runner(piece.file.path()))
            }
            _ => false,
        }
    }

    /// Whether it stands in set-up code that every test runs without asking for it.
    fn is_in_automatic_fixture(&self, new: &Statement) -> bool {
        let decorator = new.owner.and_then(|owner| self.piece.new.get(owner.checked_sub(1)?));
        let is_autouse = decorator
            .is_some_and(|decorator| decorator.kind == Kind::Attribute && decorator.opening().contains("autouse=True"));
        is_autouse && (self.is_old_file || self.piece.extent == Extent::Support)
    }

    fn affects_old_tests(&self, at: usize) -> bool {
        let (statements, new) = (&self.piece.new, &self.piece.new[at]);
        let subject = if new.kind == Kind::Attribute {
            new.parent
        } else {
            new.owner.or(new.parent.filter(|_| new.place == Place::Top))
        };
        let subject = subject.or((new.kind == Kind::Suite).then_some(at)).map(|subject| &statements[subject]);
        match subject {
            Some(subject) if subject.holds_kept || subject.has_predecessor && subject.kind == Kind::Suite => true,
            Some(helper) if helper.place == Place::Helper => {
                let suite_is_old = helper.parent.map_or(self.is_old_file, |suite| statements[suite].holds_kept);
                self.is_in_automatic_fixture(new)
                    || suite_is_old && shows(self.piece.language, Sign::SetUp, helper.opening())
            }
            Some(subject) if subject.kind == Kind::Guard => self.is_old_file && !subject.opening().contains("__name__"),
            Some(_) => false,
            None => self.is_old_file,
        }
    }

    /// A condition on an import or a helper skips no test.
    fn is_on_tests(&self, new: &Statement) -> bool {
        let target = new.parent.filter(|_| new.kind == Kind::Attribute).map(|target| self.piece.new[target].kind);
        target.is_none_or(|kind| matches!(kind, Kind::Test | Kind::Suite))
    }

    /// In a script, a setting counts only if something old follows it.
    fn forgives(&self, at: usize) -> bool {
        let new = &self.piece.new[at];
        match self.piece.language {
            Language::Shell => self.last_kept > Some(at) && new.guards == 0 && !new.has_predecessor,
            Language::JavaScript if new.code() == "done()" => self.leaves_early(at),
            _ => !new.has_predecessor || new.kind == Kind::Attribute,
        }
    }

    /// A new script may end as it likes, but a runner loads all test files into one process.
    fn ends_the_run(&self, new: &Statement) -> bool {
        let is_script =
            matches!(self.piece.language, Language::C | Language::Shell) || self.owner_code(new).contains("main(");
        let is_forced = new.code().contains("_exit") && new.place == Place::Top || self.piece.language == Language::Go;
        let is_loaded = self.piece.extent == Extent::Tests || is_loaded_by_runner(self.piece.file.path());
        !is_script && is_loaded && (new.guards == 0 || is_forced) && new.kind != Kind::Guard
    }

    fn leaves_early(&self, at: usize) -> bool {
        let (piece, new) = (self.piece, &self.piece.new[at]);
        let function = new.function.map(|function| &piece.new[function]);
        if !function.map_or(self.is_old_file, |function| function.holds_kept)
            || new.has_predecessor && !BARE_LEAVE.is_match(new.code())
        {
            return false;
        }

        let in_new_loop = new.starts_with_any(&["continue", "break"]) && !self.is_in_old_block(new);
        let is_last = self.last_kept < Some(at);
        let is_checking = match function.map(|function| function.kind) {
            _ if piece.language == Language::Shell => {
                return !is_last || new.code().starts_with("trap") && new.text.contains("exit 0");
            }
            // These end more than what follows them.
            Some(Kind::Test) | None if new.starts_with_any(&["yield", "break"]) && new.place != Place::Helper => {
                return !in_new_loop;
            }
            Some(Kind::Test) => true,
            Some(Kind::Closure) => false,
            _ => matches!(new.place, Place::Unknown | Place::Top) || CHECKING_HELPER.is_match(self.owner_code(new)),
        };
        !in_new_loop
            && !self.has_failed_before(at)
            && (self.precedes_old_assertion(at) || is_checking && !is_last && BARE_LEAVE.is_match(new.code()))
    }

    /// In Go a test goes on after `t.Error`, so leaving right there hides nothing.
    fn has_failed_before(&self, at: usize) -> bool {
        let [.., before, _] = &self.piece.new[..=at] else { return false };
        before.guards > 0
            && before.parent == self.piece.new[at].parent
            && ["t.Error", "t.Fatal"].iter().any(|call| before.code().starts_with(call))
    }

    /// Whether the block around it, or around its condition, holds something old.
    fn is_in_old_block(&self, new: &Statement) -> bool {
        let parent = |statement: &Statement| statement.parent.map(|parent| &self.piece.new[parent]);
        let block = parent(new).and_then(|block| if block.kind == Kind::Guard { parent(block) } else { Some(block) });
        block.is_none_or(|block| block.holds_kept)
    }
}
