"""Every tuned number of the fits. Tutorial 12 shows what they buy, and the benchmarks measure it.

Several grow with a table's `detail`, n^(1 / (d + 4)) for n rows in d dimensions. By Scott's rule,
that is how fine a structure the rows can show.
"""

# The table
MANY_ROWS = 20_000  # more rows than this show no detail that so small a network can learn
HELD_OUT = 0.2  # of the distinct rows: with less, a small table cannot say when to stop
DRAWS = 2000  # the most rows to hold out, to fill in, or to place the fence: more is only slower
VALUE_BLUR = 0.1  # of the gap between repeated values: no infinite spike, yet levels stay apart
JITTER = 0.4  # of the gaps between a row's neighbours: less leaves rows to memorise, more blurs
RIDGE = 0.1  # the least that a network sees of any direction, or more if the tails are heavy

# Both families
WIDTH = 44  # hidden units, plus one for each column. Deep stacks trade some for a larger batch
SHARPNESS = 0.5  # × detail: the scale of the first weights and waves. Fine bends are slow to learn
LR = 0.0055  # × detail: many rows bear long strides, where few rows are soon memorised
BATCH = 512  # rows: fewer would save little beside the cost of tracing a step

# The loop
WARM_UP = 0.05  # of the steps: Adam's first, blind steps would tear a deep stack
TIE = 0.02  # of the gain so far: held-out losses this close are noise, so later weights win
CHECK_EVERY = 25  # steps between held-out checks; the weights are averaged over as many
PATIENCE = 0.4  # of the steps: give up after this long without a better held-out loss

# Flow matching
FIELD_STEPS = 800  # enough for the large toys, in a few seconds
DEPTH = 3  # hidden layers: fewer cannot follow thin shapes
WAVES = 96  # enough to cover the frequencies of a toy's detail
WAVE_HEIGHT = 0.3  # the waves add detail, but must not drown x itself
PULL = 5  # × t²: the fastest that the network's scale may shrink or grow x. Unbounded, it blows up
ODE_TOLERANCE = 5e-4  # how far more RK4 steps may still move a point, in whitened units

# Couplings
COUPLING_STEPS = 280  # fewer, since each runs through every layer
LAYERS = 7  # × √detail: depth unties fine shapes, but leaves holes between few rows
NICE = 1.5  # × the layers and the first blur: without β, mass is slow to shift between clusters
LAST_BLUR = 3.5  # × √d ÷ n: few rows in many columns leave wide holes for the blur to fill
LUCK = 3  # nats, over all held-out rows: chance gains that much with probability e⁻³, or 5%
