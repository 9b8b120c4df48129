//! Which entries of which files set up a runner. To teach goalpost a new tool, add a row.
//!
//! A pattern sees an entry as `[section] > key= > value`, without quotes and without spaces after `=` and `:`. The
//! levels may lie above the hunk, so rows also name the keys that are telling by themselves.

use super::entries::Format::{self, *};
use crate::pattern::Pattern;

pub struct Settings {
    pub files: &'static str,
    /// The row applies only if a check's command matches this.
    pub when: Pattern,
    pub format: Format,
    /// Entries that must not go or change.
    pub removed: Pattern,
    /// Entries that must not appear.
    pub added: Pattern,
    /// Exceptions to both.
    pub except: Pattern,
}

const ALWAYS: &str = "";
const ANY: &str = "";
const NONE: &str = "^$";

macro_rules! rows {
    ($($files:expr, $format:expr, $(removed: $removed:expr, added: $added:tt)? $(any: $any:tt)? $(, except: $except:tt)? $(, when: $when:expr)?;)*) => {
        [$(Settings {
            files: $files,
            format: $format,
            removed: Pattern::new($($removed)? $($any)?),
            added: Pattern::new($($added)? $($any)?),
            except: Pattern::new([$($except,)? NONE][0]),
            when: Pattern::new([$($when,)? ALWAYS][0]),
        },)*]
    };
}

const PYTHON_RUNNER: &str = concat!(
    r"^\[(tool[.:])?(pytest|coverage|tox|testenv|nosetests|hatch\.envs\.\w*test)|(^|> )(addopts|testpaths|norecursedirs",
    r"|python_(files|classes|functions)|xfail_strict|filterwarnings|fail_under|commands|ignore_(outcome|errors)|test_suite)=",
    r"|(^|> )(--(ignore|deselect|co\b|collect-only)|-[kmp] )|\bpytest11\b|(^|> )test\w*=([^\[].*)?\b(pytest|unittest|true|echo)\b",
);
const PYTHON_ORDINARY: &str = concat!(
    r"(^|> )(markers|deps|extras|description|minversion|env_?list|basepython|requires|log_\w+|asyncio_\w+|show_missing|dependencies)=",
    r"|^\[testenv:(docs|format|fmt|build|release|dev)|addopts=$|^\[(flake8|isort|pycodestyle|mypy)|^[\w.\[\]-]+(([<>=~]=|<)[\d.*,<>=]+)?$",
);
const JS_RUNNER: &str = concat!(
    r"(^|> )(test(Match|Regex|PathIgnorePatterns|NamePattern|Runner|ResultsProcessor|Sequencer)|modulePathIgnorePatterns",
    r"|moduleNameMapper|passWithNoTests|setupFiles\w*|globalSetup|globalTeardown|coverageThreshold|dangerouslyIgnore\w+):",
    r"|(^|> )(jest|mocha|ava|vitest|test|tap|nyc|c8): >",
);
const GRADLE_SKIPS: &str = concat!(
    r"ignoreFailures|failOnNo\w+=false|\bexclude(Tags|TestsMatching|Categories|Engines)|\binclude(Tags|TestsMatching|Categories)",
    r"|[tT]est\b.*(enabled=false|isEnabled=false|onlyIf|\b(exclude|include)[ (]|dryRun|enableAssertions|srcDirs?\b)",
    r"|excludedTaskNames|^(enabled=false|exclude[ (].*Test)|minimum=",
);
const MAVEN_SKIPS: &str = concat!(
    r"(^|> )(skipTests|skipITs|skipExec|maven\.test\.\w[\w.]*|testFailureIgnore|failIfNo\w+|excludedGroups|groups|test",
    r"|testSourceDirectory|testExcludes|enableAssertions|rerunFailingTestsCount|minimum|skip) >",
    r"|(^|> )(exclude|include) > .*(Test|IT\b|Spec)|(^|> )phase > none|configuration > excludes > exclude > \*\*/\*(\.java)?$",
);
const MSBUILD_SKIPS: &str = r"IsTestProject > [fF]alse|(VSTest\w+|RunSettingsFilePath|TestCaseFilter) >|Compile Remove=.*[Tt]est|EnableDefaultCompileItems|Target Name=VSTest";
const LINT: &str = r"lint|\b(ruff|flake8|mypy|pyright|clippy|rubocop|biome|tsc|type-?check)\b";

