#!/usr/bin/env bash
# Installs the last commit as a wheel and from its git URL, and uses each outside the checkout.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$root" clone
"${PYTHON:-python3}" -m venv venv
PATH="$work/venv/bin:$PATH"
pip install --quiet build mypy
python -m build --outdir dist clone >/dev/null
cp -r clone/examples clone/tests/release/without_extras.py .
rm -rf clone

use() {
  collators check examples/clips --model facebook/wav2vec2-base-960h
  printf 'from collators import pad\nfrom collators.audio import duration\nreveal_type(pad([[1]]))\nreveal_type(duration("a"))\n' >typed.py
  mypy --strict typed.py | tee mypy.out
  grep -q Padded mypy.out && grep -q float mypy.out
}

pip install --quiet dist/*.whl
python without_extras.py
pip install --quiet accelerate jiwer
use
python examples/finetune_ctc.py --steps 1

pip uninstall --quiet --yes collators
pip install --quiet "git+file://$root"
use
python examples/finetune_ctc.py --steps 1
