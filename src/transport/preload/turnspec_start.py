"""Runs a script, `-m MODULE` or `-c CODE` with the redirection, for a Python that ignores PYTHONPATH."""

import os
import runpy
import sys


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    # Unless it is isolated, Python has put this folder where the script's own belongs.
    looks_beside_script = sys.path[:1] == [here]
    sys.path[: int(looks_beside_script)] = [here]
    import turnspec_redirect

    del sys.path[0]
    turnspec_redirect.install()
    _, first, *rest = sys.argv
    if looks_beside_script:
        is_script = first not in ("-c", "-m")
        sys.path.insert(0, os.path.dirname(os.path.realpath(first)) if is_script else "")
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})  # noqa: S102 - it is the user's own `-c`
    else:
        sys.argv = [first, *rest]
        runpy.run_path(first, run_name="__main__")


main()
