"""The Python Agent SDK starts its bundled CLI whatever PATH says. This sends it to the stand-in."""

import importlib.machinery
import importlib.util
import os
import subprocess
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_start = subprocess.Popen.__init__


def _redirect(self: Any, args: Any, *rest: Any, **options: Any) -> None:
    is_list = isinstance(args, (list, tuple)) and len(args) > 0
    if is_list and os.path.basename(os.fsdecode(args[0])) == "claude":
        args = [os.path.join(os.path.dirname(_HERE), "claude"), *args[1:]]
    _start(self, args, *rest, **options)


def _run_shadowed_module() -> None:
    elsewhere = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


subprocess.Popen.__init__ = _redirect  # type: ignore[method-assign]
_run_shadowed_module()
