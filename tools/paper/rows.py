"""The rows of each table, as flags for the task programs."""

from dataclasses import dataclass

from tasks import Task


@dataclass(frozen=True)
class Row:
    label: str
    # Validation data chooses among them. The first is the usual one.
    candidates: tuple[str, ...]


def row(label: str, common: str, *choices: str) -> Row:
    return Row(label, tuple(f"{common} {choice}".strip() for choice in choices or [""]))


def annealing(t2: tuple[float, float] | None, t3: tuple[float, float] | None) -> str:
    """Each temperature's start and end, or None for off."""
    return " ".join(
        f"--set {name}.start={ends[0]:g} --set {name}.end={ends[1]:g} --set {name}.cap=0" if ends else f"--{name} off"
        for name, ends in (("t2", t2), ("t3", t3))
    )


COOLING = (100, 0.001)
NLL = "--method nll"
EQUATION_4 = f"{annealing(COOLING, COOLING)} --set divide_loss=false --fit max_grad_norm=0"
PAPERS_ADAM = (
    "--lr 0.0002 --fit optimizer=adam --fit weight_decay=0 --fit warmup_steps=0 --fit momentum=0.9 --fit beta2=0.999"
)
RAW_TARGETS = "--fit standardize_targets=false"


def tuned(task: Task, method: str) -> Row:
    rates = ["", *(f"--lr {rate:g}" for rate in task.other_rates)]
    choices = (f"{rate} {beta2}".strip() for beta2 in ("", f"--fit beta2={task.other_beta2}") for rate in rates)
    return row(f"{method}, tuned", "" if method == "posta" else f"--method {method}", *choices)


def methods(task: Task) -> list[Row]:
    """Table 1."""
    # The anchors' pull is divided by the number of targets, so only on a small table does their scale matter.
    anchors = [2, 1, 4, 8] if task.program == "boston" else [2]
    rows = [
        row("posta", ""),
        tuned(task, "posta"),
        row("posta, Equation 4 as printed", EQUATION_4),
        row("nll", NLL),
        tuned(task, "nll"),
        row("beta-nll", "--method beta-nll"),
        row("faithful", "--method faithful"),
        row("dropout", "--method dropout", *(f"--set probability={rate}" for rate in (0.05, 0.01, 0.15))),
        row("concrete-dropout", "--method concrete-dropout"),
        row("ensemble", "--method ensemble"),
        row("ensemble, deterministic", "--method ensemble --set deterministic=true"),
        row("anchored-ensemble", "--method anchored-ensemble", *(f"--set prior_scale={scale}" for scale in anchors)),
        row("ttda", "--method ttda"),
    ]
    if task.predicts_one_number:
        rows += [
            row("quantile", "--method quantile", "", "--set sharpness_weight=0.02"),
            row("collaborating", "--method collaborating"),
        ]
    return rows


FULL_PRESET = [row("posta", ""), row("nll", NLL)]

# Table 2.
ABLATIONS = [
    row("T2 = 0, T3 = 0", NLL),
    row("T2 = 100, T3 = 0", annealing((100, 100), None)),
    row("T2 = 0, T3 = 100", annealing(None, (100, 100))),
    row("T2 ↓, T3 = 0", annealing(COOLING, None)),
    row("T2 = 0, T3 ↓", annealing(None, COOLING)),
    row("T2 ↓, T3 ↓", annealing(COOLING, COOLING)),
    row("T2 ↓, T3 ↓, Gaussian prior", f"{annealing(COOLING, COOLING)} --prior gaussian", "", "--prior-scale 0.01"),
    row("T2 ↓, T3 ↓, Laplace prior", f"{annealing(COOLING, COOLING)} --prior laplace", "", "--prior-scale 0.001"),
]


@dataclass(frozen=True)
class Duel:
    """A form of annealing, and the NLL with the same targets, optimiser and tuning."""

    targets: str
    annealing: Row
    nll: Row


def duels_on(task: Task) -> list[Duel]:
    # Unlike the other tasks, lorenz does not clip, and with raw targets its first steps would blow up.
    clipped = "--fit max_grad_norm=1" if task.program == "lorenz" else ""
    first, *others = (
        Duel(targets, row(label, f"{loss or clip} {units}"), row("nll", f"{NLL} {optimiser or clip} {units}"))
        for targets, units, clip in (("Standardised", "", ""), ("Raw", RAW_TARGETS, clipped))
        for label, loss, optimiser in (
            ("Our default", "", ""),
            ("Equation 4 as printed", EQUATION_4, ""),
            (
                "The same, both with the paper's Adam",
                f"{EQUATION_4} {PAPERS_ADAM}",
                f"{PAPERS_ADAM} --fit max_grad_norm=0",
            ),
        )
    )
    ours = Row("Our default, both tuned", tuned(task, "posta").candidates)
    return [first, Duel("Standardised", ours, tuned(task, "nll")), *others]


# Its mean learns by squared error alone.
SQUARED_ERROR = row("Squared error", "--method faithful")
PLAIN_NLL = row("NLL", NLL)

SCHEDULES = [
    row("The default: T2 100 → 30, capped", ""),
    row("Without the cap", "--set t2.cap=0"),
    row("T2 100 → 0.1", "--set t2.end=0.1"),
    row("The default, and T3 100 → 0.001", "--set t3.start=100 --set t3.end=0.001"),
    row("The paper's: both 100 → 0.001, no cap", annealing(COOLING, COOLING)),
]

ADAMW = "--fit optimizer=adamw"
# The first is what the others are measured against.
GAINS = [
    row("AdamW, NLL", f"{ADAMW} {NLL}"),
    row("AdamW, annealing", ADAMW),
    row("SOAP, NLL", NLL),
    row("SOAP, annealing: the default", ""),
    row("Muon, annealing", "--fit optimizer=muon"),
]
