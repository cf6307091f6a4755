"""CatBoost and LightGBM as a careful user would run them: with their defaults, stopped early on a tenth of the rows."""

import os
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import TypeAlias

import catboost
import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
# Means, and quantiles [rows, LEVELS].
Forecast = tuple[Array, Array]
Predictor = Callable[[pd.DataFrame, pd.DataFrame], Forecast]

# The ends of the 95% interval, around the middles of ten equal slices.
LEVELS = np.array([0.025, *(np.arange(10) + 0.5) / 10, 0.975])
PATIENCE = 50


def with_calendar(table: pd.DataFrame) -> pd.DataFrame:
    """Text becomes categories, and a column of dates its age and its place in the year, week and day."""
    columns = {}
    for number, (_, cells) in enumerate(table.items()):
        if pd.api.types.is_numeric_dtype(cells):
            columns[f"x{number}"] = cells.astype(float)
        elif (dates := pd.to_datetime(cells, format="ISO8601", errors="coerce")).count() == cells.count():
            columns[f"x{number}"] = (dates - dates.min()).dt.total_seconds()
            columns |= {f"x{number}_{part}": getattr(dates.dt, part) for part in ("dayofyear", "weekday", "hour")}
        else:
            columns[f"x{number}"] = cells.fillna("").astype(str).astype("category")
    return pd.DataFrame(columns)


class Task:
    """With a standardised target, which some of the losses need."""

    def __init__(self, train: pd.DataFrame, test: pd.DataFrame) -> None:
        inputs = with_calendar(pd.concat([train, test], ignore_index=True).iloc[:, :-1])
        targets = train.iloc[:, -1].to_numpy(float)
        self.offset, self.scale = targets.mean(), targets.std()
        stops = np.arange(len(train)) % 10 == 0
        rows = inputs[: len(train)], (targets - self.offset) / self.scale
        self.fit = rows[0][~stops], rows[1][~stops]
        self.stop = rows[0][stops], rows[1][stops]
        self.new = inputs[len(train) :]

    def catboost(self, loss: str, **options: float) -> Callable[[pd.DataFrame], Array]:
        model = catboost.CatBoostRegressor(
            loss_function=loss, thread_count=os.cpu_count(), silent=True, allow_writing_files=False, **options
        )
        categories = list(self.new.select_dtypes("category"))
        model.fit(*self.fit, cat_features=categories, eval_set=self.stop, early_stopping_rounds=PATIENCE)
        return lambda rows: np.asarray(model.predict(rows))

    def lightgbm(self, objective: str, **options: float) -> Callable[[pd.DataFrame], Array]:
        model = lightgbm.train(
            {"objective": objective, "learning_rate": 0.05, "verbose": -1, "early_stopping_round": PATIENCE, **options},
            lightgbm.Dataset(*self.fit),
            num_boost_round=1000,
            valid_sets=[lightgbm.Dataset(*self.stop)],
        )
        return lambda rows: np.asarray(model.predict(rows))

    def with_held_out_errors(self, predict: Callable[[pd.DataFrame], Array]) -> Forecast:
        means = predict(self.new)
        return means, np.add.outer(means, np.quantile(self.stop[1] - predict(self.stop[0]), LEVELS))


def from_quantiles(quantiles: Array) -> Forecast:
    quantiles = np.sort(quantiles)
    return quantiles[:, 1:-1].mean(1), quantiles


def catboost_gaussian(task: Task) -> Forecast:
    means, variances = task.catboost("RMSEWithUncertainty", learning_rate=0.05)(task.new).T
    return means, means[:, None] + np.outer(np.sqrt(variances), list(map(NormalDist().inv_cdf, LEVELS)))


def catboost_quantile(task: Task) -> Forecast:
    loss = "MultiQuantile:alpha=" + ",".join(f"{level:g}" for level in LEVELS)
    return from_quantiles(task.catboost(loss, learning_rate=0.05)(task.new))


def lightgbm_quantile(task: Task) -> Forecast:
    return from_quantiles(np.column_stack([task.lightgbm("quantile", alpha=level)(task.new) for level in LEVELS]))


def in_own_units(form: Callable[[Task], Forecast], train: pd.DataFrame, test: pd.DataFrame) -> Forecast:
    task = Task(train, test)
    means, quantiles = form(task)
    return task.offset + task.scale * means, task.offset + task.scale * quantiles


FORMS: dict[str, Callable[[Task], Forecast]] = {
    "CatBoost, squared error": lambda task: task.with_held_out_errors(task.catboost("RMSE")),
    "CatBoost, Gaussian": catboost_gaussian,
    "CatBoost, quantiles": catboost_quantile,
    "LightGBM, squared error": lambda task: task.with_held_out_errors(task.lightgbm("l2")),
    "LightGBM, quantiles": lightgbm_quantile,
}
PEERS: dict[str, Predictor] = {name: partial(in_own_units, form) for name, form in FORMS.items()}
