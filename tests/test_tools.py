"""The comparison that checks other builds agrees with this one, and notices a difference."""

import pickle
import subprocess
import sys
from pathlib import Path

import fastcls

SCRIPT = Path(__file__).parents[1] / "tools" / "compare_builds.py"


def compare(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_compare_builds(tmp_path):
    file, isa = tmp_path / "expected", fastcls.config()["isa"]
    recorded = compare("record", file)
    assert recorded.returncode == 0, recorded.stderr
    checked = compare("check", file, isa)
    assert checked.stdout.startswith("ok: "), checked.stderr

    expected = pickle.loads(file.read_bytes())
    name = next(iter(expected))
    expected[name][0] += 1
    file.write_bytes(pickle.dumps(expected))
    assert name in compare("check", file, isa).stderr
