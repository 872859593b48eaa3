"""The Python blocks of each page run, in order, as one program. So do a tutorial's commands."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def as_python(commands):
    lines = map(shlex.split, commands.replace("\\\n", " ").splitlines())
    calls = [f"subprocess.run({[sys.executable, '-m', *words]}, check=True)" for words in lines]
    return "\n".join(["import subprocess", *calls])


def program(page):
    languages = "python|sh" if page.name.startswith("tutorial") else "python"
    blocks = re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    return "\n".join(as_python(code) if language == "sh" else code for language, code in blocks)


PROGRAMS = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := program(page))
}
# No windows, and MPI on loopback.
ENVIRONMENT = {"MPLBACKEND": "agg", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}


@pytest.mark.parametrize("page", PROGRAMS)
def test_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(PROGRAMS[page], "utf-8")
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    if "the Hugging Face Hub cannot be reached" in result.stderr:
        pytest.skip("the page's model cannot be downloaded")
    assert result.returncode == 0, result.stderr
