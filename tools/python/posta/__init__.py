"""Deep regression with calibrated uncertainty.

model = posta.Regressor().fit(X, y)
lower, upper = model.predict_interval(X_new, 0.95)
"""

import typing as _typing

from posta import _library
from posta._library import instruction_set, set_num_threads
from posta._model import Model, load

if _typing.TYPE_CHECKING:
    from posta._regressor import Regressor

__all__ = ["Model", "Regressor", "instruction_set", "load", "set_num_threads"]
__version__: str = _library.library.posta_version().decode()


def __dir__() -> list[str]:
    return [*globals(), "Regressor"]


def __getattr__(name: str) -> _typing.Any:
    # scikit-learn takes a second to import, which the command should not pay.
    if name == "Regressor":
        from posta._regressor import Regressor

        return Regressor
    raise AttributeError(f"module 'posta' has no attribute {name!r}")
