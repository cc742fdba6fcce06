#!/usr/bin/env bash
# The tests on the oldest and the newest versions that we support.
set -euo pipefail
cd "$(dirname "$0")/../.."

run() {
  local venv=$1 python=$2 transformers=$3
  "$python" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --editable ".[dev]" "$transformers"
  OMP_NUM_THREADS=1 "$venv/bin/python" -m pytest --numprocesses 2 --dist loadfile
}

run .venv-oldest "${OLDEST_PYTHON:-python3.10}" "transformers==4.57.*"
run .venv-newest "${NEWEST_PYTHON:-python3.13}" "transformers>=5"
