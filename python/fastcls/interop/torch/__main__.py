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


def main(arguments: list[str]) -> None:
    """Become a new interpreter for the program, which enables the routes when it imports torch.

    So arguments, `__main__`, exit status and tracebacks are Python's own. The Python processes that
    the program starts inherit the environment, and are routed too.
    """
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    own_flags = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments) - 2]  # those before -m
    environment = dict(os.environ)
    if arguments[:1] == ["--report"]:
        environment["FASTCLS_TORCH_REPORT"], arguments = str(os.getpid()), arguments[1:]
    if not arguments:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment or arguments[0] in ("-E", "-I", "-S"):
        sys.exit("fastcls.interop.torch: -E, -I and -S keep Python from loading the routes")
    try:
        with needs_extra("torch"):
            if find_spec("torch") is None:
                raise ModuleNotFoundError(name="torch")
    except ModuleNotFoundError as error:
        sys.exit(str(error))
    paths = [str(Path(__file__).with_name("startup")), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.execve(sys.executable, [sys.executable, *own_flags, *arguments], environment)


if __name__ == "__main__":
    main(sys.argv[1:])
