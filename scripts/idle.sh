# shellcheck shell=bash
# shellcheck disable=SC2034 # `started` belongs to common.sh
# ./x idle [PROFILE]
# Measures `goalpost up` at rest, on Linux: five warm starts, and then its own process's memory and CPU for 30 seconds.

need postgres nats
binary=$(build "${1:-release}")
make_scratch
port=$(free_port)

is_ready() { local_curl "http://127.0.0.1:$port/readyz" >/dev/null 2>&1; }
milliseconds() { date +%s%3N; }
cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

stack=
for start in cold warm warm warm warm warm; do
    if [[ $start == warm ]]; then kill "$stack" && wait "$stack"; fi
    began=$(milliseconds) started=()
    background stack "$binary" up --data-dir "${scratch:?}/data" --listen "127.0.0.1:$port"
    stack=$!
    until is_ready; do
        kill -0 "$stack" || die "$(cat "$scratch/stack.log")"
        sleep 0.02
    done
    echo "$start start: $(($(milliseconds) - began)) ms"
done

sleep 5
ticks=$(cpu_ticks "$stack")
sleep 30
awk -v ticks="$(($(cpu_ticks "$stack") - ticks))" -v hertz="$(getconf CLK_TCK)" \
    '$1 == "VmRSS:" { printf "idle: %.1f MiB resident, %.2f%% of a core\n", $2 / 1024, ticks / hertz / 30 * 100 }' "/proc/$stack/status"
