# shellcheck shell=bash
# Every dependency has a permissive licence and comes from the registry.

need deny
cargo deny --locked check licenses bans sources
