#!/usr/bin/env python3
"""Converts an Atom3D database to extended XYZ. Needs `pip install lmdb`.

For the SMP data set, convert each split into one folder, and give that to `molecules --data`:

    for split in train val test; do tools/data/atom3d_to_xyz.py data/$split smp/$split.xyz.gz; done
"""

import argparse
import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import Any

Item = dict[str, Any]

QM9_LABELS = ["A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "U0", "U", "H", "G", "Cv"]
# SMP adds the last five again, less what the free atoms contribute.
SMP_LABELS = QM9_LABELS + [f"{name}_atom" for name in QM9_LABELS[-5:]]


def quoted(words: str) -> str:
    return json.dumps(" ".join(words.split()), ensure_ascii=False)


def name_of(item: Item) -> str:
    """A QM9 molecule is named as in the split lists, however its id is wrapped."""
    name = str(item["id"])
    number = re.search(r"(?:gdb|dsgdb9nsd)[_ ](\d+)", name)
    return f"gdb_{int(number[1])}" if number else name


def labels_of(item: Item) -> dict[str, float]:
    labels = item.get("labels", item.get("scores", item.get("label", [])))
    if isinstance(labels, list):
        is_qm9 = len(labels) in (len(QM9_LABELS), len(SMP_LABELS))
        labels = {SMP_LABELS[i] if is_qm9 else f"label{i}": value for i, value in enumerate(labels)}
    elif not isinstance(labels, dict):
        labels = {"label": labels}
    return {re.sub(r"\W", "_", name): float(value) for name, value in labels.items() if isinstance(value, Real)}


def item_to_xyz(item: Item) -> str:
    if "atoms" not in item:
        raise ValueError(f"it has no table 'atoms', only {', '.join(item)}")
    columns, rows = item["atoms"]["columns"], item["atoms"]["data"]
    wanted = ["element", "x", "y", "z"]
    if missing := [name for name in wanted if name not in columns]:
        raise ValueError(f"its atoms have no column {', '.join(missing)}")
    places = [columns.index(name) for name in wanted]
    comment = ["Properties=species:S:1:pos:R:3"]
    if "id" in item:
        comment.append(f"name={quoted(name_of(item))}")
    comment += [f"{name}={value}" for name, value in labels_of(item).items()]
    atoms = [" ".join(str(row[place]) for place in places) for row in rows]
    return "\n".join([str(len(atoms)), " ".join(comment), *atoms, ""])


def read_items(database: Path) -> Iterator[bytes]:
    """Each item, as gzipped JSON."""
    import lmdb

    file = database / "data.mdb" if database.is_dir() else database
    if not file.exists():
        raise ValueError("found no data.mdb; give the folder of one split")
    try:
        with lmdb.open(str(file), subdir=False, readonly=True, lock=False) as opened, opened.begin() as entries:
            # LMDB maps the file, and would crash on a page past its end.
            if file.stat().st_size < (opened.info()["last_pgno"] + 1) * opened.stat()["psize"]:
                raise ValueError("the database is truncated")
            count, serialization = entries.get(b"num_examples"), entries.get(b"serialization_format")
            if count is None or serialization is None:
                raise ValueError("not an Atom3D database: num_examples or serialization_format is missing")
            if serialization != b"json":
                raise ValueError(f"its items are {serialization.decode()}, and only json is read")
            for index in range(int(count)):
                if (packed := entries.get(str(index).encode())) is None:
                    raise ValueError(f"item {index} of {int(count)} is missing")
                yield packed
    except lmdb.Error as error:
        raise ValueError(f"cannot read it as LMDB: {str(error).removeprefix(f'{file}: ')}") from error


def convert(items: Iterable[bytes], output: Path) -> int:
    """Returns the number of molecules. Writes aside, so that a failure leaves no half of a data set."""
    output.parent.mkdir(parents=True, exist_ok=True)
    aside = output.with_name(f"{output.name}.partial")
    count = 0
    try:
        with gzip.open(aside, "wb", compresslevel=6) if output.suffix == ".gz" else aside.open("wb") as file:
            for packed in items:
                try:
                    record = item_to_xyz(json.loads(gzip.decompress(packed)))
                except (ValueError, LookupError, TypeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
                    raise ValueError(f"item {count}: {error}") from error
                file.write(record.encode())
                count += 1
        aside.replace(output)
    finally:
        aside.unlink(missing_ok=True)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", type=Path, help="the folder that holds data.mdb")
    parser.add_argument("output", type=Path, help="an .xyz or .xyz.gz file")
    arguments = parser.parse_args()
    try:
        count = convert(read_items(arguments.database), arguments.output)
    except ModuleNotFoundError:
        sys.exit("reading the database needs the lmdb package: pip install lmdb")
    except ValueError as error:
        sys.exit(f"{arguments.database}: {error}")
    except OSError as error:
        sys.exit(f"{arguments.output}: cannot write: {error.strerror}")
    print(f"wrote {count} molecules to {arguments.output}")


if __name__ == "__main__":
    main()
