"""Four 2-D toys with exact densities, and two real tables. CREDITS.md says whose the tables are."""

from .tables import PENGUIN_COLUMNS, digit_labels, digits, penguin_labels, penguins
from .toys import Checkerboard, Mixture, checkerboard, moons, ring, spiral
