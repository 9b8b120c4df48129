# shellcheck shell=bash
# Builds of the binary.

# Builds in a cargo profile (dev unless given) or as `guided`, and prints the binary's path.
build() {
    have cargo || die "cargo is missing; install Rust first"
    if [[ ${1:-} == guided ]]; then build_guided; else compile --profile "${1:-dev}"; fi
}

compile() {
    (cd "${root:?}" && cargo build --locked -p goalpost --message-format json-render-diagnostics "$@") |
        sed -n 's/.*"executable":"\([^"]*goalpost\)".*/\1/p' | grep .
}

# A release build that is optimised for what a first, instrumented one was seen to do. The counts are kept until the
# source changes.
build_guided() (
    set -e
    cd "$root"
    host=$(rustc --print host-tuple)
    source_hash=$({ rustc -V; find Cargo.* schemas services loadtest -name '*.rs' -o -name 'Cargo.*' | sort | xargs cat; } |
        shasum | cut -c 1-16)
    counts=$root/target/guided/$source_hash.profdata
    # A counter on a select can add up bytes that were never set, which spoils all the counts.
    flags="${RUSTFLAGS:-} -Cllvm-args=-pgo-instr-select=false"
    # With a target named, build scripts and macros are built without these flags.
    release() { RUSTFLAGS="$flags $1" compile --release --target "$host" --target-dir "target/guided/$2"; }

    if [[ ! -f $counts ]]; then
        profdata=$(rustc --print sysroot)/lib/rustlib/$host/bin/llvm-profdata
        [[ -x $profdata ]] || rustup component add llvm-tools >&2 || die "a guided build needs rustup's llvm-tools"
        need postgres nats >&2
        step "building with counters"
        binary=$(release -Cprofile-generate counting)
        step "running it under load"
        make_scratch
        LLVM_PROFILE_FILE=${scratch:?}/%m.profraw exercise "$binary" >/dev/null
        "$profdata" merge --output "$counts" "$scratch"/*.profraw
    fi
    step "building with the counts"
    release "-Cprofile-use=$counts" final
)

# Small and large turns through both transports, reads, and the tamper rules. What never runs here is built for size.
exercise() {
    local load=("$1" loadtest) mixed=(--set seed=7 --set turn.diff_bytes=6000 --set turn.decided_by_code=0.1)
    "${load[@]}" --duration 8s "${mixed[@]}"
    "${load[@]}" --duration 8s "${mixed[@]}" --nats
    "${load[@]}" --duration 4s "${mixed[@]}" --set turn.tool_calls=3
    "${load[@]}" realistic --duration 4s
    "${load[@]}" reads --set stored_sessions=2000
    for _ in {1..20}; do "$1" eval --blind 2>/dev/null; done
}
