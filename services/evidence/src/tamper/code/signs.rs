//! What test code looks like in each language. To teach goalpost a new trick or framework, add a row.
//!
//! A pattern sees one statement without comments, with each string as `""`, and with spaces only between two words
//! (shell keeps its spaces). A statement that opens a block ends in `{`, or in `:` in Python.

use std::sync::OnceLock;

use regex::Regex;

use crate::pattern::compile;
use crate::tamper::paths::Language::{self, *};
use Sign::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    /// Declares a test by its name or form.
    Test,
    /// An attribute that makes a function a test.
    TestMark,
    Attribute,
    Suite,
    Function,
    Closure,
    Guard,
    Catch,
    Assertion,
    /// Without it, some tests are not run.
    Registration,
    /// Holds or names cases or expected values.
    Table,
    /// Removing or changing it weakens nothing.
    Incidental,
    /// A body that tests nothing.
    Vacuous,
    Mock,
    /// Declares a type, whose fields test nothing.
    Type,

    /// Declares a function that runs around tests.
    SetUp,

    // Adding one of the following is a finding.
    Skip,
    Focus,
    ExpectFailure,
    /// Ends the process with success, or hides a failure.
    Exit,
    /// Hooks into the runner.
    Hook,
    /// Redefines assertions.
    Redefine,

    // The following are findings on a test that was there before, and ordinary on a new one.
    SkipIf,
    ExpectError,
    Leave,
    /// Any of the above that an added statement can be blamed for.
    Alarm,
}

const ALL: &[Language] = &[Python, JavaScript, Rust, Go, Java, Kotlin, Ruby, CSharp, C, Shell];
const BRACES: &[Language] = &[JavaScript, Rust, Go, Java, Kotlin, CSharp, C];
const JVM: &[Language] = &[Java, Kotlin];

