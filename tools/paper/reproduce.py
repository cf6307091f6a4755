"""Runs the paper's experiments, and writes their tables and figures. Started again, it skips finished runs."""

import argparse
import signal
import sys
from dataclasses import replace
from pathlib import Path

from experiments import EXPERIMENTS, QUICK, Part
from markdown import as_csv, refreshed
from ranks import RANK, count_cores, one_at_a_time
from runner import Runner, claim_folder
from runs import Study
from tasks import QUICK_BUDGETS, TASKS, Task, UserError

PROGRAMS = [task.program for task in TASKS]

KEY = """\
Test figures, with sigma unscaled except in the recalibrated column; for MRI inside the head, except PSNR and SSIM.
± is the standard error over splits or seeds, and brackets hold the paper's figure.
† marks a run whose validation MAE fell by over 1% in its last quarter."""


def for_task(words: str) -> tuple[str, str]:
    program, _, value = words.partition("=")
    if program not in PROGRAMS or not value:
        raise argparse.ArgumentTypeError(f"'{words}' is not TASK=VALUE with one of {', '.join(PROGRAMS)}")
    return program, value


def count(words: str) -> int:
    if not words.isdecimal() or int(words) < 1:
        raise argparse.ArgumentTypeError(f"'{words}' is not a whole number above 0")
    return int(words)


def path_for_task(words: str) -> tuple[str, Path]:
    program, value = for_task(words)
    return program, Path(value).expanduser()


def count_for_task(words: str) -> tuple[str, int]:
    program, value = for_task(words)
    return program, count(value)


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/reproduce", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--quick", action="store_true", help="tiny budgets and no tuning, to see it work in a few minutes")
    add("--only", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=f"some of {', '.join(EXPERIMENTS)}")
    add("--tasks", nargs="+", choices=PROGRAMS, metavar="TASK", help=f"some of {', '.join(PROGRAMS)}")
    for flag, kind, value, about in (
        ("--data", path_for_task, "PATH", "as the task's own --data; by default bundled or generated"),
        ("--test", path_for_task, "PATH", "as the task's own --test"),
        ("--epochs", count_for_task, "N", "every network's budget"),
        ("--repeats", count_for_task, "N", "the number of seeds or splits"),
    ):
        add(flag, type=kind, nargs="+", action="extend", default=[], metavar=f"TASK={value}", help=about)
    add("--preset", choices=("quick", "full"), default="quick", help="the size of the networks (default quick)")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--jobs", type=count, help="runs at a time on each rank (default: one a core, or with cuda one)")
    add("--out", type=Path, help="default runs/reproduce, or runs/reproduce-quick")
    add("--no-runs", action="store_true", help="only write what the finished runs give")
    add("--page", type=Path, help="also refresh the tables and figures that this Markdown page marks or links to")
    add("--programs", type=Path, metavar="DIR", help="where the task programs are, instead of building them")
    return parser.parse_args()


def configured(task: Task, flags: argparse.Namespace) -> Task:
    repeats, epochs = QUICK_BUDGETS[task.program] if flags.quick else (task.repeats, task.epochs)
    return replace(
        task,
        repeats=dict(flags.repeats).get(task.program, repeats),
        epochs=dict(flags.epochs).get(task.program, epochs),
        preset=flags.preset,
    ).with_data(dict(flags.data).get(task.program), dict(flags.test).get(task.program))


def write_results(parts: list[Part], folder: Path) -> None:
    sections = [f"# Results\n\n{KEY}"]
    for part in parts:
        if not isinstance(part.content, str):
            part.content.savefig(folder / f"{part.name}.png", dpi=100)
        body = part.content if isinstance(part.content, str) else f"![{part.title}]({part.name}.png)"
        sections.append(f"## {part.title}\n\n{body}")
    (folder / "results.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def refresh_page(page: Path, parts: list[Part], folder: Path) -> None:
    """The pictures that it shows, and the tables that it links to as CSV, are in a folder of its own name."""
    words = page.read_text(encoding="utf-8")
    for part in parts:
        name = f"{part.name}.csv" if isinstance(part.content, str) else f"{part.name}.png"
        if f"({page.stem}/{name})" in words:
            page.with_suffix("").mkdir(exist_ok=True)
            content = as_csv(part.content).encode() if isinstance(part.content, str) else (folder / name).read_bytes()
            (page.with_suffix("") / name).write_bytes(content)
    tables = {part.name: part.content for part in parts if isinstance(part.content, str)}
    page.write_text(refreshed(words, tables), encoding="utf-8")


def reproduce(flags: argparse.Namespace) -> None:
    if flags.page and not flags.page.is_file():
        raise UserError(f"{flags.page}: there is no such page")
    out = flags.out or Path("runs/reproduce-quick" if flags.quick else "runs/reproduce")
    study = Study(
        out, [configured(task, flags) for task in TASKS if task.program in (flags.tasks or PROGRAMS)], flags.quick
    )
    names = flags.only or (QUICK if flags.quick else EXPERIMENTS)
    experiments = [experiment for name, experiment in EXPERIMENTS.items() if name in names]

    for task in dict.fromkeys(run.task.program for experiment in experiments for run in experiment.needs(study)):
        with one_at_a_time(out):
            claim_folder(out, *study.task(task))

    runner = Runner(flags.programs, flags.device, flags.jobs or (1 if flags.device == "cuda" else count_cores()))
    while not flags.no_runs:
        needed = {run.folder: run for experiment in experiments for run in experiment.needs(study) if not run.ended}
        if not needed:
            break
        runner.finish(list(needed.values()))
    if RANK != 0:
        return

    parts = [part for experiment in experiments for part in experiment.parts(study)]
    if not parts:
        raise UserError("nothing to show: table2 needs super_resolution, figure6 mri, and figure5 more than boston")
    out.mkdir(parents=True, exist_ok=True)
    write_results(parts, out)
    if flags.page:
        refresh_page(flags.page, parts, out)
    print(f"The tables and figures are in {out / 'results.md'}")


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    try:
        reproduce(read_flags())
    except (UserError, OSError) as error:
        print(f"tools/reproduce: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tools/reproduce: interrupted; the same command goes on from here", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
