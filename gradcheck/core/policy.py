"""Every number that can sway a verdict, with its reason."""

from typing import NamedTuple


class Precision(NamedTuple):
    """What is honest in one dtype. Shares are of a gradient's Euclidean norm."""

    name: str
    eps: float
    tiny: float
    """The smallest number that has all its digits."""
    largest: float
    harmless: float
    """The share that may persist, as a rounded constant's does: one of float32 in float64, a
    thousand eps in float32 (fast intrinsics), one or two eps in half precision."""
    loss_limit: float
    """The share at which rounding is itself a fault: max(sqrt(eps), 16 eps), half of the digits."""
    saturation: float
    """The share of an unsaturated gradient that may be flushed, as 1e-18 is by the textbook
    `a - y`: eps, times what large inputs magnify it by, while that is far below a real term."""
    negligible: float
    """The share of the largest effect of any input below which a gradient is called small."""
    step: float
    """The first step of a central difference. It balances h**2 against eps / h at eps**(1/3), and
    is shorter where digits are to spare, so that it crosses fewer kinks."""
    ratio: float
    """Between the steps of a sweep: about ten of them span the dtype."""
    beside: float
    """How far from a kink the formula is judged: eps**(1/4), well beyond the first step."""
    target: float
    """The resolution at which measuring stops."""
    cotangents: int
    """How many are compared. An error of rank one hides from one with probability of about its
    resolution over its size, which only matters where the resolution is coarse."""

    @property
    def jitter(self) -> float:
        """The share by which to move an input so that it rounds afresh: a quarter of its digits."""
        return float(self.eps**0.75)


# fmt: off
FLOAT64 = Precision("float64", 2.0**-52, 2.3e-308, 1.79e308, 1e-6, 1e-6, 1e-9, 1e-4,
                    1e-6, 16, 1e-4, 2e-5, 1)
FLOAT32 = Precision("float32", 2.0**-23, 1.2e-38, 3.4e38, 1e-4, 3.5e-4, 1e-4, 4e-3,
                    3e-3, 4, 0.02, 0.01, 1)
FLOAT16 = Precision("float16", 2.0**-10, 6.2e-5, 65504.0, 2e-3, 0.031, 2e-3, 4e-3,
                    0.06, 2, 0.18, 0.08, 3)
BFLOAT16 = Precision("bfloat16", 2.0**-7, 1.2e-38, 3.38e38, 7e-3, 0.125, 0.016, 0.03,
                     0.12, 2, 0.3, 0.2, 3)
# fmt: on
PRECISION = {p.name: p for p in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)} | {
    "complex128": FLOAT64,
    "complex64": FLOAT32,
    "complex32": FLOAT16,
}
"""Each dtype that can be differentiated, and the record of its parts."""
TF32 = FLOAT16._replace(name="TF32", tiny=FLOAT32.tiny, largest=FLOAT32.largest)
"""What a GPU may round the factors of a float32 product to: float16's digits, float32's range."""

CONFIDENCE = 4.0
"""A gap stands out when it is this many times its noise."""
WORST_RESOLUTION = 0.5
"""A coarser bound would let half of a gradient go missing, and is no pass."""
ENTRY_MARGIN = 3.0
"""From a gap over all entries to a bound: another cotangent may show the error that much larger."""
DIRECTION_MARGINS = (800, 32, 12, 7.5, 5.7, 4.7, 4, 3.6, 3.3, 3, 2.9, 2.8, 2.7, 2.6, 2.5, 2.4)
"""From the root mean square gap along m random directions to a bound that an error escapes once in
a thousand times: sqrt(m / q), with q the 0.1% quantile of chi-squared with m degrees of freedom.
It is raised by up to a fifth, because an error of rank one can hide from the cotangent too."""
FEW_DIRECTIONS = 6
"""More are taken only for a single input that would otherwise stay unresolved."""

JITTERS = 4
"""Runs at nearby points from which noise is estimated; twice as many before a conviction."""
SLICE_DEVIATIONS = 10.0
"""A row or column stands out at this many deviations: honest bfloat16 kernels stay below 5."""

STRAIGHT = 0.1
"""A difference is believed if its error is at most this share of the slope."""
HIDDEN_ROUNDING = 1e-5
"""The share of the output that may wobble unexplained: about 100 roundings of float32."""
OUTLIER = 16.0
"""How many times its peers a size must be to be treated apart from them."""
CANCELLED = 1e-12
"""Effects below this share of the output are what cancelling leaves of zero in float64."""
MASK = 1e8
"""An output this large that no step moves is a mask, such as -1e9."""
DEEP_SHRINK = 2.0**-12
"""It brings a product with a constant input of 1e3 back to where nothing saturates."""
MOVE = 0.25
"""How far a special point is moved, as a share of the input's scale."""
KINK_PAIRS = 12
"""The most pairs of points at which the gradients around a kink are sampled. A tie of three
escapes them all with probability (1/3)**12."""

LOSS_SCALE = 2.0**20
"""The factor on a loss-scaled upstream, and the inverse of that on a tiny one."""
LONG_SUM = 64
"""With this many outputs to an entry, a running sum in half precision can stall: 1 / (2 eps)."""
IMAGE_AXES = 3
"""Arrays with more axes than this can be channels-last."""

PATIENCE = 16
"""Forward calls after which a resolution of GOOD_ENOUGH is no longer refined."""
GOOD_ENOUGH = 0.03
MOST_CALLS = 500
"""Forward calls after which whatever is still open stays unresolved."""
