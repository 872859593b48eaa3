"""Run a PyTorch program on the fastcls kernels, with no change to its code.

usage: python -m fastcls.interop.torch [--report] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]

Everything after --report is passed to Python as it is.

  --report  at exit, print which operations took the time and which ran on the kernels
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from fastcls.extras import needs_extra


def _python_options(arguments: list[str]) -> list[str]:
    """Return the options that precede the program in Python's `arguments`, with "-uO" as two."""
    options: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            break
        if word.startswith("--"):  # the only such option that runs a program takes a value
            options += [word, next(words, "")]
            continue
        for end, letter in enumerate(word[1:], start=2):
            if letter in "cm":
                return options
            if letter in "WX":
                options.append(f"-{letter}{word[end:] or next(words, '')}")
                break
            options.append(f"-{letter}")
    return options


def main(arguments: list[str]) -> None:
    """Become a new interpreter for the program, which enables the routes when it imports torch.

    So arguments, `__main__`, exit status and tracebacks are Python's own. The Python processes that
    the program starts are routed too, if they belong to the same installation.
    """
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    environment = dict(os.environ)
    if arguments[:1] == ["--report"]:
        environment["FASTCLS_TORCH_REPORT"], arguments = str(os.getpid()), arguments[1:]
    if not arguments:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    arguments = _python_options(sys.orig_argv[1:]) + arguments
    if {"-E", "-I", "-S"} & {*_python_options(arguments)}:
        sys.exit("fastcls.interop.torch: -E, -I and -S keep Python from loading the routes")
    try:
        with needs_extra("torch"):
            if find_spec("torch") is None:
                raise ModuleNotFoundError(name="torch")
    except ModuleNotFoundError as error:
        sys.exit(str(error))
    paths = [str(Path(__file__).with_name("startup")), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    environment["FASTCLS_TORCH_PREFIX"] = sys.prefix
    os.execve(sys.executable, [sys.executable, *arguments], environment)


if __name__ == "__main__":
    main(sys.argv[1:])
