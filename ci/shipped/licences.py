"""Checks that each dependency's licence allows ours, and prints the notices that a binary must carry."""

import json
import re
import subprocess
import sys
from pathlib import Path

# None of these asks for more than its notice.
PERMISSIVE = {
    "0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "CDLA-Permissive-2.0",
    "ISC", "MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib",
}  # fmt: skip


def is_allowed(expression: str) -> bool:
    """Evaluates an SPDX expression, innermost brackets first."""
    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], "MIT" if is_allowed(inner[1]) else "other")
    choices = re.split(r" OR |/", expression)
    return any(
        all(part.strip() in PERMISSIVE for part in choice.split(" AND ")) for choice in choices
    )


def cargo(*words: str) -> str:
    return subprocess.check_output(["cargo", *words, "--locked"], text=True)


def main(target: str) -> None:
    tree = cargo("tree", "--edges=normal", "--prefix=none", f"--target={target}")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()[1:]}
    notices: dict[str, list[str]] = {}
    for crate in json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))[
        "packages"
    ]:
        name, licence = f"{crate['name']} v{crate['version']}", crate["license"] or "none"
        if name not in linked:
            continue
        if not is_allowed(licence):
            sys.exit(f"error: {name} has the licence {licence}")
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        named = [file for file in files if re.match("licen[cs]e|copying|notice", file.name.lower())]
        texts = [file.read_text(errors="replace") for file in named if file.is_file()]
        for text in texts or [f"Licensed under {licence}."]:
            notices.setdefault(text.strip(), []).append(name)
    if not notices:
        sys.exit("error: no dependency was found")
    for text, names in notices.items():
        print(f"==== {', '.join(names)}\n\n{text}\n")


main(sys.argv[1])
