"""libposta as C and Fortran meet it."""

import ctypes
import os
import re
import shutil
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import FIXTURES, ROOT, Case
from posta._library import Handle, as_argument, library, made
from safetensors.numpy import load_file

LIBRARY = Path(os.environ["POSTA_LIBRARY"])
HEADER = (ROOT / "include/posta/c/posta.h").read_text()
LINKED = [f"-L{LIBRARY.parent}", "-lposta", f"-Wl,-rpath,{LIBRARY.parent}"]
ERROR, SHAPE_ERROR, FILE_ERROR, DATA_ERROR, STOPPED = 1, 2, 3, 4, 7


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d*\.\d+", text)]


class Library(Case):
    def assert_fails(self, status, cause, function, *arguments):
        self.assertEqual(getattr(library, f"posta_{function}")(*map(as_argument, arguments)), status, function)
        self.assertIn(cause, library.posta_last_error().decode())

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
        ):
            self.assert_fails(ERROR, cause, "fit", x, 40, 2, x, 2, options, None, None, place)
        stop = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p)(lambda _share, _context: 1)
        self.assert_fails(
            STOPPED, "stopped", "fit", np.arange(80.0), 40, 2, x, 2, "epochs=100000000", stop, None, place
        )


if __name__ == "__main__":
    unittest.main()
