"""Proves the GPU back end on a real device, with no network: builds, tests, times and trains, most telling first.

`tools/gpu-check --pack`, on a machine with a network, first copies Eigen, doctest, stb and zlib into
build-dependencies/, to take along. The status is 1 if a check failed, and 2 if time ran out first. A ratio below its
aim is marked, and fails nothing.
"""

import argparse
import json
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from gpu_build import BUILD, CannotRunError, build, configuration, find_torch, has_mpi, output_of, run_cmake
from gpu_report import AIMS, FAILED, OutOfTimeError, Process, Report

CHECKS = ["ops", "training", "nccl", "speed", "kernels", "tasks", "ranks", "sanitizer"]
# The seconds after which a check is taken to hang.
PATIENCE = 120
PRECISIONS = {"full precision": [], "TF32": ["--tf32"]}
# Epochs, the test MAE that `tools/run TASK --epochs N` gives on a CPU, and the factor by which rounding may lead a
# run astray. An upscaler starts close to its best.
TASKS = {
    "boston": (10, 2.16, 1.25),
    "lorenz": (3, 0.122, 1.25),
    "molecules": (2, 0.238, 1.25),
    "super_resolution": (5, 0.0180, 1.02),
    "mri": (1, 0.150, 1.25),
}
MPI_AS_ANY_USER = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe")


class Checks:
    """Each of `CHECKS` is a method."""

    def __init__(self, report: Report, emulated: Path | None) -> None:
        self.report, self.emulated = report, emulated

    def prepare(self) -> None:
        """Builds what the first checks need, and times PyTorch meanwhile."""
        if self.emulated:
            self.report.add("GPU", "none: this is a rehearsal on the emulator, whose times mean nothing")
            return
        torch = find_torch()
        command = configuration(torch)
        found = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        self.report.add("GPU", found or "nvidia-smi names none")
        peer = None
        timed = [f"{line['name']}:{line['tf32']}" for line in self.torch_times()]
        enough = time.monotonic() + 150
        if torch and "speed" in self.report.waiting and len(timed) < len(PRECISIONS) * len(AIMS):
            peer = Process([torch[0], "-B", Path(__file__).with_name("torch_gpu.py"), *timed], {})
        try:
            run_cmake(self.report, command)
            build(self.report, "test_cuda", "bench")
        finally:
            if peer:
                status, output = peer.finish(min(enough - time.monotonic(), self.report.seconds_left()))
                self.report.torch_output += output + "\n"
                self.report.log(peer.command, output)
                versions = "".join(re.findall(r"^PyTorch .*", output, re.MULTILINE))
                self.report.add("PyTorch", versions + ("" if status == 0 else " It did not finish; see checks.log"))
            elif not torch:
                self.report.add("PyTorch", "not run: no Python on the path has it")

    def torch_times(self) -> list[dict[str, Any]]:
        return list(map(json.loads, re.findall(r'^{"name".*}$', self.report.torch_output, re.MULTILINE)))

    def program(self, name: str) -> Path:
        if not self.emulated:
            return BUILD / "bin" / name
        return self.emulated / ("test_cuda_emulated" if name == "test_cuda" else f"emulated_{name}")

    def test_suite(self, suite: str, title: str, **environment: str) -> bool:
        command = [self.program("test_cuda"), f"--test-suite={suite}"]
        passed, output = self.report.run(title, command, 600 if self.emulated else PATIENCE, **environment)
        if passed:
            self.report.add(title, "not run: it is not installed" if re.search(r"cases: +0 ", output) else "passed")
        return passed

    def either_way(self, suite: str) -> None:
        """If the plain path passes where the usual one fails, the fault is in the kernels that it does without."""
        if not self.test_suite(suite, f"Tests of {suite}") or suite == "ops":
            self.test_suite(suite, f"Tests of {suite}, plain path", POSTA_CUDA_PLAIN="1")

    def ops(self) -> None:
        self.either_way("ops")

    def training(self) -> None:
        self.either_way("training")

    def nccl(self) -> None:
        self.test_suite("nccl", "NCCL with one rank")

    def bench(self, title: str, *flags: object, **environment: str) -> str:
        sizes = ["--seconds", 0, "--channels", 2, "--side", 17, "--batch", 2] if self.emulated else []
        return self.report.run(
            title, [self.program("bench"), "--device", "cuda", *flags, *sizes], PATIENCE, **environment
        )[1]

    def times(self, title: str, flags: list[str], **environment: str) -> dict[str, float]:
        output = self.bench(title, *flags, *([] if self.emulated else ["--seconds", 0.3]), **environment)
        return {name: float(taken) for name, taken in re.findall(r"^(\w+): (\S+) ms a step", output, re.MULTILINE)}

    def speed(self) -> None:
        lines = self.torch_times()
        for precision, flags in PRECISIONS.items():
            ours = self.times(f"Timing, {precision}", flags)
            plain = self.times(f"Timing the plain path, {precision}", flags, POSTA_CUDA_PLAIN="1")
            for name, aim in AIMS.items():
                parts = [
                    f"{way}{times[name]:.3g} ms" for way, times in (("", ours), ("plain ", plain)) if name in times
                ]
                for theirs in (line for line in lines if (line["name"], line["tf32"]) == (name, bool(flags))):
                    parts.append(f"PyTorch eager {theirs['eager']:.3g} ms, as a graph {theirs['graph']:.3g} ms")
                    if name in ours:
                        ratio = theirs["graph"] / ours[name]
                        parts.append(f"ratio {ratio:.2f}" + ("" if ratio >= aim else f", **below {aim}**"))
                self.report.add(f"A step of `{name}`, {precision}", "; ".join(parts) or "not timed")

    def kernels(self) -> None:
        page = "Microseconds in one step that is not replayed. Each includes the few that a launch takes.\n"
        for precision, flags in PRECISIONS.items():
            seconds = [] if self.emulated else ["--seconds", 0]
            trace = self.bench(f"Tracing, {precision}", *flags, "--no-replay", *seconds, POSTA_CUDA_TRACE="1")
            for versions in re.findall(r"^posta: versions: (.*)", trace, re.MULTILINE):
                self.report.add("Libraries", versions)
            for device in re.findall(r"^posta: device: (.*)", trace, re.MULTILINE):
                (self.report.out / "device.json").write_text(device + "\n")
            parts = re.split(r"^(\w+): \S+ ms a step\n", trace, flags=re.MULTILINE)
            for lines, name in zip(parts[::2], parts[1::2], strict=False):
                page += f"\n## {name}, {precision}\n\n{last_step(lines)}\n"
                page += "".join(f"- cuDNN's engine {one}\n" for one in re.findall(r"posta: engine: (.*)", lines))
            (self.report.out / "kernels.md").write_text(page)
        self.report.add("Time by kernel, and cuDNN's engines", "see kernels.md")

    def train(self, title: str, task: str, *launcher: object, **environment: str) -> None:
        epochs, on_cpu, margin = TASKS[task]
        with tempfile.TemporaryDirectory() as out:
            command = [*launcher, self.program(task), "--device", "cuda", "--epochs", epochs, "--out", out]
            if self.report.run(title, command, PATIENCE, **environment)[0]:
                metrics = json.loads(Path(out, "metrics.json").read_text())
                result = f"MAE {metrics['mae']:.3g} in {metrics['seconds']:.1f} s; a CPU's is {on_cpu:.3g}"
                self.report.add(title, result if metrics["mae"] < margin * on_cpu else f"{FAILED}: {result}")

    def tasks(self) -> None:
        if not self.emulated:
            build(self.report, *TASKS)
        for task in ["boston"] if self.emulated else TASKS:
            self.train(f"`{task}`, {TASKS[task][0]} epochs", task)

    def ranks(self) -> None:
        title = "`boston` on two ranks"
        if not has_mpi():
            return self.report.add(title, "not run: MPI is not installed")
        if not self.emulated:
            build(self.report, "boston")
        return self.train(
            title, "boston", "mpirun", "-n", 2, EMULATOR_DEVICES="2", **dict.fromkeys(MPI_AS_ANY_USER, "1")
        )

    def sanitizer(self) -> None:
        for tool in ("memcheck", "racecheck"):
            title = f"Ops under compute-sanitizer's {tool}"
            # One test runs out of memory on purpose, which the sanitizer would count.
            flags = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
            if self.emulated or not shutil.which("compute-sanitizer"):
                self.report.add(title, "not run: it needs a GPU and the tool")
                continue
            command = ["compute-sanitizer", *flags, self.program("test_cuda"), "--test-suite=ops"]
            if self.report.run(title, command, 300, POSTA_NO_CUDA_CACHE="1")[0]:
                self.report.add(title, "passed")


