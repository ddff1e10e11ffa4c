#!/usr/bin/env bash
# Install pathrec outside the checkout, from a `wheel` or by its `git` URL, and run the demo there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv="$root/.venv/bin/uv"
folder=$(mktemp -d)
cd "$folder"
unset "${!NEO4J_@}"
export PATHREC_HOME="$folder/home"
trap 'venv/bin/pathrec db stop >/dev/null 2>&1 || true; rm -rf "$folder"' EXIT

if [ "$1" = wheel ]; then
  "$uv" build --quiet --out-dir dist "$root"
  source=$(echo dist/*.whl)
else
  source="git+file://$root"
fi
"$uv" venv --quiet --python "$root/.venv/bin/python" venv
"$uv" pip install --quiet --python venv "$source"
venv/bin/pathrec demo

# The demo does not open every file, such as those of the web page.
installed=$(venv/bin/python -c 'import pathrec; print(pathrec.__path__[0])')
diff -r -x __pycache__ "$root/pathrec" "$installed"
