"""Check numbers against expected ones, for exercises that no other check fits."""

import numpy as np

from .probing import common_factor
from .report import Report, check, require


@check
def check_answer(answer: object, expected: object, hint: str, tolerance: float = 1e-4) -> Report:
    """Check that two arrays agree to a relative tolerance; if not, give the hint, never the answer.

    An entry far below the largest gets a little more room, and an expected 0 gets `tolerance`.

    >>> check_answer([-1, -2], [1, 2], hint="See the second equation.").mistake
    'The answer is -1 times the expected one. See the second equation.'
    """
    got, want = np.asarray(answer, float), np.asarray(expected, float)
    require(got.shape == want.shape, f"The answer has shape {got.shape}, not {want.shape}. {hint}")
    size = np.abs(np.nan_to_num(want, posinf=0, neginf=0))
    allowed = tolerance * np.where(size < 1e-14, 1, size + min(size.max(initial=0), 1) / 10)
    if np.allclose(got, want, rtol=0, atol=allowed):
        return Report()
    if np.ptp(got) and np.allclose(got / (factor := common_factor(got, want)), want, 0, allowed):
        return Report("failed", f"The answer is {factor:.3g} times the expected one. {hint}")
    return Report("failed", f"The numbers differ. {hint}")
