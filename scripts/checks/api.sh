# shellcheck shell=bash
# Schemathesis fuzzes every route of a scratch stack, and holds each answer against the OpenAPI file.

need postgres nats schemathesis
binary=$(build dev)
url=http://127.0.0.1:$(free_port)
admin=$(random_hex)
chmod 755 "${scratch:?}"
# With no other setting the stack has no verifier, so it calls nothing.
unset "${!GOALPOST_@}"
GOALPOST_ADMIN_TOKEN=$admin background up "$binary" up --data-dir "$scratch/data" --listen "${url#http://}"
wait_for "the stack" local_curl "$url/readyz"

# call TOKEN METHOD PATH [BODY]. The token stays off the command line.
call() {
    local_curl --header @<(echo "Authorization: Bearer $1") --request "$2" --data "${4:-}" "$url$3"
}

schema=${root:?}/schemas/generated/openapi.json

# fuzz TOKEN PARAMETERS ARGUMENT...
fuzz() {
    local token=$1 parameters=$2
    shift 2
    cat >"$scratch/schemathesis.toml" <<TOML
headers = { Authorization = "Bearer \${TOKEN}" }
parameters = { wait = 0, $parameters }
# Many requests that fit the schema are rightly refused, such as an edit of a goal that does not exist.
checks.positive_data_acceptance.enabled = false
TOML
    (cd "$scratch" && TOKEN=$token schemathesis run "$schema" --url "$url" \
        --max-examples "${EXAMPLES:-25}" --exclude-operation-id follow_commands "$@")
}

call "$admin" POST /v1/tenants '{"id": "fuzzed"}' >/dev/null
owner=$(call "$admin" POST /v1/tenants/fuzzed/tokens '{"role": "owner"}' | sed 's/.*"token":"\([^"]*\)".*/\1/')

step "as an owner, on any session"
fuzz "$owner" 'tenant = "fuzzed"' --exclude-path-regex '^/v1/(tenants|status)'
step "as an owner, on a session that has a goal"
call "$owner" POST /v1/sessions/s/goal '{"objective": "anything"}' >/dev/null
fuzz "$owner" 'tenant = "fuzzed", session = "s"' --include-path-regex '^/v1/sessions/' --exclude-method DELETE

# Without sessions, no URL that is made up for a tenant can ever be called.
call "$admin" DELETE /v1/tenants/fuzzed
# The fuzzer repeats its keys, and would take a deletion that is rightly not made twice for a fault.
node -p 'JSON.stringify(require(process.argv[1]), (key, value) =>
    key == "parameters" && Array.isArray(value) ? value.filter(({ name }) => name != "Idempotency-Key") : value)' \
    "$schema" >"$scratch/openapi.json"
schema=$scratch/openapi.json
step "as the admin"
fuzz "$admin" 'after = 0' --include-path-regex '^/v1/(tenants|status|usage|goals)' \
    --exclude-operation-id resume_goals
