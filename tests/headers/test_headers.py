"""The headers as a user meets them. Arguments: the compiler, then the dependencies' include folders."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1] / "include/posta"
COMPILER, *DEPENDENCIES = sys.argv[1:]
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{LIBRARY.parent}"]
FLAGS += [f"-I{path}" for path in DEPENDENCIES if path]

# A folder includes only from its own layer and those before it.
LAYERS = ["core", "kernels", "cpu cuda", "tensor", "ops", "nn optim", "uncertainty", "metrics", "data io"]
LAYERS += ["csv chemistry imaging", "models", "train", "methods mpi", "tabular potential", "report onnx", "posta"]

# Headers with these words in their path need that of a dependency.
OPTIONAL = {"cuda": "cudnn.h", "nccl": "nccl.h", "mpi": "mpi.h"}

HAS_AVX2 = sys.platform == "linux" and " avx2 " in Path("/proc/cpuinfo").read_text()
OTHER_FLAGS = ["-march=native"] if HAS_AVX2 else ["-DEIGEN_DONT_VECTORIZE"]
# Stands in for both.cpp's first half, built with the same flags as its second.
ALIKE = '#include "posta/cpu/build_advice.hpp"\nfloat total_in_first() { return 6000; }'


def can_include(name):
    return any((Path(folder) / name).exists() for folder in DEPENDENCIES)


def layer_of(header):
    if header.name == "version.hpp":
        return 0
    return next(i for i, folders in enumerate(LAYERS) if header.parent.name in folders.split())


class Headers(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def run_compiler(self, *arguments, source=""):
        command = [COMPILER, *FLAGS, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, input=source, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr[:2000])

    def test_folders_keep_to_their_layers(self):
        for header in LIBRARY.rglob("*.hpp"):
            if "#pragma once" not in header.read_text():
                continue  # It only forwards from an earlier release's path.
            for included in re.findall(r'#include "(posta/.*)"', header.read_text()):
                self.assertLessEqual(layer_of(Path(included)), layer_of(header), f"{header} includes {included}")

    def test_only_one_header_goes_beyond_standard_cpp_and_its_dependencies(self):
        allowed = re.compile(
            r"\w+|Eigen/\w+|(omp|zlib|tiffio|mpi|nccl|cudnn|cublas_v2|cuda_runtime\w*|stb_\w+|[a-z]+intrin)\.h"
        )
        beyond = {
            header.name
            for header in LIBRARY.rglob("*.hpp")
            for included in re.findall(r"^# *include <(.*)>", header.read_text(), re.MULTILINE)
            if not allowed.fullmatch(included.removeprefix("stb/"))
        }
        self.assertEqual(beyond, {"platform.hpp"})

    def test_a_hundred_layers_make_no_more_templates_than_two(self):
        def functions(layers):
            source = '#include "posta/nn/linear.hpp"\n#include "posta/nn/sequential.hpp"\n'
            source += "void build(posta::Sequential<>& network, posta::Random& random) {"
            source += "network.append(posta::Linear(8, 8, random));" * layers + "}"
            self.run_compiler("-S", "-x", "c++", "-", "-o", "layers.s", source=source)
            return (self.folder / "layers.s").read_text().count(".cfi_startproc")

        few = functions(2)
        self.assertGreater(few, 100)
        self.assertEqual(functions(100), few)

    def test_each_header_path_of_a_release_still_compiles(self):
        paths = re.findall(r"^posta/\S+", (HERE.parent / "released/names.txt").read_text(), re.MULTILINE)
        self.assertIn("posta/io/table.hpp", paths)
        paths = [path for path in paths if all(part not in path or can_include(own) for part, own in OPTIONAL.items())]
        source = "".join(f"#include <{path}>\n" for path in paths)
        self.run_compiler(f"-I{HERE.parent}", "-fsyntax-only", "-x", "c++", "-", source=source)

    def test_files_link_beside_each_other_and_the_users_stb_and_a_mix_of_flags_is_reported_in_either_order(self):
        self.run_compiler("-c", HERE / "both.cpp", "-o", "main.o")
        self.run_compiler("-c", HERE / "both.cpp", "-DFIRST", *OTHER_FLAGS, "-o", "first.o")
        self.run_compiler("-c", "-x", "c++", "-", "-o", "alike.o", source=ALIKE)
        stb = "#define STB_IMAGE_IMPLEMENTATION\n#include <stb_image.h>"
        self.run_compiler("-w", "-c", "-x", "c++", "-", "-o", "stb.o", source=stb)
        for objects, notes in (("main.o alike.o", 0), ("main.o first.o", 1), ("first.o main.o", 1)):
            with self.subTest(objects):
                self.run_compiler(*objects.split(), "stb.o", "-lz", "-o", "both")
                result = subprocess.run([self.folder / "both"], capture_output=True, text=True, check=True)
                self.assertEqual(result.stdout, "6000 6000\n")
                self.assertEqual(result.stderr.count("different instruction sets"), notes, result.stderr)
                self.assertEqual("baseline_serial" in result.stderr, notes > 0)

    def test_fast_math_keeps_the_sigmoid_smooth(self):
        source = """#include "posta/cpu/simd.hpp"
                    #include "posta/kernels/unary.hpp"
                    int main(int count, char**) {
                      const posta::detail::cpu::Simd<float> x(0.3 * count);
                      return std::abs(posta::detail::math::Sigmoid{}(x).to_array()[0] - 0.5744425) > 1e-5;
                    }"""
        self.run_compiler("-O2", "-ffast-math", "-x", "c++", "-", "-o", "sigmoid", source=source)
        self.assertEqual(subprocess.run([self.folder / "sigmoid"]).returncode, 0)

    def test_a_slow_build_says_so_once(self):
        source = """#include "posta/cpu/build_advice.hpp"
                    int main() { for (int run = 0; run < 2; ++run) posta::detail::cpu::advise_on_build(); }"""

        def advice(*flags, **environment):
            self.run_compiler(*flags, "-x", "c++", "-", "-o", "advice", source=source)
            return subprocess.run([self.folder / "advice"], capture_output=True, text=True, env=environment).stderr

        self.assertEqual(advice("-O0", "-march=native").count("without optimisation"), 1)
        self.assertEqual(advice("-O0", POSTA_QUIET="1"), "")
        self.assertEqual(advice("-O2", "-march=native"), "")
        if HAS_AVX2:
            self.assertEqual(advice("-O2").count("-march=native"), 1)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
