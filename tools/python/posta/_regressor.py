"""`posta fit` as an estimator for scikit-learn."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from posta._fitting import Fit
from posta._library import Handle, warn
from posta._model import Model, Predictor
from posta._table import Columns, as_array, as_numbers_if_flags, columns_in, labels_in, names_in, table_of

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import NotFittedError
except ImportError:
    # It fits and predicts without scikit-learn too.
    BaseEstimator, RegressorMixin, NotFittedError = type("Estimator", (), {}), type("Scored", (), {}), ValueError

ColumnList: TypeAlias = str | Sequence[str | int] | None


class Regressor(Predictor, RegressorMixin, BaseEstimator):
    """A calibrated ensemble of networks for a table, which may have text, dates and gaps. Nothing needs tuning.

    effort: "low" takes about a third of the time of "normal", and "high" six times as long.
    members, steps: the ensemble's size, and the steps of its longest training run; by default they follow the rows.
    method: "posta" for posterior annealing, or another such as "nll".
    level: of the intervals, by default.
    conformal: holds a fifth of the rows out, for intervals with a guarantee.
    novelty: whether intervals widen away from the training rows.
    ignore, categorical, numeric, literal: columns to leave out, to read as categories or as numbers, and to take as
        written with any -999 or odd spellings. Each takes names, positions or a mask.
    progress: whether a fit of over two seconds shows a bar.

    After `fit`, `account_` says how each column was read, and `model_` is the `Model`.
    """

    def __init__(
        self,
        *,
        effort: Literal["low", "normal", "high"] = "normal",
        members: int = 5,
        steps: int | None = None,
        method: str = "posta",
        level: float = 0.95,
        conformal: bool = False,
        novelty: bool = True,
        ignore: ColumnList = None,
        categorical: ColumnList = None,
        numeric: ColumnList = None,
        literal: ColumnList = None,
        random_state: int | np.random.RandomState | None = 0,
        progress: bool = True,
    ) -> None:
        self.effort = effort
        self.members = members
        self.steps = steps
        self.method = method
        self.level = level
        self.conformal = conformal
        self.novelty = novelty
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.literal = literal
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, X: Any, y: Any, groups: Any = None, times: Any = None, weights: Any = None, **aliases: Any
    ) -> "Regressor":
        """Each of `groups`, `times` and `weights` has a value for each row, or is the name of one of X's columns.

        Rows of one group stay in one fold, so that intervals hold for new groups. With times, they hold for later
        rows; only a column of X is then also an input. A row of weight 2 is drawn twice as often as one of weight 1.
        `sample_weight` is taken for `weights`, but not declared: that would promise the very model of repeated rows.
        """
        if (alias := aliases.pop("sample_weight", None)) is not None:
            if weights is not None:
                raise TypeError("Regressor.fit() takes weights or sample_weight, and not both")
            weights = alias
        if aliases:
            raise TypeError(f"Regressor.fit() takes groups, times and weights, and no {next(iter(aliases))!r}")
        given_names, inputs = names_in(X), columns_in(X)
        require_rows(inputs, getattr(X, "shape", None))
        names = labels_in(X) or [f"x{position}" for position in range(len(inputs))]
        columns = dict(zip(names, inputs, strict=True))
        options = self._options(X, names)
        for name, cells in targets_in(y):
            if name in columns and ("ignore", name) not in options and np.array_equal(columns[name], cells):
                warn(f"X has the target {name!r} among its columns, so the model will only copy it")
            options.append(("target", add_column(columns, name, cells)))
        for option, cells in (("group", groups), ("time", times), ("weight", weights)):
            if cells is not None:
                name = cells if isinstance(cells, str) else add_column(columns, option, as_array(cells))
                options.append((option, name))
                if option == "time" and name not in names:
                    options.append(("ignore", name))

        self.model_ = Model(Fit(table_of(columns), options).result(self.progress))
        (self.account_,) = self.model_._described("account")
        self.n_features_in_ = len(names)
        self._names = names
        self._target_shape = as_array(y).shape[1:]
        if given_names:
            self.feature_names_in_ = np.array(given_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _options(self, X: Any, names: list[str]) -> list[tuple[str, object]]:
        plain = ("effort", "members", "steps", "method", "level", "conformal", "novelty")
        options: list[tuple[str, object]] = [(name, getattr(self, name)) for name in plain]
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int((seed or np.random.RandomState()).randint(2**31))
        options.append(("seed", seed))
        for option in ("ignore", "categorical", "numeric", "literal"):
            chosen = getattr(self, option)
            options += [(option, name) for name in ([] if chosen is None else chosen_names(option, chosen, names))]
        named = {column for option, column in options if option in ("ignore", "numeric")}
        types = zip(names, getattr(X, "dtypes", ()), strict=False)
        return options + [
            ("categorical", name) for name, kind in types if str(kind) == "category" and name not in named
        ]

    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("This Regressor is not fitted yet; call fit first.")
        return self.model_

    def _distribution(self, X: Any) -> tuple[Handle, tuple[int, ...]]:
        model = self._model()
        if not model._finds_inputs_in(X) and not (names_in(X) and hasattr(self, "feature_names_in_")):
            columns = columns_in(X)
            if len(columns) != self.n_features_in_:
                expected = f"{self.n_features_in_} features as input"
                raise ValueError(f"X has {len(columns)} features, but Regressor is expecting {expected}.")
            if hasattr(self, "feature_names_in_"):
                warn("X has no names for its columns, so they are taken in the order of the training frame's")
            X = dict(zip(self._names, columns, strict=True))
        prediction, shape = model._distribution(X)
        return prediction, shape[:1] + self._target_shape

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags


def chosen_names(option: str, chosen: Any, names: list[str]) -> list[str]:
    """From names, positions or a mask."""
    columns = [chosen] if np.ndim(chosen) == 0 else list(chosen)
    if any(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != len(names):
            raise ValueError(f"{option} is a mask of {len(columns)} values, and X has {len(names)} columns")
        return [name for name, is_chosen in zip(names, columns, strict=True) if is_chosen]
    for column in columns:
        if not isinstance(column, str) and not -len(names) <= column < len(names):
            raise ValueError(f"{option} has the position {column}, and X has {len(names)} columns")
    return [column if isinstance(column, str) else names[column] for column in columns]


def require_rows(inputs: list[Any], shape: object) -> None:
    if not inputs:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if len(inputs[0]) < 2:
        raise ValueError(f"X has {len(inputs[0])} sample(s), which is too few to learn from")


def targets_in(y: Any) -> list[tuple[str, Any]]:
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    cells = as_array(y)
    if cells.ndim == 1:
        name = getattr(y, "name", None)
        return [(name if name and isinstance(name, str) else "y", cells)]
    if cells.ndim != 2 or cells.shape[1] == 0:
        raise ValueError(f"y has shape {cells.shape}, and must have a value or a row of values for each of X's rows")
    return list(zip(names_in(y) or [f"y{i}" for i in range(cells.shape[1])], cells.T, strict=True))


def add_column(columns: Columns, name: str, cells: Any) -> str:
    while name in columns:
        name += "'"
    columns[name] = as_numbers_if_flags(cells)
    return name
