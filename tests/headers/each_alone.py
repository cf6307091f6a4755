"""Fails unless each header compiles with nothing included before it. Arguments: clang, then its flags.

To parse the same includes hundreds of times would take minutes. So some much-used headers are precompiled, and
each header starts from the largest of those that it includes itself.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
MUCH_USED = "core/text core/error core/shape io/file cpu/simd cpu/elementwise cuda/gpu cuda/launch tensor/tensor"
MUCH_USED += " tensor/autograd imaging/volume csv/table train/method train/fitted train/fit"


@cache
def reached_from(header: str) -> frozenset[str]:
    included = re.findall(r'^#include "(posta/.*?)"', (INCLUDE / header).read_text(), re.MULTILINE)
    return frozenset([header]).union(*map(reached_from, included))


def main(command: list[str], folder: Path) -> None:
    def compile_alone(header: str, *flags: str) -> None:
        source = folder / header.replace("/", "_")
        source.write_text(f'#include "{header}"\n')
        if subprocess.run([*command, "-x", "c++-header", str(source), *flags]).returncode != 0:
            sys.exit(f"{header} does not compile alone")

    precompiled = {f"posta/{name}.hpp": f"{folder}/{number}.pch" for number, name in enumerate(MUCH_USED.split())}

    def precompile(header: str) -> None:
        compile_alone(header, "-fpch-instantiate-templates", "-o", precompiled[header])

    def check(header: str) -> None:
        base = max(precompiled.keys() & reached_from(header), key=lambda one: len(reached_from(one)), default=None)
        compile_alone(header, "-fsyntax-only", *(["-include-pch", precompiled[base]] if base else []))

    # A header with no guard only forwards from an earlier release's path.
    guarded = {str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp") if "#pragma once" in path.read_text()}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(precompile, precompiled))
        list(pool.map(check, sorted(guarded - precompiled.keys())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