#[rustfmt::skip]
pub static TABLE: [Settings; 25] = rows![
    r"\.?pytest\.(ini|toml)|tox\.(ini|toml)|\.coveragerc|\.?noserc|unittest\.cfg|nose2\.cfg", Sections, any: ANY, except: PYTHON_ORDINARY;
    r"pyproject\.toml|setup\.cfg", Sections, any: PYTHON_RUNNER, except: PYTHON_ORDINARY;
    r"noxfile\.py|tasks\.py|setup\.py", Indented,
        removed: r"\.run\(.*(pytest|unittest)|^test_suite=|> test_suite=", added: r"pytest11|\.run\(.*pytest.*(-k\b|--(ignore|deselect)|success_codes|warn=True)|session\.skip";

    r"(jest|vitest|playwright|cypress|ava|wdio|karma)(\.\w+)?\.(config|conf|workspace)\.\w+|\.mocharc\.(c?js|jsonc?)|jasmine\.json|\.nycrc(\.json)?|\.c8rc(\.json)?", Braces,
        any: ANY, except: r"(^|> )(verbose|reporters?|coverageReporters|coverageDirectory|displayName|\w*[tT]imeout|maxWorkers):|^import\b|require\(|^from |^export default \w+$";
    r"vite\.config\.\w+|package\.json|deno\.jsonc?", Braces, any: JS_RUNNER, except: r"ependencies: >|scripts: >|exports: >";
    r"\.mocharc(\.ya?ml)?|mocha\.opts|\.taprc|\.rspec(-local)?|\.simplecov|\.batsrc|\.shellspec", Indented,
        any: ANY, except: r"^--(colou?r|format|order|profile|reporter|require (spec|rails)_helper)\b|^(reporter|timeout|color):";
    r"\.npmrc|\.yarnrc(\.yml)?|bunfig\.toml", Sections, any: r"script-shell|node-options|if-present|^\[test\]";

    r"Cargo\.toml", Sections,
        removed: r"^\[\[test\]\]|(^|> )(default-)?members=|^path=tests/", added: r"(^|> )((auto)?tests?|doctest|harness|debug-assertions|overflow-checks)=false|^\[\[test\]\] > required-features|default-members|^\[workspace\] > exclude",
        except: r"^\[\[(bench|example)\]\]|^\[profile\.(release|bench)";
    r"\.cargo/config(\.toml)?|\.config/nextest\.toml", Sections, any: r"(^|> )(runner|rustc|rustc-wrapper|default-filter|retries)=|^\[alias\]|--cfg|RUST_TEST", except: r"sccache|^\[alias\] > (xtask|[a-z]{1,2})=";
    r"go\.(mod|work|env)", Indented, removed: r"^use\b", added: r"(testify|gomega|go-cmp).*=>|GOFLAGS";

    r"[\w.-]*\.gradle(\.kts)?", Braces, removed: r"useJUnit|useTestNG|dependsOn.*[tT]est|^include\b|minimum=", added: GRADLE_SKIPS;
    r"pom\.xml", Xml, removed: r"(^|> )module >|(^|> )(include > .*Test|minimum >)|artifactId > (maven-(surefire|failsafe)-plugin|junit-(jupiter|vintage)-engine)", added: MAVEN_SKIPS, except: r"(skip\w*|Ignore) > false$";
    r"\.mvn/(maven|jvm)\.config|gradle\.properties|junit-platform\.properties", Sections, any: r"(?i)skip|maven\.test|-Dtest|--fail-never|-fn\b|deactivate|autodetection|dryRun|-x test";
    r"testng[\w-]*\.xml|[\w.-]*\.runsettings|phpunit\.xml(\.dist)?", Xml, removed: ANY, added: r"(?i)exclude|filter|include|enabled=false";
    r"[\w.-]*\.(csproj|fsproj)|Directory\.Build\.(props|targets)", Xml, removed: r"IsTestProject|Compile Include=.*Test", added: MSBUILD_SKIPS;
    r"[\w.-]*\.(csproj|fsproj)", Xml, removed: r"Include=(Microsoft\.NET\.Test\.Sdk|xunit\.runner\.visualstudio|NUnit3TestAdapter|MSTest\.TestAdapter)", added: NONE;
    r"[\w.-]*\.slnx?", Indented, removed: r"^<?Project.*Test", added: NONE;

    r"CMakeLists\.txt|[\w.-]*\.cmake|meson\.build|BUILD(\.bazel)?", Indented,
        removed: r"(?i)(^|> )(add_test|enable_testing|include\(CTest|\w+_(discover|add)_tests|test\(|\w+_test\(|(add_subdirectory|subdir)\(\w*test|option\(\w*test)|(^|[ (/])test[\w/]*\.c|_test\.c",
        added: r"\b(DISABLED|WILL_FAIL|SKIP_RETURN_CODE|(SKIP|PASS)_REGULAR_EXPRESSION|CTEST_CUSTOM_TESTS_IGNORE|TEST_FILTER|gtest_filter|should_fail)\b|DNDEBUG|\w*TEST\w* OFF|^if\((FALSE|0|OFF)\)|tags=.*manual",
        except: r"RELEASE|Release|> (deps|srcs)=";
    r"Rakefile|[\w.-]*\.rake", Indented, removed: r"(TestTask|RakeTask)|\.(pattern|test_files|rspec_opts)=|task.*default.*(test|spec)", added: r"\.(pattern|exclude_pattern|test_files|rspec_opts|fail_on_error)=|\.exclude\(|^task\W+(test|spec)\b.*(do|\{)";

    r"\.github/workflows/[\w.-]+|\.gitlab-ci\.yml|\.circleci/config\.yml|\.travis\.yml|azure-pipelines\.yml", Indented,
        removed: r"(run:|- |> )[^>]*\b(pytest|jest|vitest|rspec|ctest|tox|(cargo|go|npm|yarn|pnpm|make|dotnet|mvn|gradlew?) (run )?(test|check|verify))\b[^>]*$", added: r"(continue-on-error|allow_failure):true|if:(\$\{\{ )?false|test.*\|\| true",
        except: r"install|name:[^>]*$";
    r"\.env(\.\w+)?|\.envrc", Indented, any: r"PYTEST_ADDOPTS|PYTHONOPTIMIZE|GOFLAGS|GTEST_FILTER|SKIP_TESTS";

    r"\.?(ruff|clippy|rustfmt)\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|\.eslintignore|\.eslintrc\.ya?ml|\.rubocop(_todo)?\.yml|\.golangci\.\w+|\.shellcheckrc", Sections, any: ANY, when: LINT;
    r"eslint\.config\.\w+|\.eslintrc(\.c?js|\.json)?|biome\.jsonc?|pyrightconfig\.json", Braces, any: ANY, when: LINT;
    r"pyproject\.toml|setup\.cfg|tox\.ini|Cargo\.toml", Sections, any: r"^\[(tool\.)?(ruff|mypy|flake8|pylint|pyright|(workspace\.)?lints)|^(ignore_errors|extend-ignore|per-file-ignores)=", when: LINT;
    r"tsconfig[\w.-]*\.json", Braces, removed: r"(strict\w*|no[A-Z]\w+):true|include:", added: r"(strict\w*|no[A-Z]\w+):false|noCheck:true|exclude:", when: r"\btsc\b|type-?check";
];
