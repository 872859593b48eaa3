#!/usr/bin/env bash
# Install fastcls into new virtual environments, alone and with each extra, and use it in each.
#   check_install.sh PYTHON SOURCE [EXTRA...]
# SOURCE is a wheel, an sdist or a git URL. pip builds it once; uv, which is quicker, installs it.
# The job of the extra "pretrained" downloads all-MiniLM-L6-v2, unless it is in the cache.
# With OLDEST=1 the dependencies are the oldest that pyproject.toml allows.
set -euo pipefail
python=$1 source=$2
shift 2
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export VIRTUAL_ENV=$work/venv

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$work" "$source"
wheel=$(echo "$work"/*.whl)

for job in base "$@"; do
  uv venv --quiet --clear --python "$python" "$VIRTUAL_ENV"
  extras=$job
  case $job in
    base) extras= ;;
    formats) extras=cli,formats ;;
    mpi) uv pip install --quiet mpich ;;
    # With pip, whose settings may name an index of CPU builds.
    torch) "$python" -m pip --python "$VIRTUAL_ENV" install --quiet --no-compile \
      "$(grep ^torch== "$root/requirements-dev.txt")" ;;
  esac
  if [ -n "${OLDEST:-}" ]; then
    uv pip install --quiet --resolution lowest-direct --only-binary :all: \
      --requirements "$root/pyproject.toml" ${extras:+--extra "$extras"}
  fi
  uv pip install --quiet "${wheel}[$extras]"
  # The extra only writes the file, and the job also runs it.
  if [ "$job" = onnx ]; then uv pip install --quiet onnxruntime; fi
  "$VIRTUAL_ENV/bin/python" "$root/tools/smoke.py" "$job" > "$work/log" 2>&1 || {
    cat "$work/log"
    exit 1
  }
  echo "ok: $python, $source, $job"
done
