"""Finds what tools/gpu-check needs on a machine with no network, and builds the programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from gpu_report import OutOfTimeError, Process, Report

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-gpu-check"
PACKED = ROOT / "build-dependencies"
# Where --pack puts each one's header, and where a system has it.
HEADERS = {
    "Eigen": ("eigen/Eigen/Core", "eigen3/Eigen/Core"),
    "doctest": ("doctest/doctest/doctest.h", "doctest/doctest.h"),
    "stb": ("stb/stb_image.h", "stb/stb_image.h"),
    "zlib": ("zlib/include/zlib.h", "zlib.h"),
}


class CannotRunError(Exception):
    pass


def output_of(*command: object, source: str = "") -> str:
    """Empty if the command fails or is not there."""
    if not shutil.which(str(command[0])):
        return ""
    done = subprocess.run(list(map(str, command)), input=source, capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else ""


def has_mpi() -> bool:
    return all(map(shutil.which, ("mpicxx", "mpirun")))


def find_torch() -> tuple[str, Path] | None:
    """A Python that has PyTorch, and the folder of its packages."""
    on_path = (Path(folder, name) for folder in os.get_exec_path() for name in ("python3", "python"))
    for python in (sys.executable, *map(str, on_path)):
        if origin := output_of(python, "-c", "import importlib.util as u; print(u.find_spec('torch').origin)"):
            return python, Path(origin).parents[1]
    return None


def configuration(torch: tuple[str, Path] | None) -> list[object]:
    """CMake's command. Everything that is missing is named at once, before any time is spent."""
    compiler = os.environ.get("CXX", "c++")
    missing = [f"{tool} is not on the path" for tool in ("nvcc", "cmake", compiler) if not shutil.which(tool)]
    capability = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").partition("\n")[0]
    architecture = os.environ.get("CUDAARCHS") or capability.replace(".", "")
    if not architecture[:1].isdigit():
        missing.append("nvidia-smi finds no CUDA device")
    for name, (packed, installed) in HEADERS.items():
        source = f"#if __has_include(<{installed}>)\nfound\n#endif"
        if not (
            (PACKED / packed).exists()
            if PACKED.exists()
            else output_of(compiler, "-E", "-P", "-xc++", "-", source=source)
        ):
            missing.append(f"{name} is missing: bring {PACKED.name}/ from `tools/gpu-check --pack`")
    if missing:
        raise CannotRunError("; ".join(missing))

    options: dict[str, object] = {"POSTA_CUDA": "ON", "POSTA_MPI": "ON" if has_mpi() else "OFF"}
    options |= {"CMAKE_CUDA_ARCHITECTURES": architecture, "FETCHCONTENT_FULLY_DISCONNECTED": "ON"}
    if PACKED.exists():
        for package in ("Eigen3", "doctest"):
            options[f"CMAKE_DISABLE_FIND_PACKAGE_{package}"] = "ON"
            options[f"FETCHCONTENT_SOURCE_DIR_{package.upper()}"] = PACKED / package.lower().rstrip("3")
        options |= {"POSTA_STB_DIR": PACKED / "stb", "ZLIB_ROOT": PACKED / "zlib"}
    if torch:
        options |= {
            "Python3_EXECUTABLE": torch[0],
            "CUDNN_ROOT": os.environ.get("CUDNN_ROOT", torch[1] / "nvidia/cudnn"),
        }
    generator = ["-GNinja"] if shutil.which("ninja") and not (BUILD / "CMakeCache.txt").exists() else []
    return ["cmake", "-S", ROOT, "-B", BUILD, *generator, *(f"-D{key}={value}" for key, value in options.items())]


def run_cmake(report: Report, command: list[object]) -> None:
    status, output = Process(command, {}, report.out / "build.log").finish(report.seconds_left())
    if status is None:
        raise OutOfTimeError
    if status != 0:
        print(output[-3000:], file=sys.stderr)
        raise CannotRunError("the build failed; see build.log")


def build(report: Report, *programs: str) -> None:
    # A core is left for PyTorch, whose eager steps wait for the host.
    jobs = max(len(os.sched_getaffinity(0)) - 1, 2)
    run_cmake(report, ["nice", "cmake", "--build", BUILD, "--parallel", jobs, "--target", *programs])
