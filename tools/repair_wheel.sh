#!/usr/bin/env bash
# Make a Linux wheel a manylinux one: repair_wheel.sh WHEEL FOLDER
#
# auditwheel would bundle libgomp under a name of its own. Beside PyTorch's that makes two pools of
# threads, each spinning on the cores that the other needs. So it is bundled here under its usual
# name, and whichever copy is loaded first serves both. Its licence, LICENSE.libgomp, is in every
# wheel already.
set -euo pipefail
wheel=$1 folder=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m wheel unpack --dest "$work" "$wheel"
core=$(echo "$work"/*/fastcls/_core.*.so)
cp "$(ldd "$core" | awk '$1 == "libgomp.so.1" { print $3 }')" "$(dirname "$core")"
patchelf --set-rpath "\$ORIGIN" "$core"
python -m wheel pack --dest-dir "$work" "$work"/*/
auditwheel repair --wheel-dir "$folder" "$work"/*.whl

if find "$folder" -name '*.whl' -size +5000000c | grep .; then
  echo "That wheel is over 5 MB." >&2
  exit 1
fi
