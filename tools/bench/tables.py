"""Compares posta fit with CatBoost and LightGBM on a folder of CSV tables, targets last, and prints Markdown.

Fifths of the rows are tested in turn, until 500 rows have been. A peer's score is that of its best form on the table.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tree_peers import LEVELS, PEERS, Forecast, Predictor

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools" / "paper"))

from markdown import table  # noqa: E402

Scores = dict[str, float]


def by_posta(program: Path, flags: list[str], train: pd.DataFrame, test: pd.DataFrame) -> Forecast:
    def run(*arguments: str, rows: pd.DataFrame) -> str:
        given = rows.to_csv(index=False)
        result = subprocess.run([program, *arguments], input=given, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return result.stdout

    with tempfile.TemporaryDirectory() as folder:
        run("fit", "--out", f"{folder}/model", *flags, rows=train)
        levels = ",".join(f"{level:g}" for level in LEVELS)
        found = pd.read_csv(io.StringIO(run("predict", f"{folder}/model", "--quantiles", levels, rows=test)))
    return found.iloc[:, 0].to_numpy(), found.iloc[:, -len(LEVELS) :].to_numpy()


def scores_of(predict: Predictor, rows: pd.DataFrame) -> Scores:
    rows = rows.sample(frac=1, random_state=0)
    fifths = np.arange(len(rows)) * 5 // len(rows)
    tested = [fifths == fifth for fifth in range(5) if (fifths < fifth).sum() < 500]
    began = time.monotonic()
    forecasts = [predict(rows[~held], rows[held]) for held in tested]
    seconds = (time.monotonic() - began) / len(tested)
    means, quantiles = (np.concatenate(part) for part in zip(*forecasts, strict=True))
    targets = rows.iloc[: len(means), -1].to_numpy(float)
    excess = quantiles - targets[:, None]

    def coverage(low: float, high: float) -> float:
        lower, upper = (excess[:, np.isclose(LEVELS, level)] for level in (low, high))
        return float(np.mean((lower <= 0) & (upper >= 0)))

    return {
        "crps": float(2 * (excess * ((excess > 0) - LEVELS))[:, 1:-1].mean()),
        "rmse": float(np.sqrt(np.mean((means - targets) ** 2))),
        "50%": coverage(0.25, 0.75),
        "95%": coverage(0.025, 0.975),
        "seconds": seconds,
    }


def compared(ours: Scores, peers: dict[str, Scores]) -> dict[str, float]:
    ratios = {
        f"{score.upper()} over {peer}'s": ours[score] / min(peers[form][score] for form in peers if peer in form)
        for peer in ("CatBoost", "LightGBM")
        for score in ("crps", "rmse")
    }
    coverages = {f"{level} intervals hold": ours[level] for level in ("50%", "95%")}
    return (
        ratios
        | coverages
        | {"Seconds": ours["seconds"], "CatBoost's, for quantiles": peers["CatBoost, quantiles"]["seconds"]}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flags go to posta fit.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--posta", type=Path, default=ROOT / "build/bin/posta")
    parser.add_argument("--peers", type=Path, default=Path("runs/tables"), help="keeps their scores, by table name")
    flags, fit_flags = parser.parse_known_args()
    paths = sorted([*flags.folder.glob("*.csv"), *flags.folder.glob("*.csv.gz")])
    if not paths:
        parser.error(f"{flags.folder} has no .csv or .csv.gz file")
    flags.peers.mkdir(parents=True, exist_ok=True)
    results = {}
    for path in paths:
        name = path.name.rpartition(".csv")[0]
        rows = pd.read_csv(path)
        rows = rows[rows.iloc[:, -1].notna()]
        if not (kept := flags.peers / f"{name}.json").exists():
            kept.write_text(json.dumps({form: scores_of(predict, rows) for form, predict in PEERS.items()}))
        ours = scores_of(partial(by_posta, flags.posta, fit_flags), rows)
        results[f"{name}, {len(rows):,}"] = compared(ours, json.loads(kept.read_text()))
    figures = pd.DataFrame(results).T
    figures.loc["Median"] = figures.median()
    lines = [
        [str(name), *(f"{x:.2f}" for x in row[:-2]), *(f"{x:.1f}" for x in row[-2:])]
        for name, row in figures.iterrows()
    ]
    print(table(["Table, rows", *figures.columns], lines))


if __name__ == "__main__":
    main()
