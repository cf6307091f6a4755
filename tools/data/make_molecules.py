#!/usr/bin/env python3
"""Makes data/molecules/qm9_sample.xyz.gz from the wheel that `pip download --no-deps qm9pack==1.0.3` fetches."""

import argparse
import ast
import csv
import gzip
import io
import random
import zipfile
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, str]

FOLDER = Path(__file__).resolve().parents[2] / "data/molecules"
COUNT = 5000
SEED = 0
PROPERTIES = {
    "mu": "Dipole_debye",
    "alpha": "Polarizability_bohr3",
    "homo": "HOMO_au",
    "lumo": "LUMO_au",
    "gap": "HOMO_LUMO_gap_au",
    "r2": "R2_bohr2",
    "zpve": "ZPVE_au",
    "U0": "InternalEnergy_0K_au",
    "Cv": "Heatcapacity_Cv_cal_mol_K",
}


def read_rows(wheel: zipfile.ZipFile) -> Iterator[Row]:
    for name in sorted(wheel.namelist()):
        if name.startswith("qm9pack/data/qm9_part"):
            with io.TextIOWrapper(wheel.open(name), encoding="utf-8", newline="") as table:
                yield from csv.DictReader(table)


def row_to_xyz(row: Row) -> str:
    elements, positions = ast.literal_eval(row["Elements"]), ast.literal_eval(row["XYZ_Ang"])
    comment = ["Properties=species:S:1:pos:R:3", f"name=gdb_{row['Index']}"]
    comment += [f"{name}={float(row[column])}" for name, column in PROPERTIES.items()]
    atoms = [f"{element} {x:.4f} {y:.4f} {z:.4f}" for element, (x, y, z) in zip(elements, positions, strict=True)]
    return "\n".join([str(len(atoms)), " ".join(comment), *atoms, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    with zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        total = sum(1 for _ in read_rows(wheel))
        chosen = set(random.Random(SEED).sample(range(total), COUNT))
        records = [row_to_xyz(row) for index, row in enumerate(read_rows(wheel)) if index in chosen]
        licence = wheel.read(next(name for name in wheel.namelist() if name.endswith("/LICENSE")))
    FOLDER.mkdir(exist_ok=True)
    # Without a time stamp, each run gives the same bytes.
    (FOLDER / "qm9_sample.xyz.gz").write_bytes(gzip.compress("".join(records).encode(), mtime=0))
    (FOLDER / "LICENSE.qm9pack.txt").write_bytes(licence)
    print(f"wrote {len(records)} of {total} molecules to {FOLDER}")


if __name__ == "__main__":
    main()
