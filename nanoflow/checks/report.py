"""What a check returns, with the one rule for verdicts and the one rule for diagnoses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import wraps
from textwrap import wrap

import numpy as np

from ..arrays import Array, Data

type Miss = tuple[Data, Data]  # each probe's error, and the doubt: how much measuring may explain
type Repairs = Iterable[tuple[str, Miss]]  # a mistake, and the miss left once it is undone


@dataclass(repr=False)
class Report:
    """True in `assert` only if the check passed. Print it to read why.

    `verdict` is "passed", "failed" or "inconclusive". `mistake` is the diagnosis of a failure.
    `note` says what a pass does not prove, or what to try when the check cannot decide.
    """

    verdict: str = "passed"
    mistake: str = ""
    note: str = ""
    comparison: str = ""
    title: str = ""

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    ok = property(__bool__)

    def __repr__(self) -> str:
        lines = [wrap(text, 86) for text in (self.mistake, self.note, self.comparison)]
        return "\n  ".join(sum(lines, [f"{self.title}: {self.verdict.upper()}"]))


class Stop(Exception):
    """Ends a check at its first doubt or failure, with the report as its argument."""


def check(f: Callable[..., Report]) -> Callable[..., Report]:
    """Make f a check: it runs without NumPy's warnings, and a `Stop` becomes its report."""

    @wraps(f)
    def run(*args: Data, **kwargs: Data) -> Report:
        try:
            return replace(np.errstate(all="ignore")(f)(*args, **kwargs), title=f.__name__)
        except Stop as stop:
            return replace(stop.args[0], title=f.__name__)

    return run


def require(condition: Data, mistake: str) -> None:
    if not condition:
        raise Stop(Report("failed", mistake))


class Marker:
    """`advice` is what to try when it cannot decide. `probes` are named (n, k) arrays."""

    def __init__(self, tolerance: Data, advice: str, probes: dict[str, Array]) -> None:
        self.tolerance, self.advice, self.probes = tolerance, advice, probes

    def compare(self, what: str, miss: Miss, otherwise: str, repairs: Repairs = ()) -> Report:
        """Stop the check, unless no probe is wrong and most are right.

        A probe is right within the tolerance, wrong beyond tolerance + doubt, and else (NaN too)
        undecided: doubt can excuse, but never approve. A mistake is named only if undoing it
        repairs every wrong probe, and breaks none. To just slip under the tolerance is no repair.
        """
        (error, doubt), tolerance = np.atleast_1d(*miss), self.tolerance
        right, wrong = error <= tolerance, error > tolerance + doubt
        if not wrong.any():
            if right.mean() <= 0.5:
                raise Stop(Report("inconclusive", note=f"Could not compare {what}. {self.advice}"))
            return Report(note="" if right.all() else f"{np.sum(~right)} probes were undecided.")
        i = np.argmax(np.where(wrong, error, 0))
        line = f"Compared {what}: error {error[i]:.2g} > tolerance {tolerance:.2g}"
        for name, x in self.probes.items():
            line += f", {name} = {np.array2string(x[i], precision=3, threshold=8)}"
        for mistake, (left, new_doubt) in repairs:
            repaired = left <= np.minimum(tolerance + doubt, error / 10 + doubt / 3)
            if np.all(repaired[wrong]) and not np.any(left > tolerance + new_doubt):
                raise Stop(Report("failed", mistake, comparison=line))
        raise Stop(Report("failed", otherwise + self.locate(right, wrong), comparison=line))

    def locate(self, right: Array, wrong: Array) -> str:
        """The range of one quantity that holds every wrong probe, and the fewest right ones."""
        where, most = "", len(right) / 10
        for key, x in self.probes.items():
            columns = {f"{key}[{k}]": column for k, column in enumerate(x.T)}
            ends = {f"min {key}": x.min(1), f"max {key}": x.max(1), f"max |{key}|": abs(x).max(1)}
            for label, q in (columns | ends if len(columns) > 1 else {key: x[:, 0]}).items():
                low, high = q[wrong].min(), q[wrong].max()
                if (spared := np.sum(right & ((q < low) | (q > high)))) > most:
                    where, most = f"{label} is from {low:.3g} to {high:.3g}", spared
        return where and f" It is wrong on part of the space, where {where}."
