"""libposta as C and Fortran meet it."""

import contextlib
import ctypes
import json
import math
import os
import random
import re
import shutil
import sys
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ase
import numpy as np
import pandas as pd
import posta
from common import FIXTURES, ROOT, Case
from posta._library import Handle, as_argument, library, made
from posta._table import table_of
from safetensors.numpy import load_file

LIBRARY = Path(os.environ["POSTA_LIBRARY"])
HEADER = (ROOT / "include/posta/c/posta.h").read_text()
LINKED = [f"-L{LIBRARY.parent}", "-lposta", f"-Wl,-rpath,{LIBRARY.parent}"]
ERROR, SHAPE_ERROR, FILE_ERROR, DATA_ERROR, STOPPED = 1, 2, 3, 4, 7
ROUNDS = int(os.environ.get("POSTA_DAMAGE_ROUNDS", "20"))
ODD_VALUES = ["", "0", "1", "2", "-1", "0.5", "1e308", "nan", "inf", "999999999999", "x", "true", "false", "3,1,2"]


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d*\.\d+", text)]


def damaged(content, draws):
    """With one entry of its header changed or gone, or one number of its tensors changed."""
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(content[8:start]), bytearray(content[start:])
    metadata = header.pop("__metadata__")
    key, name, kind = draws.choice(sorted(metadata)), draws.choice(sorted(header)), draws.randrange(8)
    if kind == 0:
        change = f"no {key}: {metadata.pop(key)}"
    elif kind == 1:
        header[name]["shape"] = draws.choice([header[name]["shape"][::-1], [math.prod(header[name]["shape"])]])
        change = f"{name} as {header[name]['shape']}"
    elif kind == 2:
        value = np.array(draws.choice([np.nan, np.inf, -1, 0, 1e30]), header[name]["dtype"].replace("F", "float"))
        place = header[name]["data_offsets"][0]
        data[place : place + value.nbytes] = value.tobytes()
        change = f"{name} holds {value}"
    else:
        metadata[key] = draws.choice(ODD_VALUES)
        change = f"{key} = {metadata[key]}"
    text = json.dumps(header | {"__metadata__": metadata}).encode()
    return len(text).to_bytes(8, "little") + text + data, change


def predictor_like(model):
    """A function that uses a model of this one's kind in every way, and returns its means and sigmas."""
    if hasattr(model, "get_forces"):
        atoms = ase.Atoms(model.elements[:1] * 2, [[0, 0, 0], [1.2, 0.3, 0.1]], cell=[3, 3, 4], pbc=True)
        return lambda other, _folder: [other.get_forces(atoms), other.results["forces_sigma"]]
    if "town" in model.input_names and "shop" in model.input_names:
        inputs = pd.read_csv(FIXTURES / "2/blend.csv")
    else:
        inputs = np.ones((2, *model.input_shape)) * np.arange(1, 3).reshape(2, *[1] * len(model.input_shape))

    def predict(other, folder):
        other.predict_interval(inputs)
        with contextlib.suppress(ValueError):
            other.export_onnx(folder / "model.onnx")
        return other.predict(inputs, return_std=True)

    return predict


