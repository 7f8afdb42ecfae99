#!/usr/bin/env bash
# tfdoctor goes into an environment of its own, so the job's packages stay as they are.
set -euo pipefail -o noglob

home="$RUNNER_TEMP/tfdoctor"
programs="$home/bin"
if [ "$RUNNER_OS" = Windows ]; then programs="$home/Scripts"; fi
if [ ! -d "$home" ]; then
  for host in python python3 /usr/bin/python3 ""; do
    if "$host" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then break; fi
  done
  "${host:?tfdoctor needs Python 3.10 or newer on PATH, beside the one that it examines}" -m venv "$home"
  "$programs/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH/../../.."
fi

flags=(--format github "--python=$TARGET")
if [ "$QUICK" = true ]; then flags+=(--quick); fi
if [ "$REQUIRE_GPU" = true ]; then flags+=(--require-gpu); fi
if [ "$STRICT" = true ]; then flags+=(--strict); fi
if [ -n "$REQUIRE_MEMORY" ]; then flags+=("--require-memory=$REQUIRE_MEMORY"); fi
for rule in ${IGNORE//,/ }; do flags+=("--ignore=$rule"); done
exec "$programs/tfdoctor" check "${flags[@]}"
