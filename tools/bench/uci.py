"""Runs posta fit on each standard split of some tables, and prints the test figures as Markdown."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, stdev

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools" / "paper"))

from tasks import UserError, read_splits  # noqa: E402


def score(posta: Path, train: list[str], test: list[str], fit_flags: list[str]) -> dict[str, float]:
    def run(*arguments: str, rows: str) -> str:
        result = subprocess.run([posta, *arguments], input=rows, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise UserError(result.stderr)
        return result.stdout

    target = str(len(train[0].split()))
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        run("fit", "-", "--out", f"{folder}/model", *fit_flags, rows="\n".join(train))
        seconds = time.monotonic() - start
        predictions = run("predict", f"{folder}/model", "-", "--keep", target, rows="\n".join(test))
    return json.loads(run("evaluate", "-", "--json", rows=predictions))[target] | {"seconds": seconds}


def with_error(values: list[float]) -> str:
    return f"{fmean(values):.3f}" + (f" ± {stdev(values) / math.sqrt(len(values)):.3f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flags go to posta fit.")
    parser.add_argument("folders", nargs="+", type=Path, help="each with data.txt and test_rows.txt")
    parser.add_argument("--posta", type=Path, default=ROOT / "build/bin/posta")
    flags, fit_flags = parser.parse_known_args()
    print("| Table | RMSE | NLL | 95% coverage | Seconds a fit |\n|---|---|---|---|---|")
    for folder in flags.folders:
        runs = [score(flags.posta, train, test, fit_flags) for train, test in read_splits(folder / "test_rows.txt")]
        columns = {key: [run[key] for run in runs] for key in ("rmse", "nll", "within_bounds", "seconds")}
        cells = [with_error(columns[key]) for key in ("rmse", "nll")]
        cells += [f"{fmean(columns['within_bounds']):.3f}", f"{fmean(columns['seconds']):.1f}"]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
