"""Flow matching and coupling flows: one equation, one function, one test.

Points are (n, d) arrays. t = 0 is noise and t = 1 is data. A flow is a pair (to_data, to_noise).
"""

from . import datasets, plots
from .checks.answer import check_answer
from .checks.bijection import check_bijection
from .checks.continuity import check_continuity
from .checks.density import check_density
from .checks.field import check_field
from .checks.path import check_path
from .checks.pytorch import from_torch
from .checks.report import Report
from .checks.solver import check_solver
from .formulas.adam import adam_step
from .formulas.change_of_variables import flow_log_prob, likelihood_terms, nll_loss, normal_log_prob
from .formulas.change_of_variables import ode_flow, ode_log_prob, stack
from .formulas.continuity import continuity_rates, continuity_residual
from .formulas.coupling import additive_coupling, affine_coupling, alternating_masks
from .formulas.coupling import coupling_jacobian, diagonal_scaling, merge, mlp_conditioner, split
from .formulas.flow_matching import cfm_loss, linear_path
from .formulas.jacobian import autograd_jacobian, divergence, numerical_jacobian
from .formulas.marginal import marginal_flow, marginal_log_prob, marginal_velocity, marginal_weights
from .formulas.mlp import init_mlp, mlp, swish
from .formulas.ode import euler_step, integrate, rk4_step, trajectory
from .guards import as_points, time_column
from .models.coupling import CouplingModel, fit_nice, fit_realnvp
from .models.flow_matching import FlowMatchingModel, fit_flow_matching
from .models.model import Model, fit_gaussian
from .models.training import train
from .snippet import snippet

# So that help() lists them: every function and class above.
__all__ = ["datasets", "plots", *(name for name, value in globals().items() if callable(value))]
