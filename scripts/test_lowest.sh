#!/usr/bin/env bash
# Run the demo and the tests with every dependency at its lower bound: test_lowest.sh EXTRA,EXTRA [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
uv=.venv/bin/uv
folder=$(mktemp -d)
bin="$folder/venv/bin"
unset "${!NEO4J_@}"
export PATHREC_HOME="$folder/home"
trap '"$bin/pathrec" db stop >/dev/null 2>&1 || true; rm -rf "$folder"' EXIT

"$uv" venv --quiet --python .venv/bin/python "$folder/venv"
"$uv" pip install --quiet --python "$bin/python" --resolution lowest-direct --editable ".[$1]"
"$bin/pathrec" demo
"$bin/pathrec" db stop

# The test tools have no bounds, and must not move what is under test.
"$uv" pip freeze --quiet --python "$bin/python" --exclude-editable >"$folder/lowest.txt"
"$uv" pip install --quiet --python "$bin/python" --constraint "$folder/lowest.txt" --group dev
"$bin/pytest" "${@:2}"
