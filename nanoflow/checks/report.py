"""What a check returns: the comparisons that it made, and the likely mistake."""

import textwrap
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array


@dataclass
class Comparison:
    """One comparison, at the point where its error is largest against its tolerance."""

    what: str
    error: float
    tolerance: float
    where: str

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        mark, sign = ("ok", "<=") if self.ok else ("FAIL", ">")
        numbers = f"error {self.error:.2g} {sign} tolerance {self.tolerance:.2g}"
        return f"  {mark:4}  {self.what}\n        {numbers}, {self.where}"


@dataclass(repr=False)
class Report:
    """True in `assert` if the check passed. Print it to read why.

    `mistake` is the diagnosis of a failure; `note` says what a pass does not prove.
    """

    title: str
    comparisons: list[Comparison] = field(default_factory=list)
    mistake: str = ""
    note: str = ""

    @property
    def ok(self) -> bool:
        return not self.mistake

    def compare(
        self, what: str, error: Array, tolerance: Array | float, points: Array, name: str
    ) -> bool:
        """Record the worst of one error per point, and say whether it is within tolerance."""
        error, tolerance = np.broadcast_arrays(error, tolerance)
        i = np.argmax(np.where(np.isinf(tolerance), -1, error / tolerance))  # NaN counts as worst
        point = np.array2string(points[i], formatter={"all": "{:.4g}".format}, threshold=8)
        where = f"worst at {name} = {point}"
        self.comparisons.append(Comparison(what, float(error[i]), float(tolerance[i]), where))
        return self.comparisons[-1].ok

    def fail(self, mistake: str) -> "Report":
        self.mistake = mistake
        return self

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = (
            "FAILED" if self.mistake else "PASSED, but see the note" if self.note else "PASSED"
        )
        lines = [f"{self.title}: {verdict}", *map(str, self.comparisons)]
        for label, text in [("Likely mistake", self.mistake), ("Note", self.note)]:
            if text:
                lines.append(textwrap.fill(f"{label}: {text}", 88, subsequent_indent="  "))
        return "\n".join(lines)
