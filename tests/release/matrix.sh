#!/usr/bin/env bash
# The tests on the oldest and the newest versions that we support.
set -euo pipefail
cd "$(dirname "$0")/../.."

run() {
  local venv=$1 python=$2
  shift 2
  "$python" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --editable ".[dev]" "$@"
  "$venv/bin/python" -m tests.checkpoints
  OMP_NUM_THREADS=1 "$venv/bin/python" -m pytest --numprocesses 2 --dist worksteal
}

# Each "name>=version" that the project asks for, as "name==version".
mapfile -t floors < <(
  sed -n '/^dependencies/,/^dev/p' pyproject.toml | grep -oE '[a-z0-9_-]+>=[0-9.]+' | sed 's/>=/==/'
)

run .venv-oldest "${OLDEST_PYTHON:-python3.10}" "${floors[@]}"
run .venv-newest "${NEWEST_PYTHON:-python3.13}" "transformers>=5"