class Library(Case):
    def test_the_c_example_gives_the_commands_numbers(self):
        strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        self.call("cc", *strict, f"-I{ROOT}/include", ROOT / "examples/from_c.c", *LINKED)
        boston = ROOT / "data/boston.csv"
        found = numbers_in(self.call("./a.out", boston).stdout)
        self.command("fit", boston, "--target", "medv", "--effort", "low", "--out", "model")
        expected = [values[0] for values in self.predicted_by_command("model", boston, "--level", 0.9).values()]
        np.testing.assert_allclose(found, expected, rtol=1e-4)
        self.assertIn("absent.csv: cannot open", self.call("./a.out", "absent.csv", status=1).stderr)

    def test_the_fortran_example_learns_and_knows_its_limits(self):
        sources = [ROOT / "include/posta/c/posta.f90", ROOT / "examples/from_fortran.f90"]
        self.call("gfortran", "-std=f2018", "-Wall", "-Werror", *sources, *LINKED)
        usual, unusual = map(numbers_in, self.call("./a.out").stdout.splitlines())
        self.assertLess(abs(usual[1] - usual[3]), 0.5)
        self.assertGreater(unusual[2], 10 * usual[2])
        (self.scratch / "bad.f90").write_text(
            "use posta\ntype(c_ptr) :: m\nif (posta_load('absent' // c_null_char, m) == posta_file_error) "
            "print *, posta_last_error()\nend\n"
        )
        self.call("gfortran", sources[0], "bad.f90", *LINKED)
        self.assertIn("absent: cannot open", self.call("./a.out").stdout)

    def test_it_exports_only_the_headers_names(self):
        declared = set(re.findall(r"^[\w* ]+ (posta_\w+)\(", HEADER, re.MULTILINE))
        for path in [LIBRARY, *LIBRARY.parent.glob("posta-engine-*.so")]:
            exported = set(self.call("nm", "-D", "--defined-only", "-j", path).stdout.split()) - {"posta_command"}
            self.assertEqual(
                declared - exported, set() if path == LIBRARY else {"posta_version", "posta_instruction_set"}
            )
            self.assertEqual(exported - declared, set())

    def test_it_takes_the_widest_engine_that_the_processor_runs(self):
        flags = Path("/proc/cpuinfo").read_text().split()
        able = [name for name, flag in (("avx512", "avx512vl"), ("avx2", "avx2")) if flag in flags] + ["sse2"]
        own = shutil.copy(LIBRARY, self.scratch)
        for name in ("sse2", "avx2", "avx512"):
            (self.scratch / f"posta-engine-{name}.so").symlink_to(next(LIBRARY.parent.glob("posta-engine-*.so")))
        show = [sys.executable, "-c", "import posta; print(posta.instruction_set())"]
        self.assertEqual(self.call(*show, POSTA_LIBRARY=own).stdout.strip(), able[0])
        self.assertEqual(self.call(*show, POSTA_LIBRARY=own, POSTA_ISA="sse2").stdout.strip(), "sse2")
        self.assertIn("POSTA_ISA=mmx", self.call(*show, POSTA_LIBRARY=own, POSTA_ISA="mmx", status=1).stderr)


