# shellcheck shell=bash
# ./x test [FILTER]

need postgres nats opencode codex

if (($# == 0)); then
    # shellcheck source=scripts/lint.sh
    . scripts/lint.sh
fi

step tests
make_scratch
status=0
TMPDIR=${scratch:?} cargo test --locked --workspace --no-fail-fast -- "$@" 2>&1 | tee "$scratch/tests.log" || status=$?

if (($# == 0)); then
    step "the page, in Chromium"
    need chromium page
    PAGE_BINARY=$(realpath "${CARGO_TARGET_DIR:-target}/debug/goalpost") \
        npm test --silent --prefix services/gateway 2>&1 | tee -a "$scratch/tests.log" || status=$?
fi

# Servers that a test binary shares stop just after it, and only then does its folder go.
servers_have_stopped() { ! compgen -G "$scratch/goalpost-test.*"; }
wait_for "the tests' servers to stop" servers_have_stopped

awk -v status="$status" '/^test result:/ { passed += $4; failed += $6; ignored += $8 }
    /^# pass / { passed += $3 }
    /^# fail / { failed += $3 }
    END { printf "test result: %s. %d passed; %d failed; %d ignored\n", status ? "FAILED" : "ok", passed, failed, ignored }' \
    "$scratch/tests.log"
((status == 0))