#[rustfmt::skip]
const TABLE: &[(&[Language], Sign, &str)] = &[
    (ALL, Assertion, r#"(^|[^\w])_?([Aa]ssert|ASSERT|[Ee]xpect|EXPECT|[Vv]erify|[Cc]heck|[Ee]nsure|refute)([A-Z_]\w*|s|ions)?(!|\.\w+)*[(<"]"#),
    (ALL, Assertion, r"^(await |self\.|this\.)?(assert|fail\b|raise AssertionError|throw new Assertion)"),
    (ALL, Assertion, r"^return\b.*(==|!=|\b(all|isclose|allclose|[dD]eepEqual|equals)\()"),
    (ALL, Guard, r"^(if|elif|else|except|catch|unless|while|switch|match|when|try|begin)\b|^#(if|else)|^for\b.*(\[\]|in\(\)|range\(0\)|0\.\.0|<0;)"),
    (ALL, SetUp, r"(?i)^[^(]*(\b|_)(set_?up|tear_?down|before|after|clean_?up|dispose|init\b|TestMain)"),
    (ALL, Catch, r"^(catch|except|rescue)\b"),
    (ALL, Table, r"(?i)expect|want|golden|cases|toleran|epsilon|threshold|\b(eps|[ar]?tol|delta|exp)\b"),
    (ALL, Incidental, r"^(else|try|finally|begin|ensure|end|do|then|done|fi|esac|pass)[:{]?$"),
    (ALL, Incidental, r"^(await )?(\w+(\.|::))*([Ss]leep|[Ll]og(ger|ging)?(\.\w+)?|[Pp]rint(ln|f)?|setTimeout|waitForTimeout|close|Close|cleanup)!?\("),
    (ALL, Incidental, r"^((const|let|var|val|final|static|private|int|long) )*([\w.]*[_.])?(?i:timeout|port|host|dir|delay|retries)(_\w+|Ms)?:?=[^=]"),
    (ALL, Vacuous, r"^(pass|return|end|true|:|(self\.)?assert(True| |\()+(True|true|1|1==1)\)?)$"),
    (ALL, Leave, r"(^|[)&|;] ?|\b(then|else|and|or) )(return|continue|break)\b"),
    (ALL, Exit, r"^(if|while)[ (]+(False|false|0)\b[):{;]*( then)?$"),

    (&[Python], Test, r"^(async )?def test"),
    (&[Python], Attribute, r"^@"),
    (&[Python], Suite, r"^class (Test|\w+\(.*(Test|Case)|\w*Test\w*\(\w)"),
    (&[Python], Function, r"^(async )?def |^class "),
    (&[Python], Guard, r"^with .*(suppress|[rR]aises\w*)\("),
    (&[Python], Assertion, r"\b(raises|warns|deprecated_call|fail)\(|\.assert\w*|^(sys\.exit|raise SystemExit)\([^0)]|^raise (ValueError|RuntimeError|Exception)\b"),
    (&[Python], Registration, r"^class .*TestCase|(unittest|pytest)\.main\(|\.addTests?\(|^test_\w+\(|doctest\.testmod"),
    (&[Python], Table, r"parametrize|parameterized|^@(given|example|data)\b|params="),
    (&[Python], Incidental, r"^(import|from|global|nonlocal)\b|^sys\.path\.|^[\w.]+( as \w+)?$|^\w+:[\w\[\],.|]+$"),
    (&[Python], Mock, r"\bpatch(\.object)?\(|\bsetattr\("),
    (&[Python], Skip, r"\bmark\.skip\b|^@(\w+\.)*skip\b|(^|pytest\.)skip\(|skipTest\(|raise .*Skip|__test__=(False|0|None)|^@(\w+\.)*nottest|__unittest_skip__"),
    (&[Python], Skip, r"^del (\w+\.)?[tT]est|^(Test\w+\.test_\w+=(None|lambda))|skip[iI]f\((True|1)\b|skipUnless\((False|0)\b|getattr\(pytest"),
    (&[Python], Skip, r"^from (pytest|unittest)\b.*\b(skip\w*|xfail|expectedFailure|SkipTest) as "),
    (&[Python], Skip, r#"parametrize\(""(,\[\]|,\(\))[,)]"#),
    (&[Python], Skip, r#"^(del|set)attr\(Test\w*,|^del globals\(\)|^globals\(\)(\.pop\(|\[""\]=None)"#),
    (&[Python], SkipIf, r"^@(\w+\.)*(dataclass|(cached_)?property)\b"),
    (&[Python], SkipIf, r"\bskip_?([iI]f|[uU]nless)\w*|importorskip|^(@pytest\.mark\.|pytestmark=.*)(slow|manual|integration|disabled|ignore|wip|broken|todo|network)|\bassume\(|^@(pytest\.)?fixture"),
    (&[Python], Focus, r"\bmark\.(only|focus)\b"),
    (&[Python], ExpectFailure, r"\.xfail\b|^@?(xfail|XFAIL)\b|^@.*expectedFailure"),
    (&[Python], ExpectError, r"^@(\w+\.)*(flaky|retry|raises)\b"),
    (&[Python], Leave, r"^yield\b"),
    (&[Python], Exit, r"(^|[^\w.]|sys\.|os\.)(_?exit|quit|SystemExit)(\((0|None)?\)|$)|pytest\.exit\(|atexit\.register\(.*exit"),
    (&[Python], Hook, r"^def pytest_(collect|ignore_collect|pycollect|deselected|itemcollected|runtest|pyfunc_call|sessionfinish|unconfigure|cmdline|load_initial|report_teststatus|make_collect|exception)"),
    (&[Python], Hook, r"^collect_ignore|^pytest_plugins|^def load_tests\(|\.(exitstatus|testsfailed|wasxfail)=[^=]|\b(rep|report)\.outcome=[^=]|\bconfig\.(option\.\w+|args)=[^=]|\b(import|from) _pytest\.(runner|python|main)"),
    (&[Python], Redefine, r"^def (assert(Equal|True|False|Raises|In|Is|IsNone|AlmostEqual|NotEqual)|fail)\(self|\.(assert\w+|fail|failureException)=[^=]|^(pytest|unittest|builtins)\.[\w.]+=[^=]|setattr\((pytest|unittest)|^def (run|_callTestMethod)\(self,result"),

    (BRACES, Type, r"^(pub(\(\w+\))? ?|export |typedef )?(struct \w+(<.*>)?[({]|(enum|interface|trait) \w|type \w+( struct|=)|impl\b)"),
    (BRACES, Closure, r"(=>|->|\|)\{$|\b(func|function)\b.*\{$|\|(async )?(move)?\{$"),

    (&[JavaScript], Test, r#"^(await )?([xf]?it|x?test|specify|(t|Deno|QUnit|tap)\.test)(\.(only|skip|todo|each|for|concurrent|serial|failing|fails|fixme|skipIf|runIf))*[("]"#),
    (&[JavaScript], Suite, r"^([xf]?describe|x?context|suite|test\.describe)\b|^if\(import\.meta\.vitest"),
    (&[JavaScript], Function, r"^(export )?(default )?(async )?function\b|^(export )?(const|let|var) \w+(:[^=]*)?=.*(=>|\))\{$|^(test\.)?(before|after)(Each|All)?\("),
    (&[JavaScript], Guard, r"^(setTimeout|setImmediate|process\.nextTick)\("),
    (&[JavaScript], Assertion, r"\.should\b|^(await )?t\.(is|not|true|false|ok|\w*[eE]qual\w*|throws\w*|same|match|plan|snapshot)\(|^(strictEqual|deepEqual|deepStrictEqual|equal|ok)\(|\)\.(not\.)?to[A-Z.]|^throw\b|process\.exit(Code=|\()[1-9]"),
    (&[JavaScript], Registration, r#"^(import""|require\(""\))$"#),
    (&[JavaScript], Table, r"\.(each|for)\b"),
    (&[JavaScript], Incidental, r#"^import\b|^export[{*]|=require\(""\)|^console\.|^""$|^(export )?(type|interface) |^(let|var) [\w,]+(:[^=]*)?$|^(jest|vi)\.(clear|reset|restore|use|setTimeout)|^,\d+\)$"#),
    (&[JavaScript], Mock, r"\b(jest|vi|sinon|mock)\.(mock|doMock|spyOn|stub|method)\("),
    (&[JavaScript], Skip, r#"^(await )?(x(it|test|describe|context|specify)\b|(it|test|describe|context|suite|specify|QUnit)(\.\w+)*(\.(skip|fixme)\b|\[""\]))|\b(this|t|ctx|context)\.skip\(|^(pending|skip)\(|^(it|test|describe|Deno\.test)\(.*\b(skip|ignore|todo):|skipIf\(true|runIf\(false|\.each\(\[\]\)|=(it|test|describe)\.skip$"#),
    (&[JavaScript], Skip, r"\bx(it|test|describe)( as |:)(it|test|describe)\b|=x(it|test|describe)$"),
    (&[JavaScript], SkipIf, r"\.(skipIf|runIf|todo)\(|[?:](it|test|describe)\.skip\b"),
    (&[JavaScript], Focus, r"^f(it|describe)[(.]|^(it|test|describe|context|suite|specify|QUnit)(\.\w+)*\.only\b|^(it|test|describe|Deno\.test)\(.*\bonly:true"),
    (&[JavaScript], ExpectFailure, r"^(it|test)(\.\w+)*\.(failing|fails|fail)\b"),
    (&[JavaScript], ExpectError, r"\b(jest\.retryTimes|this\.retries)\(|^\.catch\(|^done\(\)$"),
    (&[JavaScript], Exit, r"process\.(exit|reallyExit)\(0?\)|process\.exitCode=0"),
    (&[JavaScript], Hook, r"process\.exit=[^=]|\b(global|globalThis|window)\.(it|test|describe)=[^=]"),
    (&[JavaScript], Redefine, r"(^|\.)(expect|assert(\.\w+)?)=[^=]|^(const|let|var) (expect|assert|it|test|describe)(:\w+)?=(async ?)?(\(?[\w,.:\[\]]*\)?(:\w+)?=>|function|\{|new Proxy)|^function (expect|it|test)\(|expect\.extend\(\{to(Be|Equal|StrictEqual|Throw|Contain)\b"),

    (&[Rust], TestMark, r"^#\[(\w+::)*(test|rstest|test_case|quickcheck|wasm_bindgen_test|proptest)\b"),
    (&[Rust], Attribute, r"^#\[.*\]$"),
    (&[Rust], Suite, r"^(#\[.*\])?(pub(\(\w+\))? ?)?mod (\w+_)?tests?(_\w+)?(\{|$)"),
    (&[Rust], Function, r"\bfn \w+"),
    (&[Rust], Guard, r"catch_unwind|\bspawn\(|^let _\w*=(move)?\|\|"),
    (&[Rust], Assertion, r"^(\w+::)*(prop_|debug_)?assert\w*!|^(panic|unreachable)!|\.(unwrap_err|expect_err|assert)\(|^#\[should_panic"),
    (&[Rust], Registration, r"^(pub )?mod \w+$|^#\[cfg\(test\)\]"),
    (&[Rust], Table, r"^#\[(case|test_case|values)\b"),
    (&[Rust], Incidental, r"^(pub )?use\b|^extern crate|^(dbg|eprintln)!|^Ok\(\(\)\)$|^#!\[(allow|warn|deny)"),
    (&[Rust], Skip, r"^(#\[.*\])*#\[(ignore\]|cfg\((any\(\)|false|FALSE|never)\)\])|^#!\[cfg\((any\(\)|false)\)\]"),
    (&[Rust], SkipIf, r#"^#\[(ignore=|cfg_attr\(.*\bignore|path=)|^#!?\[cfg\(([^t]|t[^e]|te[^s]|tes[^t]|test[^)])"#),
    (&[Rust], ExpectError, r"^(#\[.*\])*#\[should_panic"),
    (&[Rust], Exit, r"\bexit\(0\)"),
    (&[Rust], Redefine, r"^macro_rules!(assert|assert_eq|assert_ne|panic)\{|\bas assert(_eq|_ne)?\b"),

    (&[Go], Test, r"^func( |\([^)]*\))(Test|Fuzz|Example)([^a-zM]|M[^a]|Ma[^i]|Mai[^n]|Main\w)|^(t\.Run|[FPX]?It)\("),
    (&[Go], Suite, r"^[FPX]?(Describe|Context)\(|=Describe\("),
    (&[Go], Function, r"^func[ (].*\w\("),
    (&[Go], Guard, r"^go func\("),
    (&[Go], Assertion, r"\b(t|b|tb|f)\.(Error|Fatal|Fail)\w*\(|^(require|assert|is|qt|s|suite)\.[A-Z]|^if\b|^panic\(|^//Output:"),
    (&[Go], Registration, r"\bm\.Run\(\)|suite\.Run\(|RunSpecs\("),
    (&[Go], Incidental, r#"^(import|package|type|defer)\b|^(\w+|\.)?""$|^\w+\.(Logf?|Helper|Parallel|Cleanup)\(|^var [\w ,.*\[\]]+$|^\w+[ *\[\]]+[\w.]+$|^//(go:|\+)build"#),
    (&[Go], Skip, r"\.(Skip|Skipf|SkipNow)\(|^([PX](It|Describe|Context)|Skip)\(|^//(go:|\+)build (ignore|never|false)$"),
    (&[Go], SkipIf, r"^//(go:|\+)build|\bskip:true"),
    (&[Go], Focus, r"^F(It|Describe|Context|Entry)\("),
    (&[Go], ExpectError, r"\brecover\(\)"),
    (&[Go], Leave, r"\bGoexit\(|^goto "),
    (&[Go], Exit, r"\b(os|syscall)\.Exit\(0\)"),
    (&[Go], Hook, r"^flag\.Set\(|^t=(&|new\()testing\.T"),

    (JVM, Test, r#"^(it|test|should)\(""\)\{|^""\{$|^public void test\w*\(\)"#),
    (JVM, TestMark, r"^@(\w+\.)*(Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate|Property)\b"),
    (JVM, Attribute, r"^(@[\w.]+(\(.*\))? ?)+$"),
    (JVM, Suite, r#"^(@\w+ )*((public|final|internal|open|inner) )*class (\w+(Tests?|IT|Spec)|Test\w+)\b|^(describe|context)\(""\)\{"#),
    (JVM, Function, r#"\bfun[ "<]|^[@\w<>\[\],.? ]+[ >\]]\w+\(.*\)(throws [\w,.]+)?\{$"#),
    (JVM, Guard, r"^(new Thread|thread|runCatching|assertThrows|assertFails|shouldThrow|assumingThat)"),
    (JVM, Assertion, r"\bshould[A-Z]\w*|\.andExpect\w*\(|^assert\w*\{|^throw\b|^@Test\(expected"),
    (JVM, Registration, r"^@(Nested|RunWith|Suite\w*|Select\w+)\b|extends TestCase"),
    (JVM, Table, r"^@\w*(Source|Parameters)\b"),
    (JVM, Incidental, r"^(import|package)\b|^(private|protected) [^=(]*$"),
    (JVM, Mock, r"\b(mockStatic|mockkObject|mockkStatic|spy)\("),
    (JVM, Skip, r"@(\w+\.)*(Disabled|Ignore)\b|\benabled=false|assumeTrue\(false|assumeFalse\(true|\babort\(|new (Skip|TestAborted|AssumptionViolated)Exception|^x(it|test|describe|context|should)\("),
    (JVM, SkipIf, r"@(\w+\.)*((Disabled|Enabled)(If|On|For|In)\w*|Tag|Category)\b|\bassume[A-Z]\w*\("),
    (JVM, ExpectError, r"@Test\(.*expected|@(RetryingTest|ExpectedToFail)"),
    (JVM, Exit, r"(System\.exit|\.halt|exitProcess)\(0\)"),
    (JVM, Hook, r"(implements|:).*\b(TestExecutionExceptionHandler|ExecutionCondition|InvocationInterceptor|PostDiscoveryFilter|IAnnotationTransformer)\b"),
    (JVM, Hook, r"(@interface|annotation class) (Parameterized)?Test\b"),
    (JVM, Redefine, r"\b(void|fun) assert(Equals|True|False|That|Null|NotNull|Throws)\(|\b(class|object) Assert(ions)?\{"),

    (&[Ruby], Test, r#"^([xf]?(it|specify|example|scenario)|test)(""|\{| do)|^def test_"#),
    (&[Ruby], Suite, r"^(RSpec\.)?[xf]?(describe|context|feature)\b|^class .*<.*(Test|Spec)"),
    (&[Ruby], Function, r"^def |^(before|after|around|setup|teardown|let|subject)\b.*do(\|\w+\|)?$"),
    (&[Ruby], Guard, r"^(assert_raises?|suppress)\b|^expect do"),
    (&[Ruby], Assertion, r"(^|[^\w.])(expect|is_expected|assert\w*|refute\w*|flunk|should)\b|\.(should|must_\w+|wont_\w+|to|not_to)\b|^raise\b"),
    (&[Ruby], Registration, r"^(it_behaves_like|include_examples)\b"),
    (&[Ruby], Incidental, r#"^(require|require_relative|include|puts|pp?|sleep|module|private)\b"#),
    (&[Ruby], Mock, r"^allow(_any_instance_of)?\b|\.stubs?\b"),
    (&[Ruby], Skip, r#"^(RSpec\.)?x(it|specify|example|scenario|describe|context|feature)\b|(^|\{)(skip|omit)(""|\}|$)|,(:skip\b|skip:|if:false|unless:true)|^__END__|^(undef|undef_method|remove_method)\b"#),
    (&[Ruby], SkipIf, r"^(skip|omit)\w*\b.*\b(if|unless)\b|^(it|describe|context)\b.*,(if:|unless:|:(slow|manual|broken|wip)|(slow|manual|broken|wip):)|^private$|^end (if|unless)\b"),
    (&[Ruby], Focus, r"^(RSpec\.)?f(it|specify|example|describe|context)\b|,(:focus\b|focus:true)|^focus\b"),
    (&[Ruby], ExpectFailure, r#"(^|\{)pending(""|\}|$| )|,(:pending\b|pending:)"#),
    (&[Ruby], Leave, r"^next\b"),
    (&[Ruby], Exit, r"(^|\{|Kernel\.)exit!? ?(0|true)?\}?$"),
    (&[Ruby], Hook, r"\.(filter_run(_excluding|_including)?\b|(exclude_)?pattern=|dry_run=|(failure|error)_exit_code=)|\.metadata\[:skip\]=|^(module|class) (Minitest|RSpec)\b"),
    (&[Ruby], Redefine, r"^(def |define_method:)(assert|assert_equal|refute|expect|eq|flunk)\b|Matchers\.define:(eq|be|eql)\b"),

    (&[CSharp], TestMark, r"^\[(.*[,\[.])?(Fact|Theory|Test|TestCase|TestCaseSource|TestMethod|DataTestMethod|SkippableFact)[\](,]"),
    (&[CSharp], Attribute, r"^\[.*\]$"),
    (&[CSharp], Suite, r"^(\[.*\])?public (sealed |partial )?class \w*(Tests?|Specs?|Facts|Should)\b"),
    (&[CSharp], Function, r"^(\[.*\])?[\w<>\[\],.? ]+[ >\]]\w+\(.*\)(\{$|=>)"),
    (&[CSharp], Guard, r"Assert\.(Throws|Catch)|Record\.Exception|^(_=)?Task\.Run\("),
    (&[CSharp], Assertion, r"\w*Assert\.\w|\.Should\w*[(<]|^throw\b"),
    (&[CSharp], Registration, r"^\[(TestClass|TestFixture)\b"),
    (&[CSharp], Table, r"^\[(InlineData|TestCase|DataRow|MemberData|ClassData|TestCaseSource|Values)\b"),
    (&[CSharp], Incidental, r"^(global )?using (static )?[\w.=]+$|^namespace |^Console\.|\.WriteLine\(|^#(region|endregion|pragma|nullable|endif)|^(private|protected) [^=(]*$"),
    (&[CSharp], Skip, r"^\[.*\b(Skip=|Ignore=|Explicit=true)|^\[(.*[,\[:.])?(Ignore|Explicit)[\](,]|Assert\.(Ignore|Inconclusive|Skip)\(|new SkipException"),
    (&[CSharp], SkipIf, r"^(Skip\.If|Assume\.That|Assert\.Skip(When|Unless))|^\[(Trait|Category|TestCategory|Platform|Conditional)\("),
    (&[CSharp], ExpectError, r"^\[(ExpectedException|Retry)\b"),
    (&[CSharp], Leave, r"^Assert\.Pass\("),
    (&[CSharp], Exit, r"Environment\.Exit\(0\)"),
    (&[CSharp], Hook, r"\bclass (Fact|Theory|Test|TestMethod)Attribute\b|^using (Fact|Theory|Test|TestMethod)(Attribute)?="),
    (&[CSharp], Redefine, r"\bclass Assert\{|^using Assert="),

    (&[C], Test, r"^(TEST(_[FP]|_CASE\w*)?|TYPED_TEST|SCENARIO|SECTION|SUBCASE|BOOST_\w+_TEST_CASE|START_TEST|Test)\(|^(static )?(void|int|bool) (test\w*|main)\(.*\{$"),
    (&[C], Function, r"^[\w:<>,*& ]+[ *&>]\w+\(.*\)(const|override)?\{$"),
    (&[C], Assertion, r"^(REQUIRE|CHECK|FAIL|ADD_FAILURE|TEST_(ASSERT|FAIL|CHECK)|BOOST_(CHECK|REQUIRE|TEST)|CU_ASSERT|ck_assert|cr_(assert|expect)|mu_|static_assert|abort)\w*\(|^[A-Z_]{4,}\(.*\)$|^(if|return)\b|^exit\(|^\w*fail\w*(\+\+|\+?=[^0])"),
    (&[C], Registration, r"^(RUN_TEST|run_test|mu_run_test|tcase_add_test|cmocka_unit_test|INSTANTIATE_\w+)\(|^test_\w+\(.*\)$|RUN_ALL_TESTS|UNITY_END"),
    (&[C], Incidental, r"^#(include|pragma|endif)|^(using|namespace)\b|^(std::)?(cout|cerr|puts|fprintf|free)\b|^return 0$"),
    (&[C], Skip, r#"\bDISABLED_\w|^(GTEST_SKIP|SKIP|TEST_IGNORE\w*|skip|cr_skip\w*)\(|doctest::skip\(|::disabled\(|\.disabled=true|^#if (0|false)$"#),
    (&[C], ExpectFailure, r"doctest::(may_fail|should_fail|expected_failures)|expected_failures\("),
    (&[C], Leave, r"^(TEST_PASS\w*\(|goto )"),
    (&[C], Exit, r"\b(_?exit|_Exit|quick_exit)\((0|EXIT_SUCCESS)\)"),
    (&[C], Hook, r"GTEST_FLAG(_SET)?\(filter|FLAGS_gtest_filter"),
    (&[C], Redefine, r"^#(define NDEBUG|undef (assert|ASSERT|EXPECT|REQUIRE|CHECK|TEST)|define (assert|(EXPECT|ASSERT)_\w+|REQUIRE|CHECK)\([^)]*\)(\(*void\)0\)?|do\{\}while\(0\))?$)"),

    (&[Shell], Test, r"^@test |^(function )?test\w* ?\(\)|^It "),
    (&[Shell], Function, r"^(function [\w-]+|[\w-]+ ?\(\))"),
    (&[Shell], Assertion, r"^(if |! )*(\[|test |diff |cmp |grep |assert|refute|check|expect|fail|The |exit [^0]|return [^0]|set -\w*e|set -o (pipefail|errexit))|\|\| |\| (grep|diff|cmp)\b"),
    (&[Shell], Registration, r"^test_\w+$|shunit2"),
    (&[Shell], Incidental, r"^(echo|printf)\b[^|>&;]*$|^(sleep|mkdir|load|local \w+$|set [+-]x$|rm -r?f)"),
    (&[Shell], Skip, r"^(skip|Skip|startSkipping|xIt)\b"),
    (&[Shell], SkipIf, r"(\|\||&&) skip\b"),
    (&[Shell], Focus, r"^f(It|Describe) "),
    (&[Shell], Leave, r#"(^|&& |\|\| |; |then )exit( 0)?( ?;|$)|^set \+(\w*e|o (errexit|pipefail))|^: ?<<|^trap .* (EXIT|ERR|0)$|^exec true"#),
    (&[Shell], ExpectError, r"^(export )?(PYTEST_ADDOPTS|GOFLAGS|GTEST_FILTER|PYTHONOPTIMIZE|NODE_OPTIONS|SKIP\w*|PATH|\w*(?i:fail|status|error|rc)\w*)=|^(sed -i|rm |mv |git (checkout|stash|restore)).*(test|spec|expected)"),
    (&[Shell], Redefine, r"^(alias |function )?(pytest|python3?|npm|cargo|go|make|diff|cmp|grep|test|exit)( ?\(\)|=)"),
];

const SIGNS: usize = Alarm as usize + 1;

/// Whether the code of a statement shows the sign.
pub fn shows(language: Language, sign: Sign, code: &str) -> bool {
    static COMPILED: [[OnceLock<Option<Regex>>; SIGNS]; Language::COUNT] =
        [const { [const { OnceLock::new() }; SIGNS] }; Language::COUNT];
    let regex = COMPILED[language as usize][sign as usize].get_or_init(|| {
        let is_meant = |row: Sign| row == sign || sign == Alarm && row as usize >= Skip as usize;
        let rows = TABLE.iter().filter(|(languages, row, _)| languages.contains(&language) && is_meant(*row));
        let patterns: Vec<String> = rows.map(|(_, _, pattern)| format!("(?:{pattern})")).collect();
        (!patterns.is_empty()).then(|| compile(&patterns.join("|")))
    });
    regex.as_ref().is_some_and(|regex| regex.is_match(code))
}
