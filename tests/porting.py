"""Runs a script under PyTorch or fastcls, with only its imports changed."""

import re
import sys
from pathlib import Path
from unittest import mock

EXAMPLES = Path(__file__).parents[1] / "examples"


def with_imports_of(library, source):
    source = re.sub(r"(?m)^import (torch|fastcls as torch)$", f"import {library} as torch", source)
    return re.sub(r"(?m)^(import|from) (torch|fastcls)\b", rf"\1 {library}", source)


def run(path, *arguments, library="fastcls", name="__main__"):
    """Return the script's global names, once it has run."""
    names = {"__name__": name}
    with (
        mock.patch.object(sys, "argv", [str(path), *map(str, arguments)]),
        mock.patch.object(sys, "path", [str(path.parent), *sys.path]),
    ):
        exec(compile(with_imports_of(library, path.read_text("utf-8")), path, "exec"), names)
    return names
