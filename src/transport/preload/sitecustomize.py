"""Python runs this at start-up, because its folder is on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

import turnspec_redirect


def _run_shadowed_module() -> None:
    elsewhere = [
        entry
        for entry in sys.path
        if not os.path.exists(os.path.join(entry, "turnspec_redirect.py"))
    ]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


turnspec_redirect.install()
_run_shadowed_module()
