"""Times a saved potential's energy and forces beside the same network in PyTorch, and prints Markdown.

posta's time includes finding the neighbours, and every sigma. PyTorch is given the neighbours, computes no sigma, and
is credited with the faster of eager and torch.compile. It needs torch, safetensors and ase.
"""

import argparse
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import ase.io
import torch
from bench_torch import print_heading, print_row
from peers import milliseconds_a_call
from torch_potential import Potential


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("structures", type=Path, help="an XYZ file, whose first frame is timed")
    parser.add_argument("--repeat", type=int, nargs=3, default=[1, 1, 1], help="along each of its cell's vectors")
    parser.add_argument("--potential", type=Path, default=Path(__file__).parents[2] / "build/bin/potential")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    flags = parser.parse_args()
    atoms = ase.io.read(flags.structures, 0).repeat(flags.repeat)
    forms = {"eager": Potential(flags.model)}
    if not flags.no_compile:
        forms["compiled"] = Potential(flags.model)
        forms["compiled"].network_energy = torch.compile(forms["compiled"].network_energy, dynamic=False)  # type: ignore[method-assign]
    graph = forms["eager"].graph(atoms)
    torch.set_flush_denormal(True)

    print_heading("Atoms", "Threads", "posta, ms", "PyTorch, ms", "PyTorch's best form", "Ratio", "Forces differ by")
    with tempfile.TemporaryDirectory() as folder:
        ase.io.write(f"{folder}/timed.xyz", [atoms] * max(5000 // len(atoms), 9))
        command = [flags.potential, "--model", flags.model, "--predict", f"{folder}/timed.xyz", "--out", folder]
        for threads in (1, 2):
            torch.set_num_threads(threads)
            for twin in forms.values():
                _, forces = twin.energy_and_forces(graph)
            ours, theirs = [], []
            for _ in range(3):
                said = subprocess.run(
                    [*command, f"--threads={threads}"], check=True, capture_output=True, text=True
                ).stdout
                ours.append(float(re.findall(r"took (\S+) ms", said)[0]))
                theirs += [
                    (milliseconds_a_call(partial(twin.energy_and_forces, graph), 0.5), name)
                    for name, twin in forms.items()
                ]
            gap = abs(ase.io.read(f"{folder}/timed_predictions.xyz", 0).get_forces() - forces.numpy()).max()
            best, form = min(theirs)
            print_row(
                len(atoms), threads, f"{min(ours):.3g}", f"{best:.3g}", form, f"{best / min(ours):.1f}", f"{gap:.0e}"
            )


if __name__ == "__main__":
    main()
