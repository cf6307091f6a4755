"""Numbers and tables as Markdown."""

import csv
import io
import math
import re
from statistics import fmean, stdev

MISSING = "\N{EM DASH}"


def signed(words: str) -> str:
    return re.sub(r"(?<!\w)-", "\N{MINUS SIGN}", words)


def estimate(values: list[float], decimals: int | None = None) -> str:
    """The mean, by default to three digits, and its standard error if there are several values."""
    if not values or not math.isfinite(mean := fmean(values)):
        return MISSING
    if decimals is None:
        decimals = max(2 - math.floor(math.log10(abs(mean))), 0) if mean else 0
    error = f" ± {stdev(values) / math.sqrt(len(values)):.{decimals}f}" if len(values) > 1 else ""
    return signed(f"{mean:.{decimals}f}{error}")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join([*cells, *[""] * (len(header) - len(cells))]) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def as_csv(part: str) -> str:
    """A table that `table` made, with any note below it as a last row."""
    lines, _, note = part.partition("\n\n")
    header, _, *rows = (
        [cell.strip().replace("**", "") for cell in line.split("|")[1:-1]] for line in lines.split("\n")
    )
    if note:
        rows.append([note.replace("`", ""), *[""] * (len(header) - 1)])
    words = io.StringIO()
    # A spreadsheet would take a leading sign for a formula.
    csv.writer(words, lineterminator="\n").writerows(
        [re.sub(r"^(?=[-+=@])", "'", cell.removeprefix("+")) for cell in row] for row in (header, *rows)
    )
    return words.getvalue()


def refreshed(page: str, parts: dict[str, str]) -> str:
    """A page with each part put between its <!-- NAME --> and the next <!-- end -->."""

    def fill(found: re.Match[str]) -> str:
        name = found[1]
        return f"<!-- {name} -->\n{parts[name]}\n<!-- end -->" if name in parts else found[0]

    return re.sub(r"<!-- (?!end )([\w-]+) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)
