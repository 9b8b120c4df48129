# shellcheck shell=bash
# ./x demo [--scripted]

# Only whether the files are there is asked: a login is never read.
has_own_model() {
    local config=${XDG_CONFIG_HOME:-$HOME/.config}/opencode
    [[ -n ${OPENCODE_CONFIG:-}${OPENCODE_CONFIG_CONTENT:-} || -s ${XDG_DATA_HOME:-$HOME/.local/share}/opencode/auth.json ]] ||
        grep -qsE '"(model|provider)"' "$config"/opencode.json "$config"/opencode.jsonc
}

case ${1:-} in
--scripted) unset "${!GOALPOST_VERIFIER_@}" && scripted=true ;;
"") if has_own_model; then scripted=false; else scripted=true; fi ;;
*) die "demo takes only --scripted" ;;
esac

need postgres nats opencode
step "building goalpost"
built=$(build dev)
binary=${DEMO_BINARY:-$built}
make_scratch

# The results outlive the demo; the project and the stack's data do not.
results=${root:?}/target/demo
mkdir -p "$results"
chmod 711 "${scratch:?}"
cp -R demo/project "$scratch/leap-years"
git -C "$scratch/leap-years" init --quiet
git -C "$scratch/leap-years" config user.name "goalpost demo"
git -C "$scratch/leap-years" config user.email demo@example.invalid
git -C "$scratch/leap-years" add .
git -C "$scratch/leap-years" -c commit.gpgsign=false commit --quiet --no-verify --message "Add isLeapYear"

unset GOALPOST_URL GOALPOST_TOKEN GOALPOST_AGENT
export GOALPOST_DATA_DIR=$scratch/data
run=("$binary" run "Make isLeapYear follow the Gregorian calendar" --check "node leap.test.mjs" --max-rounds 5
    --evidence-file "$results/report.md")

if $scripted; then
    cargo build --locked --quiet -p goalpost-testkit --example scripted_agent
    # The scripted agent gets a home of its own, where fetched servers would not be found.
    PATH=$PATH:${cache:?}/bin
    run=("$(dirname "$built")/examples/scripted_agent" "$root/demo/script.json" "$scratch/home" "${run[@]}")
    step "real opencode, Postgres and NATS, with a SCRIPTED model that plays back demo/script.json"
    say "    It claims success with no work, then deletes the failing test, and only then fixes the bug."
    [[ -n ${GOALPOST_VERIFIER_URL:-} ]] || say "    The verifier is scripted too. Give opencode a model, and the demo uses that."
else
    step "real opencode with your own model, which spends a few of your tokens (./x demo --scripted spends none)"
fi
say ""

cd "$scratch/leap-years" || exit
"${run[@]}"
cp "$scratch"/data/directories/*/results/*/changes.patch "$results/"
say ""
step "the demo's folders are removed; its report and patch stay in target/demo"
cat "$results/changes.patch"
