# shellcheck shell=bash
# ./x lint

need shellcheck python_linters

step rustfmt
cargo fmt --all --check
cargo fmt --manifest-path loadtest/peer/Cargo.toml --check
step shellcheck
shellcheck --external-sources x .ci/run deploy/rootfs.sh scripts/*.sh scripts/checks/*.sh
step "ruff and mypy"
ruff format --no-cache --line-length 100 --check examples
ruff check --no-cache --line-length 100 --select ANN,B,E,F,I,SIM,UP examples
mypy --strict --cache-dir /dev/null examples
step "the opencode plugin"
need plugin_linters
npm run --silent --prefix services/host lint
step "the page"
need page
npm run --silent --prefix services/gateway lint
step clippy
cargo clippy --locked --workspace --all-targets -- --deny warnings
