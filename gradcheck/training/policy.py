"""Every threshold that `compare_training` judges by, and where it comes from.

A gap is the difference between the two runs, and a share is a gap divided by a size.
"""

from typing import NamedTuple

WORST_RESOLUTION = 0.5
"""A step is proven while gaps are below this share: from there on, a dropped term could hide."""

MEMORY = 10
"""Steps that count as recent: 1 / (1 - 0.9), the reach of the usual momentum."""
DECAY = 1 - 1 / MEMORY


class Arithmetic(NamedTuple):
    rounding: float
    """The share of its largest entry that computing a value afresh may get wrong. A long sum loses
    digits, but seldom more than two fifths of them: eps ** 0.6. Sums of 16-bit numbers are taken in
    float32, so there it is eps, times the dozen operations that a gradient passes through."""
    bias: float
    """The share by which rounding may scale a whole value alike at every step. In 16 bits that is
    a few rounded constants, 2 eps. Otherwise it is Adam's 1 - 0.999 ** t, whose cancellation
    leaves eps / 4 / 0.001 under a square root, in each of the two runs: 256 eps, and in float64
    4,096 eps, which costs nothing there and allows for 0.9999."""
    spread: float
    """The share of its norm by which the last layer's gradient may be off at every step. The
    roundings of a dozen operations add as squares: in 16 bits, 3 eps."""
    growth: float
    """How many times its recent size a gap may reach in one step. A gap that is inherited follows
    the curvature of each new batch; in 16 bits, each step's own steady rounding outweighs it."""


ARITHMETIC = {
    "float64": Arithmetic(2.0**-30, 2.0**-40, 2.0**-30, 30),
    "float32": Arithmetic(2.0**-14, 2.0**-15, 2.0**-14, 30),
    "float16": Arithmetic(12 * 2.0**-10, 2 * 2.0**-10, 3 * 2.0**-10, 8),
    "bfloat16": Arithmetic(12 * 2.0**-7, 2 * 2.0**-7, 3 * 2.0**-7, 6),
}

STORAGE = 4
"""In eps of a stored value: up to four roundings of half an eps in an update, in each run."""
CANCELLATION = 8
"""In eps of the largest gradient: what is left of a sum whose terms cancel, sqrt(64 terms)."""
SENSITIVITY = 30
"""How many times the weights' share a gradient may be off because of them, step after step: its
condition number, which is about the depth of a network times the size of its logits."""
GAIN = 4
"""How much an optimiser magnifies the share by which its gradient is off. Adam's m / sqrt(v)
doubles it, and one entry's step may be twice as long as the longest that was measured."""
NOISE = 0.25
"""An entry or a value whose gap is this share of its size is rounding alone: half the width of
two unrelated draws of noise, to allow for the rounding that the runs have in common."""
SWING = 2
"""In strides: the gap that opens when the runs take a full step in opposite directions."""

RARE = 1e-5
"""The chance, at one step, below which a kink is no explanation. Inputs that differ by a share d
put one of N terms on the other side of a kink with chance N d. That changes the sum by a share
g = 1 / sqrt(N), so a jump g has the chance d / g ** 2. Over 1,000 steps, 1 right run in 100 meets
a rarer one, and is inconclusive. Below its square, even a jump that looks like a kink fails."""
KINK_SPREAD = 5
"""A kink's jump in another layer, or in a single entry, as a multiple of its share g: the largest
of a million normal draws."""
CONTRAST = 8
"""How far the units at a kink stand out: the others only inherit, at the rate of one update."""
FEW_UNITS = 0.25
"""The largest part of a layer's units that can be said to stand out."""

SAME_UNITS = 0.5
"""The overlap, as a share of their union, at which two sets of units are the same ones."""
FELT = 1 / 64
"""The least share of a kink's jump that reaches another layer: one unit's among 64 ** 2."""
FEW_STRAYS = 1 / 16
"""The largest part of a weight's entries whose steps may go astray: 8 eps of bfloat16."""

STREAK = 5
"""Steps in a row that make a push steady, or a fault in the same units lasting. Each doubling of a
push over its allowance counts as one step more."""
ALIGNED = 2
"""A push is this many times what is left of the gap beside it. Noise in n entries reaches that
with a chance of about 5 ** (-n / 2)."""
STEADY_GROWTH = 4
"""How many times its recent size an inherited push may reach: unlike a gap, it has been averaged
over all entries."""
MANY_ENTRIES = 64
"""From here on, that chance is as small for a push that only equals what is left."""
SAME_PUSH = 1.5
"""Pushes within this factor of a streak's first are part of it, where they lead up to it."""
FEW_ENTRIES = 4
"""Fewer entries than this have no direction: they align by luck at one step in three."""

SOME_ENTRIES = 8
"""The fewest entries whose signs can be SIGNIFICANT within FIRST_MOVES: 5 ** 2 / 4."""
SAMPLE = 512
"""Entries that tell what a value is: their signs agree by chance to within 1 / sqrt(512) = 4%."""
FIRST_MOVES = 4
"""Steps in which an update is matched with its gradient, before momentum averages that away."""
SIGNIFICANT = 5
"""Standard deviations by which their signs must agree: a chance of 3e-7 for each candidate."""
OPPOSED = 0.4
"""The mean opposition of signs at which a gap follows a gradient's: two deviations in 25 signs."""
RIVAL = 0.8
"""Candidates within this factor of the best one are gradients too, as those of tied weights are."""
FORGETTING = 0.1
"""The share of itself that a value may lose in a step and still count as carried over, as a
running average with the usual momentum does."""
EVEN = 1 / 2
"""A median step above this share of the longest is Adam's: a normal sample's is near 1 / 4."""
TELLING_BITS = 8
"""Small entries that must use the last bit of a dtype, and no more. By chance: 2 ** -13 each."""

FIT = 0.2
"""A cause is offered where it leaves less than this share of the gap unexplained: 4% by square."""
NOISY_FIT = 0.5**0.5
"""The same for a push, which has shown over several steps that it outweighs what is left."""
EXACT_FIT = FIT**2
"""The same for a pattern that has no factor to fit, such as a sign."""
PARALLEL = EXACT_FIT**2
"""1 - cos of the angle within which two values are multiples of each other: about 3 degrees."""
SLIGHT = 0.02
"""A gap below this share of its value or update is far from hiding a fault, and a change of a gap
by less than this share leaves it as it is."""
ADAM_ON_NOISE = 2e-8
"""Adam's longest step on one rounding of float64, rate * eps / 1e-8, as a share of the terms."""
