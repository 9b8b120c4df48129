# shellcheck shell=bash
# The compose file is valid, refuses to run without secrets, and its NATS settings work. No engine is needed.

need compose nats
compose() { docker-compose --file deploy/compose.yaml --env-file "$1" config --quiet; }

write_compose_secrets "${scratch:?}/env"
compose "$scratch/env"
if compose /dev/null 2>/dev/null; then die "compose has a default password"; fi
PASSWORD=$(sed -n 's/^NATS_PASSWORD=//p' "$scratch/env") nats-server --config deploy/nats.conf -t
