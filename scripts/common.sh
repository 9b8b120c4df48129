# shellcheck shell=bash
# What every task shares. `x` sets $root before it reads this file.

tools=${root:?}/.tools
export PATH=$tools/bin:$PATH

# An installed goalpost looks for servers here too. Root's is outside its home, which Postgres's user cannot enter.
# shellcheck disable=SC2034 # for the other scripts
if [[ $EUID == 0 ]]; then
    cache=/var/cache/goalpost
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/goalpost
fi

say() { printf '%s\n' "$*" >&2; }
step() { say "==> $*"; }
die() {
    say "x: $*"
    exit 1
}
have() { command -v "$1" >/dev/null; }
random_hex() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
# For servers that a script started, whose tokens must not pass through a proxy.
local_curl() { curl --silent --show-error --fail --noproxy '*' "$@"; }

# Makes $scratch, which goes when the script ends, as does every process that `background` started.
make_scratch() {
    scratch=$(mktemp -d "${TMPDIR:-/tmp}/goalpost-x.XXXXXX")
    started=()
    trap clean_up EXIT
    trap 'exit 130' INT TERM
}

# Runs a command until the script ends, with its output in $scratch/NAME.log.
background() {
    local name=$1
    shift
    "$@" >"$scratch/$name.log" 2>&1 </dev/null &
    started=("$!" ${started[@]+"${started[@]}"})
}

clean_up() {
    local pid
    for pid in ${started[@]+"${started[@]}"}; do
        if kill "$pid" 2>/dev/null; then wait "$pid" || true; fi
    done
    rm -rf "$scratch"
}

# Repeats a command until it succeeds, for up to three minutes.
wait_for() {
    local what=$1 deadline=$((SECONDS + 180))
    shift
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 20 "$scratch"/*.log >&2
            die "gave up waiting for $what"
        fi
        sleep 0.3
    done
}

free_port() {
    node -e 'const s = require("net").createServer().listen(0, "127.0.0.1", () => { console.log(String(s.address().port)); s.close(); })'
}

# Each starts with a letter, since NATS would read a leading digit as the start of a number.
write_compose_secrets() (
    umask 077
    for name in POSTGRES_PASSWORD NATS_PASSWORD GOALPOST_ADMIN_TOKEN GRAFANA_PASSWORD; do
        echo "$name=s$(random_hex)"
    done >"$1"
)
