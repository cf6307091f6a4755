"""The five tasks: their data, their budgets and how often a run is repeated."""

import re
from dataclasses import dataclass, replace
from pathlib import Path


class UserError(Exception):
    """An error that is shown to the user without a traceback."""


@dataclass(frozen=True)
class Task:
    program: str
    title: str
    repeats: int
    epochs: int
    # What the tuned rows try beside the program's own.
    other_rates: tuple[float, float]
    other_beta2: float = 0.99
    predicts_one_number: bool = False
    preset: str = "quick"
    data: Path | None = None
    test: Path | None = None

    @property
    def split_file(self) -> Path | None:
        """A line for each standard split of `data.txt`, with its test rows counted from 0."""
        return self.data / "test_rows.txt" if self.program == "boston" and self.data and self.data.is_dir() else None

    @property
    def is_the_papers(self) -> bool:
        """`boston` and `lorenz` take any table or series, which only its name shows to be the paper's."""
        return self.program not in ("boston", "lorenz") or not self.data or self.program in self.data.name.lower()

    def with_data(self, data: Path | None, test: Path | None) -> "Task":
        for path in (data, test):
            if path and not path.exists():
                raise UserError(f"{path}: there is no such file or folder")
        task = replace(self, data=data and data.resolve(), test=test and test.resolve())
        if data and not task.is_the_papers:
            task = replace(task, title=re.sub(r"[^\w. -]", "_", data.resolve().name))
        if not task.split_file:
            return task
        if test:
            raise UserError(f"{data} has its own test rows, so it takes no --test")
        return replace(task, repeats=min(task.repeats, len(read_splits(task.split_file))))

    def data_flags(self, repeat: int, folder: Path) -> list[str]:
        """A standard split is written into the run's folder."""
        data, test = self.data, self.test
        if self.split_file:
            data, test = folder / "train.txt", folder / "test.txt"
            for path, rows in zip((data, test), read_splits(self.split_file)[repeat], strict=True):
                path.write_text("\n".join(rows) + "\n")
        return [*(["--data", str(data)] if data else []), *(["--test", str(test)] if test else [])]


def read_lines(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise UserError(f"{path}: cannot read it; a folder of splits holds data.txt and test_rows.txt") from error


def read_splits(path: Path) -> list[tuple[list[str], list[str]]]:
    """The training and test rows of each."""
    rows = read_lines(path.with_name("data.txt"))
    splits = []
    for number, line in enumerate(read_lines(path), 1):
        words = line.replace(",", " ").split()
        for word in words:
            if not word.isdecimal() or int(word) >= len(rows):
                raise UserError(f"{path}: split {number} has '{word}', which is no row from 0 to {len(rows) - 1}")
        tested = {int(word) for word in words}
        splits.append(([row for i, row in enumerate(rows) if i not in tested], [rows[i] for i in sorted(tested)]))
    if not splits:
        raise UserError(f"{path}: the file is empty")
    return splits


TASKS = (
    Task("boston", "Boston housing", 20, 400, (0.0025, 0.01), other_beta2=0.95, predicts_one_number=True),
    Task("lorenz", "Lorenz denoising", 3, 20, (0.005, 0.02)),
    Task("molecules", "Molecules", 1, 8, (0.00125, 0.005), predicts_one_number=True),
    Task("super_resolution", "Super-resolution", 1, 30, (0.001, 0.004)),
    Task("mri", "MRI translation", 1, 40, (0.003, 0.012)),
)

# Repeats and epochs.
QUICK_BUDGETS = {
    "boston": (3, 100),
    "lorenz": (1, 4),
    "molecules": (1, 2),
    "super_resolution": (1, 3),
    "mri": (1, 3),
}
