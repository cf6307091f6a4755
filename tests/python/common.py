"""What the tests of the Python package, the C library and ONNX share."""

import csv
import io
import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/format"
BIN = Path(os.environ["POSTA_BIN"])


def sales(rows, seed=0):
    """A table with a column of each kind."""
    random = np.random.default_rng(seed)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 1200 * 24, rows), unit="h")
    frame = pd.DataFrame(
        {
            "area": np.round(np.exp(random.normal(4, 1.5, rows)), 1),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.integers(0, 90, rows)),
            "colour": random.choice(["Red", "dark blue", "grün", None], rows),
            "street": [f"Street {number}" for number in random.zipf(1.3, rows) % 60],
            "zip": random.choice([2134, 10001, 60601, 94105, 73301], rows),
            "sold": days.where(random.random(rows) > 0.05),
            "garden": random.random(rows) < 0.5,
        }
    )
    signal = np.log(frame.area) + (frame.colour == "Red") + 0.5 * frame.garden + (days.weekday > 4) + frame.zip % 3 / 2
    frame["price"] = np.round(np.exp(signal + random.normal(0, 0.3, rows)), 2)
    frame["damage"] = np.round(np.maximum(frame.age.fillna(40) / 30 - 1.5 + random.normal(0, 0.5, rows), 0), 3)
    return frame


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="posta-test-")
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)
        warnings.simplefilter("ignore")

    def call(self, *words, status=0, **environment):
        result = subprocess.run(
            list(map(str, words)),
            cwd=self.scratch,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(result.returncode, status, (result.stdout + result.stderr)[-3000:])
        return result

    def command(self, *words, status=0):
        return self.call(BIN / "posta", *words, status=status)

    def predicted_by_command(self, *words):
        rows = list(csv.DictReader(io.StringIO(self.command("predict", *words).stdout)))
        return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}
