"""Runs the programs in $POSTA_BIN and reads what they write."""

import csv
import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
from functools import cached_property
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "data"
# Only ends a test whose program hangs; no check depends on speed.
PATIENCE_SECONDS = 120


def command(program, *arguments):
    return [str(Path(os.environ["POSTA_BIN"]).resolve() / program), *map(str, arguments)]


def read_csv(path):
    """A dictionary of numbers for each row."""
    with path.open(newline="") as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


class SafeTensors:
    def __init__(self, path):
        self.bytes = path.read_bytes()
        self.data_start = 8 + int.from_bytes(self.bytes[:8], "little")
        self.header = json.loads(self.bytes[8 : self.data_start])
        self.metadata = self.header.pop("__metadata__", {})

    def values(self, name):
        """Flat, in row-major order."""
        entry = self.header[name]
        code = {"F32": "f", "F64": "d", "I64": "q"}[entry["dtype"]]
        offset = self.data_start + entry["data_offsets"][0]
        return struct.unpack_from(f"<{math.prod(entry['shape'])}{code}", self.bytes, offset)


class Run:
    """The files of a finished task."""

    def __init__(self, folder, stdout):
        self.folder = folder
        self.stdout = stdout

    @cached_property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @cached_property
    def history(self):
        return read_csv(self.folder / "history.csv")

    @cached_property
    def model(self):
        return SafeTensors(self.folder / "model.safetensors")

    @cached_property
    def predictions(self):
        return SafeTensors(self.folder / "predictions.safetensors")

    def column(self, name):
        return [row[name] for row in self.history]


class ProgramTest(unittest.TestCase):
    """Gives each test a scratch folder, in which its programs run."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="posta-test-")
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)

    def execute(self, program, *arguments, status=0):
        result = subprocess.run(
            command(program, *arguments), cwd=self.scratch, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result