class InProcess(Case):
    """These start no program, and so can run under the sanitizers."""

    def assert_fails(self, status, cause, function, *arguments):
        self.assertEqual(getattr(library, f"posta_{function}")(*map(as_argument, arguments)), status, function)
        self.assertIn(cause, library.posta_last_error().decode())

    def test_threads_share_a_model_of_each_network(self):
        answers = load_file(FIXTURES / "predictions.safetensors")
        for name in ("mlp", "dilated_cnn", "message_passing", "upscaler", "unet", "dropout"):
            model = made("load", str(FIXTURES / f"models/{name}.safetensors"))
            inputs, expected = (answers[f"{name}.{part}"].astype(float) for part in ("inputs", "sigma"))

            def predict(_turn, model=model, inputs=inputs, expected=expected):
                mean, sigma = np.empty_like(expected), np.empty_like(expected)
                arguments = [model, inputs, len(inputs), inputs[0].size, mean, sigma, np.size(sigma[0])]
                self.assertEqual(library.posta_predict(*map(as_argument, arguments)), 0)
                return sigma

            with ThreadPoolExecutor(8) as threads:
                np.testing.assert_allclose(list(threads.map(predict, range(200))), [expected] * 200, rtol=1e-4)

    def test_every_function_refuses_null(self):
        for name, parameters in re.findall(r"^int posta_(\w+)\((.*?)\);", HEADER, re.MULTILINE | re.DOTALL):
            if not name.startswith("set_"):
                arguments = [
                    None if "*" in one or "progress" in one else 0.5 if "double" in one else 1
                    for one in parameters.split(",")
                ]
                self.assert_fails(ERROR, "is NULL", name, *arguments)

    def test_bad_arguments_get_a_status_and_a_message(self):
        model, table = made("load", str(FIXTURES / "2/mlp.safetensors")), made("new_table")
        x, mean, sigma, place = np.ones((40, 2)), np.empty(80), np.empty(80), ctypes.byref(Handle())
        self.assert_fails(FILE_ERROR, "boston.csv", "load", str(ROOT / "data/boston.csv"), place)
        self.assert_fails(SHAPE_ERROR, "takes [rows, 2]", "predict", model, x, 20, 4, mean, sigma, 2)
        self.assert_fails(SHAPE_ERROR, "room for 40", "predict", model, x, 40, 2, mean, sigma, 1)
        self.assert_fails(SHAPE_ERROR, "negative", "predict", model, x, -1, 2, mean, sigma, 2)
        self.assert_fails(SHAPE_ERROR, "too large", "predict", model, x, 2**62, 2, mean, sigma, 2)
        self.assert_fails(DATA_ERROR, "NaN in row 0", "predict", model, x * np.nan, 40, 2, mean, sigma, 2)
        self.assert_fails(ERROR, "another kind", "predict", table, x, 40, 2, mean, sigma, 2)
        self.assert_fails(DATA_ERROR, "no columns", "fit_table", table, None, None, None, place)
        for options, cause in (
            ("epoch=3", "there are hidden, epochs"),
            ("epochs=3.5", "cannot be '3.5'"),
            ("novelty", "needs '='"),
            ("method= epochs=3", "'method' needs '=' and a value"),
            ("seed=-1", "cannot be '-1'"),
        ):
            self.assert_fails(ERROR, cause, "fit", x, 40, 2, x, 2, options, None, None, place)
        stop = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p)(lambda _share, _context: 1)
        self.assert_fails(
            STOPPED, "stopped", "fit", np.arange(80.0), 40, 2, x, 2, "epochs=100000000", stop, None, place
        )

    def test_a_damaged_model_is_refused_or_predicts_numbers(self):
        draws, outcomes = random.Random(0), Counter()
        paths = [*FIXTURES.glob("models/*"), *FIXTURES.glob("2/*.safetensors"), FIXTURES / "table.safetensors"]
        for path in sorted(paths):
            try:
                predict = predictor_like(posta.load(path))
            except OSError:
                continue
            for _ in range(ROUNDS):
                content, change = damaged(path.read_bytes(), draws)
                (self.scratch / "model").write_bytes(content)
                with self.subTest(path.name, change=change):
                    try:
                        self.assertFalse(np.isnan(predict(posta.load(self.scratch / "model"), self.scratch)).any())
                        outcomes["predicted"] += 1
                    except (OSError, ValueError):
                        outcomes["refused"] += 1
        self.assertGreater(min(outcomes["predicted"], outcomes["refused"]), 2 * ROUNDS)

    def test_any_options_get_a_model_or_a_message(self):
        draws, statuses = random.Random(0), set()
        x = np.random.default_rng(0).random((40, 2))
        table = table_of({"a": x[:, 0], "b": x[:, 1], "c": x.sum(1)})
        stop = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p)(lambda _share, _context: 1)
        source = (ROOT / "tools/capi/models.cpp").read_text()
        names = [*re.findall(r'text.read\("(\w+)"', source), "method"]
        values = [*ODD_VALUES, "a", '"b', '"c"', "low", "nll"]
        for _ in range(10 * ROUNDS):
            options = " ".join(f"{draws.choice(names)}={draws.choice(values)}" for _ in range(draws.choice([1, 1, 2])))
            for function, data in (("fit", (x, 40, 2, x, 2)), ("fit_table", (table,))):
                arguments = map(as_argument, (*data, options, stop, None, ctypes.byref(Handle())))
                statuses.add(getattr(library, f"posta_{function}")(*arguments))
        self.assertLessEqual({ERROR, STOPPED}, statuses)
        self.assertLessEqual(statuses, {0, ERROR, SHAPE_ERROR, FILE_ERROR, DATA_ERROR, STOPPED})


if __name__ == "__main__":
    unittest.main()
