"""Each way to get posta builds and runs a program, outside the checkout.

Arguments: posta's build folder, and the prefix of Eigen 5. Between them the routes use both compilers and both
versions of Eigen, with and without OpenMP. The README's program is slow to build, so most use a small one.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD, EIGEN_5 = (Path(argument).resolve() for argument in sys.argv[1:3])
PROGRAM = re.search(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
SMALL_PROGRAM = """#include <posta/posta.hpp>
int main() {
  const auto ones = posta::Tensor<float>::ones({300, 300});
  return sum(matmul(ones, ones)).item() > 2.69e7F ? 0 : 1;
}
"""
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CLANG = "-DCMAKE_CXX_COMPILER=clang++-19"


class Routes(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="posta-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        shutil.copy(HERE / "consumer/CMakeLists.txt", self.folder)
        (self.folder / "main.cpp").write_text(SMALL_PROGRAM)
        (self.folder / "data").mkdir()
        shutil.copy(ROOT / "data/boston.csv", self.folder / "data")

    def call(self, *words, cwd=".", **environment):
        result = subprocess.run(
            list(map(str, words)), cwd=self.folder / cwd, env=os.environ | environment, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 0, (result.stdout + result.stderr)[-4000:])
        self.assertNotIn("warning", result.stderr.lower())
        return result.stdout

    def installed(self):
        self.call("cmake", "--install", BUILD, "--prefix", "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def write_brief_program(self):
        """The README's, for a build without optimisation, in which the usual 5,000 steps would take minutes."""
        brief = PROGRAM.replace("train, validation);", "train, validation, {.epochs = 15});")
        self.assertNotEqual(brief, PROGRAM)
        (self.folder / "main.cpp").write_text(brief)

    def assert_learns(self, program, most_mae=3.2):
        self.assertLess(float(re.search(r"mae\s+(\S+)", self.call(self.folder / program), re.IGNORECASE)[1]), most_mae)
        self.assertTrue((self.folder / "houses.safetensors").exists())

    def build(self, *options, flags=(), added=()):
        """`added` are the flags that posta may add, besides include folders and the standard."""
        own = [*STRICT, *flags]
        options += ("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", f"-DCMAKE_CXX_FLAGS={shlex.join(own)}")
        (self.folder / "b/.cmake/api/v1/query").mkdir(parents=True)
        (self.folder / "b/.cmake/api/v1/query/codemodel-v2").touch()
        self.call("cmake", "-S.", "-Bb", *options)
        targets = [json.loads(path.read_text())["name"] for path in self.folder.glob("b/.cmake/api/v1/reply/target-*")]
        self.assertEqual(targets, ["main"])
        (entry,) = json.loads((self.folder / "b/compile_commands.json").read_text())
        used = {word for word in shlex.split(entry["command"]) if word.startswith("-")}
        self.assertEqual(used - {*own, "-isystem", "-std=gnu++20", "-o", "-c"}, set(added))
        self.call("cmake", "--build", "b")
        self.call(self.folder / "b/main")
        self.call("cmake", "--install", "b", "--prefix", "theirs")
        self.assertFalse((self.folder / "theirs").exists())
        return entry["command"]

    def configure_compiled(self, *options):
        """The compiler's words for one of the library's files."""
        self.call("cmake", "-S.", "-Bb", "-DLIBRARIES=posta::compiled", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
        entries = json.loads((self.folder / "b/compile_commands.json").read_text())
        commands = {Path(entry["file"]).name: shlex.split(entry["command"]) for entry in entries}
        self.assertTrue(any(word.endswith("cmake_pch.hxx") for word in commands["main.cpp"]))
        return commands["ops_float.cpp"]

    def test_compiled_from_an_install(self):
        self.write_brief_program()
        prefixes = f"-DCMAKE_PREFIX_PATH={self.installed()};{EIGEN_5}"
        flags = ";".join(["-O0", "-march=native", *STRICT])
        self.configure_compiled(
            "-DROUTE=find_package", prefixes, "-DCOMPONENTS=compiled", f"-DMAIN_FLAGS={flags}", CLANG
        )
        self.call("cmake", "--build", "b", "--parallel", 2)
        self.assert_learns("b/main", most_mae=4.5)
        self.assertNotIn(
            "instruction sets", subprocess.run("b/main", cwd=self.folder, capture_output=True, text=True).stderr
        )

    def test_the_readme_s_line(self):
        words = re.search(r"^g\+\+ .*?(?= &&|$)", (ROOT / "README.md").read_text(), re.MULTILINE)[0]
        words = words.replace("-Iinclude", f"-I{ROOT}/include").replace("examples/quick_start.cpp", "main.cpp")
        (self.folder / "main.cpp").write_text(PROGRAM)
        self.call(*words.split(), *STRICT)
        self.assert_learns("quick_start")
        symbols = self.call("nm", "--demangle", "quick_start")
        self.assertIn("AnnealingLearner<float>", symbols)
        unused = "Learner<double> Evidential CustomLearner CustomOptimizer QuantileLearner likeliest_level winograd"
        self.assertEqual([name for name in unused.split() if name in symbols], [])

    def test_compiled_takes_the_flags_for_speed_that_its_users_agree_on(self):
        own = "-O1;$<$<COMPILE_LANGUAGE:CXX>:-march=native;-fsanitize=address,undefined>;-Wall"
        through_a_library = {"-fopenmp", "-DEIGEN_NO_DEBUG"}
        for route, source in (("add_subdirectory", ROOT), ("FetchContent", self.repository())):
            options = [f"-DROUTE={route}", f"-DSOURCE={source}", "-DPOSTA_PRECOMPILED=ON", f"-DMAIN_FLAGS={own}"]
            for others, expected in (
                ([], {"-O1", "-march=native"}),
                (["-DOTHER_FLAGS=-O1;-march=native"], {"-O1", "-march=native", *through_a_library}),
                (["-DOTHER_FLAGS="], {"-O2", *through_a_library}),
            ):
                with self.subTest(route=route, others=others):
                    library = self.configure_compiled(*options, *others)
                    self.assertEqual({word for word in library if re.match("-(O|m|D|Wall|fo|fs)", word)}, expected)
            shutil.rmtree(self.folder / "b")

    def test_with_compiled_the_quick_start_defines_no_kernel(self):
        symbols = self.call("nm", "--demangle", "--defined-only", *BUILD.glob("**/examples/quick_start.cpp.o"))
        self.assertIn(" main\n", symbols)
        self.assertEqual(re.findall(r".*(?:cpu::run|Learner|TableReader).*", symbols), [])

    def test_find_package(self):
        prefix = self.installed()
        self.build("-DROUTE=find_package", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCOMPONENTS=openmp", added=["-fopenmp"])

    def test_find_package_with_mpi_and_cuda(self):
        (self.folder / "main.cpp").write_text(
            """#include <posta/mpi.hpp>
               int main() { return posta::Mpi().size() == 1 && posta::detail::gpu_network != nullptr ? 0 : 1; }"""
        )
        options = [
            "-DCOMPONENTS=mpi;cuda",
            "-DLIBRARIES=posta::mpi;posta::nccl",
            "-DCMAKE_CUDA_ARCHITECTURES=80-virtual",
        ]
        self.call("cmake", "-S.", "-Bb", "-DROUTE=find_package", f"-DCMAKE_PREFIX_PATH={self.installed()}", *options)
        self.call("cmake", "--build", "b")
        self.call(self.folder / "b/main")

    def test_archive(self):
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "packed")
        self.call("tar", "xf", *self.folder.glob("packed/posta-*.tar.gz"))
        (prefix,) = self.folder.glob("posta-*")
        options = ["-DROUTE=find_package", f"-DCMAKE_PREFIX_PATH={prefix};{EIGEN_5}", "-DCOMPONENTS=openmp", CLANG]
        self.assertIn(str(EIGEN_5), self.build(*options, flags=["-O1", "-march=native"], added=["-fopenmp=libomp"]))

    def repository(self):
        """Of the files as they are now, committed or not."""
        for part in ("include", "cmake"):
            shutil.copytree(ROOT / part, self.folder / "origin" / part)
        shutil.copy(ROOT / "CMakeLists.txt", self.folder / "origin")
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release"]):
            self.call(*git, *words, cwd="origin")
        return (self.folder / "origin").as_uri()

    def test_fetch_content(self):
        self.build("-DROUTE=FetchContent", f"-DSOURCE={self.repository()}", CLANG)

    def test_add_subdirectory(self):
        self.write_brief_program()
        options = ["-DROUTE=add_subdirectory", f"-DSOURCE={ROOT}", f"-DCMAKE_PREFIX_PATH={EIGEN_5}"]
        self.assertIn(str(EIGEN_5), self.build(*options))

    def test_pkg_config(self):
        flags = self.call("pkg-config", "--cflags", "posta", PKG_CONFIG_PATH=str(self.installed() / "share/pkgconfig"))
        self.call("clang++-19", "-std=c++20", "-fopenmp", *STRICT, *shlex.split(flags), "main.cpp", "-o", "main")
        self.call(self.folder / "main")

    def test_the_installed_command_runs_from_any_folder(self):
        posta = self.installed() / "bin/posta"
        version = self.call("pkg-config", "--modversion", posta.parents[1] / "share/pkgconfig/posta.pc")
        self.assertEqual(self.call(posta, "--version"), f"posta {version}")
        self.call(posta, "fit", "boston.csv", "--steps", 50, "--out", "model", cwd="data")
        self.assertEqual(len(self.call(posta, "predict", "model", "boston.csv", cwd="data").splitlines()), 507)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