def last_step(trace: str) -> str:
    """A table of the kernels from the last step's start. A step ends with the optimiser's update."""
    kernels = re.findall(r"^posta: kernel: (\S+) us (.*)", trace, re.MULTILINE)
    ends = [i + 1 for i, (_, name) in enumerate(kernels) if "AdamRule" in name]
    times: dict[str, float] = {}
    calls: Counter[str] = Counter()
    for microseconds, whole_name in kernels[ends[-2] if len(ends) > 1 else 0 :]:
        name = re.sub(r"\w+::", "", whole_name)
        times[name] = times.get(name, 0) + float(microseconds)
        calls[name] += 1
    rows = (f"| `{name}` | {calls[name]} | {times[name]:.1f} |\n" for name in sorted(times, key=lambda k: -times[k]))
    return "| Kernel | Calls | Time |\n|---|---|---|\n" + "".join(rows)


def main() -> int:
    parser = argparse.ArgumentParser("tools/gpu-check", description=__doc__)
    parser.add_argument("--out", type=Path, default=BUILD / "report", metavar="DIR", help="for table.md and the logs")
    parser.add_argument("--minutes", type=float, default=9, metavar="N", help="for everything (default 9)")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, help="only these, added to the last run's table")
    parser.add_argument("--emulated", type=Path, metavar="DIR", help="rehearse with the tests' programs: build/bin")
    flags = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = [check for check in CHECKS if check in (flags.checks or CHECKS)]
    state = (flags.out if flags.emulated else BUILD) / "results.json"
    report = Report(flags.out, state, flags.minutes, chosen, resumes=flags.checks is not None)
    checks = Checks(report, flags.emulated)
    report.rows.pop("Building", None)
    try:
        checks.prepare()
        for check in chosen:
            getattr(checks, check)()
            report.waiting.remove(check)
            report.write()
    except CannotRunError as error:
        report.add("Building", f"{FAILED}: {error}")
    except (OutOfTimeError, KeyboardInterrupt):
        pass
    print(f"\n{report.table()}\nThe table and the logs are in {flags.out}")
    return 1 if FAILED in report.table() else 2 if report.waiting else 0


if __name__ == "__main__":
    sys.exit(main())
