# shellcheck shell=bash
# ./x lint

need shellcheck

step rustfmt
cargo fmt --all --check
step shellcheck
shellcheck --external-sources x .ci/run scripts/*.sh scripts/checks/*.sh
step clippy
cargo clippy --locked --workspace --all-targets -- --deny warnings
