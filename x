#!/usr/bin/env bash
# The project's tasks. Run it with no arguments for the list.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"
# shellcheck source=scripts/tools.sh
. "$root/scripts/tools.sh"

task=${1:-help}
shift || true
case $task in
tools) if (($#)); then need "$@"; else need postgres nats opencode; fi ;;
esac
