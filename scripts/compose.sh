# shellcheck shell=bash
# ./x compose [ARGUMENT]...

have docker || die "docker is missing"
[[ -e deploy/.env ]] || write_compose_secrets deploy/.env
(($#)) || set -- up --detach
docker compose --file deploy/compose.yaml "$@"
[[ $1 != up ]] || say "goalpost: http://127.0.0.1:7420, Grafana: http://127.0.0.1:3000. Their secrets are in deploy/.env."
