import inspect
import pickle
import subprocess
import sys

import autograd.numpy as np
import pytest
from autograd.misc import flatten

import nanoflow as nf
from nanoflow.snippet import FORMULAS

SETUP = """
import autograd.numpy
x, t = autograd.numpy.array([[0.3, -1.0], [2.0, 0.5], [1.0, 1.0]]), 0.4
mask, params = [True, False], [(x[:1], x[1]), (x[:2], x[2])]
def u(x, t): return t * x * x
def log_p(x, t): return -(t * x * x).sum(axis=1)
def halve(x): return x / 2, x[:, 0]
def both(flow): return [f(x) for f in flow]
"""
CALLS = {
    "adam_step": "adam_step(x, x)[0]",
    "additive_coupling": "both(additive_coupling(mask, abs))",
    "affine_coupling": "both(affine_coupling(mask, lambda z: (z, z)))",
    "alternating_masks": "[1.0 * m for m in alternating_masks(3, 2)]",
    "as_points": "as_points([[1, 2]])",
    "autograd_jacobian": "autograd_jacobian(abs, x)",
    "cfm_loss": "cfm_loss(u, x, 2 * x, t)",
    "continuity_rates": "continuity_rates(log_p, u, x, t)",
    "continuity_residual": "continuity_residual(log_p, u, x, t)",
    "coupling_jacobian": "coupling_jacobian(mask, lambda z: (z, z), x)",
    "diagonal_scaling": "both(diagonal_scaling(x[0]))",
    "divergence": "divergence(u, x, t)",
    "euler_step": "euler_step(u, x, t, 0.1)",
    "flow_log_prob": "flow_log_prob(halve, x)",
    "init_mlp": "init_mlp(0, [2, 3, 1])",
    "integrate": "integrate(u, x / 9)",
    "likelihood_terms": "likelihood_terms(halve, x)",
    "linear_path": "linear_path(x, 2 * x, t, 0.1, 0)",
    "marginal_flow": "marginal_flow(x, 2 * x)",
    "marginal_log_prob": "marginal_log_prob(x, t, x)",
    "marginal_velocity": "marginal_velocity(x, t, x)",
    "marginal_weights": "marginal_weights(x, t, x)",
    "merge": "merge(x[:, :1], x[:, 1:], mask)",
    "mlp": "mlp(params, x[:, :1])",
    "mlp_conditioner": "mlp_conditioner(params)(x[:, :1])",
    "nll_loss": "nll_loss(halve, x)",
    "normal_log_prob": "normal_log_prob(x)",
    "numerical_jacobian": "numerical_jacobian(abs, x)",
    "ode_flow": "both(ode_flow(lambda x, t: t * x, 2))",
    "ode_log_prob": "ode_log_prob(u, x / 9, 2)",
    "rk4_step": "rk4_step(u, x, t, 0.1)",
    "split": "split(x, mask)",
    "stack": "both(stack([(halve, halve)] * 2))",
    "swish": "swish(x)",
    "time_column": "time_column(t, x)",
    "trajectory": "trajectory(u, x / 9)",
}
RUNNER = """
import pickle, sys
sys.modules["nanoflow"] = None  # any import of it now fails
answers = {}
for name, (source, call) in pickle.load(sys.stdin.buffer).items():
    exec(source, scope := {})
    answers[name] = eval(call, scope)
pickle.dump(answers, sys.stdout.buffer)
"""


def test_every_formulas_snippet_runs_without_nanoflow_and_gives_the_librarys_answer(tmp_path):
    public = {name: getattr(nf, name) for name in nf.__all__}
    assert set(CALLS) == {n for n, f in public.items() if getattr(f, "__module__", "") in FORMULAS}
    jobs = {name: (nf.snippet(public[name]) + SETUP, call) for name, call in CALLS.items()}
    run = subprocess.run(
        [sys.executable, "-c", RUNNER], input=pickle.dumps(jobs), capture_output=True, cwd=tmp_path
    )
    assert run.returncode == 0, run.stderr.decode()
    exec(SETUP, public)
    for name, answer in pickle.loads(run.stdout).items():
        assert np.array_equal(flatten(answer)[0], flatten(eval(CALLS[name], public))[0]), name


def test_a_snippet_is_the_real_source_with_nothing_needless():
    text = nf.snippet(nf.rk4_step)
    assert text.endswith(inspect.getsource(nf.rk4_step))
    assert text.count("def ") == 1 and "autograd" not in text and "Flow" not in text


def test_helpers_come_once_and_before_their_callers():
    text = nf.snippet(nf.integrate, nf.rk4_step, nf.trajectory)
    assert text.count("def rk4_step") == text.count("def as_points") == 1
    assert text.index("Array =") < text.index("def rk4_step") < text.index("def integrate")
    assert "euler_step" not in text


@pytest.mark.parametrize("things", [(), (nf.fit_nice,), (nf.plots.field,), ("mlp",), (np.sin,)])
def test_only_formulas_have_snippets(things):
    with pytest.raises(ValueError, match="rk4_step"):
        nf.snippet(*things)
