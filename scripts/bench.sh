# shellcheck shell=bash
# ./x bench [ARGUMENT]...: goalpost and tuned Restate in turn. The arguments are those of `goalpost loadtest peer`.

RESTATE_VERSION=1.8.1

need postgres nats
from_npm restate-server @restatedev/restate-server "$RESTATE_VERSION" '*/restate-server-*-*/bin/restate-server'
step "building Restate's worker"
cargo build --release --locked --manifest-path loadtest/peer/Cargo.toml --target-dir target/peer
step "building goalpost"
binary=$(build "${PROFILE:-release}")
exec "$binary" loadtest peer --restate-server "${tools:?}/bin/restate-server" \
    --restate-worker "${root:?}/target/peer/release/restate-worker" "$@"
