#!/usr/bin/env bash
# The project's tasks. Each fetches what it needs, and leaves no process behind.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"
# shellcheck source=scripts/tools.sh
. "$root/scripts/tools.sh"
# shellcheck source=scripts/build.sh
. "$root/scripts/build.sh"

usage() {
    cat <<TEXT
Usage: ./x TASK [ARGUMENT]...

  demo               watch a real agent fix a small broken repository
  run OBJECTIVE ...  \`goalpost run\` in the current folder, which may be any repository
  goalpost ...       any other \`goalpost\` command; PROFILE=release builds an optimised binary for either
  test [FILTER]      the linters and every test, or only the tests whose name holds FILTER
  lint               the linters alone
  tools [NAME]...    fetch Postgres, NATS and opencode, or any of: $(tool_names)
  bench [ARGS]       run goalpost and tuned Restate in turn, and print the ratios
  idle               measure the start, the memory and the CPU of an idle local stack
  release [PROFILE]  build an archive of the binary, in target/dist
  image              build the container image with buildah, and run its binary
  compose [ARGS]     bring up deploy/compose.yaml, or pass ARGS to docker compose
  check NAME...      slower checks against real tools: $(check_names)

PROFILE is dev, release, or guided: a release build that is optimised by a trial run, and takes over twice as long.
\`release\` builds guided unless told otherwise. \`bench\` builds release, or what the variable PROFILE names.
TEXT
}

check_names() { (cd "$root/scripts/checks" && printf '%s\n' *.sh | sed 's/\.sh$//' | xargs); }

check() {
    local name
    (($#)) || die "name a check: $(check_names)"
    for name in "$@"; do
        [[ -f $root/scripts/checks/$name.sh ]] || die "no check is called $name; there are: $(check_names)"
        # shellcheck source=/dev/null
        (
            cd "$root"
            make_scratch
            . "scripts/checks/$name.sh"
        )
        step "$name: passed"
    done
}

# The binary replaces this script, so that it gets Ctrl-C and its exit status is ours.
goalpost() {
    local binary
    need postgres nats
    have opencode || need opencode
    binary=$(build "${PROFILE:-dev}")
    # Your own programs go before the fetched ones.
    PATH=${PATH#"$tools/bin:"}:$tools/bin exec "$binary" "$@"
}

task=${1:-help}
shift || true
case $task in
run) goalpost run "$@" ;;
goalpost) goalpost "$@" ;;
tools) if (($#)); then need "$@"; else need postgres nats opencode; fi ;;
check) check "$@" ;;
bench | demo | test | lint | release | idle | image | compose)
    cd "$root"
    # shellcheck source=/dev/null
    . "scripts/$task.sh"
    ;;
help | -h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
