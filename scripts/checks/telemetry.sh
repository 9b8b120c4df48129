# shellcheck shell=bash
# Runs the scripted demo under observation. A real OTLP receiver must hold one connected trace for its last round, and
# promtool must accept its metrics, the alerts and the dashboard's queries.

need mlflow promtool jq
receiver=http://127.0.0.1:$(free_port) operations=127.0.0.1:$(free_port)

MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false background mlflow mlflow server --workers 1 \
    --host 127.0.0.1 --port "${receiver##*:}" --backend-store-uri "sqlite:///${scratch:?}/mlflow.db" \
    --artifacts-destination "$scratch/artifacts"
wait_for "the OTLP receiver" local_curl "$receiver/health"

scrape() {
    while sleep 0.1; do
        if local_curl "http://$operations/metrics" >"$scratch/scrape"; then mv "$scratch/scrape" "$scratch/metrics"; fi
    done
}
background scraper scrape
OTEL_EXPORTER_OTLP_ENDPOINT=$receiver OTEL_EXPORTER_OTLP_HEADERS=x-mlflow-experiment-id=0 \
    GOALPOST_OPERATIONS_LISTEN=$operations ./x demo --scripted

step "the trace of the round that was verified"
find_round() {
    local_curl "$receiver/api/3.0/mlflow/traces/search" --json '{"locations": [{"type": "MLFLOW_EXPERIMENT",
        "mlflow_experiment": {"experiment_id": "0"}}], "max_results": 500}' | jq -r '.traces[].trace_id' |
        while read -r id; do local_curl "$receiver/api/3.0/mlflow/traces/get?trace_id=$id&allow_partial=true"; done >"$scratch/all"
    # The agent reads the same variables, and sends traces of its own.
    jq -c 'select(any(.trace.spans[].name; test("^send events$| /v1/|goalpost")))' "$scratch/all" >"$scratch/traces"
    jq --slurp '[.[].trace.spans | select(any(.name == "chat scripted"))][0]' "$scratch/traces" >"$scratch/round"
    grep -q "send goalpost.v1.commands" "$scratch/round"
}
# The stack sends its last spans as it stops, and the receiver takes a while to store them.
wait_for "the round's trace" find_round
jq -r 'def below($parent; $indent): . as $all | sort_by(.start_time_unix_nano)[] | select(.parent_span_id == $parent)
    | $indent + .name, (.span_id as $id | $all | below($id; $indent + "  ")); below(null; "")' "$scratch/round" | tee "$scratch/tree"
[[ $(wc -l <"$scratch/tree") == "$(jq length "$scratch/round")" && $(grep -c '^[^ ]' "$scratch/tree") == 1 ]] ||
    die "the spans are not one tree"
for span in 'send events' 'POST /v1/sessions' 'process goalpost.v1.inputs' commit_batch verify 'send goalpost.v1.commands'; do
    grep -q "$span" "$scratch/tree" || die "the trace has no span \"$span\""
done
if grep -Eio '.{0,120}leap.{0,60}' "$scratch/traces" "$scratch/metrics"; then die "the goal's text or evidence leaked"; fi

step promtool
# promtool reads the older text format, in which a counter's family is named with its suffix.
awk 'NR == FNR { if ($2 == "TYPE" && $4 == "counter") counter[$3]; next } $1 == "#" && $3 in counter { $3 = $3 "_total" } 1' \
    "$scratch/metrics" "$scratch/metrics" | promtool check metrics
promtool check config deploy/prometheus/prometheus.yml
promtool test rules deploy/prometheus/alerts.test.yml
jq '{groups: [{name: "dashboard", rules: [.panels[].targets[]?.expr | sub("\\$__rate_interval"; "5m")]
    | to_entries | map({record: "query\(.key)", expr: .value})}]}' deploy/grafana/dashboard.json >"$scratch/queries.json"
promtool check rules "$scratch/queries.json"
grep -oh 'goalpost_[a-z_]*[a-z]\b' deploy/prometheus/alerts.yml deploy/grafana/dashboard.json | while read -r metric; do
    grep -Eq "^(# TYPE ${metric%_total} |${metric}[ {])" "$scratch/metrics" || die "no process publishes $metric"
done
