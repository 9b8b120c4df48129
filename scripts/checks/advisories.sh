# shellcheck shell=bash
# No dependency has a RustSec advisory. A database that is out of reach fails the check: it is not a pass.

need deny
cargo deny fetch db || die "the advisory database is out of reach, so advisories were NOT checked"
cargo deny --locked check --disable-fetch advisories
