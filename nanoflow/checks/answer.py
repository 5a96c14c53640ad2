"""Check numbers against expected ones, for exercises that no other check fits."""

import numpy as np
from numpy.typing import ArrayLike

from .report import Report


@np.errstate(all="ignore")
def check_answer(
    answer: ArrayLike, expected: ArrayLike, hint: str, tolerance: float = 1e-4
) -> Report:
    """Check that two arrays agree to within tolerance · (1 + |expected|); if not, give the hint.

    >>> check_answer([-1, -2], [1, 2], hint="See the second equation.").mistake
    'The answer is -1 times the expected one. See the second equation.'
    """
    report = Report("check_answer")
    got, want = np.asarray(answer, float), np.asarray(expected, float)
    if got.shape != want.shape:
        return report.fail(f"The answer has shape {got.shape}, not {want.shape}. {hint}")
    got, want = got.ravel(), want.ravel()
    allowed, pairs = tolerance * (1 + np.abs(want)), np.column_stack([got, want])
    if report.compare("the answer", np.abs(got - want), allowed, pairs, "[yours, expected]"):
        return report
    factor = got @ want / (want @ want)
    if factor and len(want) > 1 and np.all(np.abs(got / factor - want) <= allowed):
        return report.fail(f"The answer is {factor:.3g} times the expected one. {hint}")
    return report.fail(f"The numbers differ. {hint}")
