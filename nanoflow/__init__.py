"""Flow matching and coupling flows: one equation, one function, one test.

Points are (n, d) arrays. t = 0 is noise and t = 1 is data. A flow is a pair (to_data, to_noise).
"""

from . import datasets, plots
from .adam import adam_step
from .arrays import as_points, time_column
from .change_of_variables import (
    flow_log_prob,
    likelihood_terms,
    nll_loss,
    normal_log_prob,
    ode_flow,
    ode_log_prob,
    stack,
)
from .checks.answer import check_answer
from .checks.bijection import check_bijection
from .checks.continuity import check_continuity
from .checks.density import check_density
from .checks.path import check_path
from .checks.report import Report
from .checks.solver import check_solver
from .continuity import continuity_rates, continuity_residual
from .coupling import (
    additive_coupling,
    affine_coupling,
    alternating_masks,
    coupling_jacobian,
    diagonal_scaling,
    merge,
    mlp_conditioner,
    split,
)
from .flow_matching import cfm_loss, linear_path
from .jacobian import autograd_jacobian, divergence, numerical_jacobian
from .marginal import marginal_flow, marginal_log_prob, marginal_velocity, marginal_weights
from .mlp import init_mlp, mlp, swish
from .models.coupling import CouplingModel, fit_nice, fit_realnvp
from .models.flow_matching import FlowMatchingModel, fit_flow_matching
from .models.model import Model, fit_gaussian
from .models.training import train
from .ode import euler_step, integrate, rk4_step, trajectory
from .snippet import snippet

__all__ = [
    "CouplingModel", "FlowMatchingModel", "Model", "Report", "adam_step", "additive_coupling",
    "affine_coupling", "alternating_masks", "as_points", "autograd_jacobian", "cfm_loss",
    "check_answer",
    "check_bijection", "check_continuity", "check_density", "check_path", "check_solver",
    "continuity_rates", "continuity_residual", "coupling_jacobian", "datasets", "diagonal_scaling",
    "divergence", "euler_step", "fit_flow_matching", "fit_gaussian", "fit_nice", "fit_realnvp",
    "flow_log_prob", "init_mlp", "integrate", "likelihood_terms", "linear_path", "marginal_flow",
    "marginal_log_prob", "marginal_velocity", "marginal_weights", "merge", "mlp",
    "mlp_conditioner", "nll_loss", "normal_log_prob", "numerical_jacobian", "ode_flow",
    "ode_log_prob", "plots", "rk4_step", "snippet", "split", "stack", "swish", "time_column",
    "train", "trajectory",
]  # fmt: skip
