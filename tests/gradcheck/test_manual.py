"""NumPy code, through each constructor of `Manual` and each way of returning gradients."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from gradcheck import Manual, check

rng = np.random.default_rng(0)
X, W, B, TARGET = (rng.normal(size=shape) for shape in [(5, 4), (4, 3), (3,), (5, 3)])


def judge(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options)


def kinds(report):
    return {finding.input: finding.kind for finding in report.findings}


def affine(x, w, b):
    return x @ w + b


def loss(x, w, b):
    return 0.5 * np.sum((affine(x, w, b) - TARGET) ** 2)


def pull(dy, x, w, b, sign=1):
    return dy @ w.T, sign * x.T @ dy, dy.sum(0)


def loss_gradient(x, w, b, sign):
    return pull(affine(x, w, b) - TARGET, x, w, b, sign)


CONSTRUCTORS = {
    "plain": lambda sign: Manual(affine, lambda dy, x, w, b: pull(dy, x, w, b, sign)),
    "from_grad": lambda sign: Manual.from_grad(loss, lambda x, w, b: loss_gradient(x, w, b, sign)),
    "from_value_and_grad": lambda sign: Manual.from_value_and_grad(
        lambda x, w, b: (loss(x, w, b), loss_gradient(x, w, b, sign))
    ),
    "from_cache": lambda sign: Manual.from_cache(
        lambda x, w, b: (affine(x, w, b), (x, w, b)), lambda dy, cache: pull(dy, *cache, sign)
    ),
}


@pytest.mark.parametrize("inputs", [(X, W, B), {"b": B, "x": X, "w": W}], ids=["tuple", "dict"])
@pytest.mark.parametrize("constructor", CONSTRUCTORS)
def test_each_constructor_passes_the_right_gradient_and_names_the_wrong_one(constructor, inputs):
    make = CONSTRUCTORS[constructor]
    assert set(check(make(1), inputs).checked) == {"x", "w", "b"}
    assert kinds(judge(make(-1), inputs)) == {"w": "sign"}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("twin", [None, affine], ids=["alone", "twin"])
def test_numpy_code_is_judged_in_each_dtype(dtype, twin):
    inputs = tuple(value.astype(dtype) for value in (X, W, B))
    assert check(CONSTRUCTORS["plain"](1), inputs, against=twin)
    assert kinds(judge(CONSTRUCTORS["plain"](-1), inputs, against=twin)) == {"w": "sign"}


@pytest.mark.parametrize(
    "pack",
    [
        lambda dx, dw, db: [dx, dw, db],
        lambda dx, dw, db: {"b": db, "w": dw, "x": dx},
        lambda dx, dw, db: {"db": db, "dw": dw, "dx": dx},
        lambda dx, dw, db: (dx.tolist(), dw.tolist(), db.tolist()),
    ],
    ids=["list", "names", "d-names", "python lists"],
)
def test_gradients_are_read_from_any_natural_container(pack):
    assert check(Manual(affine, lambda *args: pack(*pull(*args))), (X, W, B))
    wrong = Manual(affine, lambda *args: pack(*pull(*args, sign=-1)))
    assert kinds(judge(wrong, (X, W, B))) == {"w": "sign"}


def test_a_bare_array_belongs_to_the_only_float_input():
    def scatter(dy, rows, table):
        dtable = np.zeros_like(table)
        np.add.at(dtable, rows, dy)
        return dtable

    lookup = Manual(lambda rows, table: table[rows], scatter)
    assert check(lookup, (np.array([0, 2, 0]), X)).checked == ("table",)


def test_a_repeated_index_with_plus_equals_does_not_accumulate():
    def scatter(dy, table, rows):
        dtable = np.zeros_like(table)
        dtable[rows] += dy
        return dtable

    report = judge(Manual(lambda table, rows: table[rows], scatter), (X, np.array([0, 2, 0])))
    assert kinds(report) == {"table": "no-accumulate"}
    assert report.findings[0].index[0] == 0


def test_a_shorter_tuple_skips_trailing_settings():
    subject = Manual(
        lambda x, w, axis, mode: (x @ w).sum(axis),
        lambda dy, x, w, axis, mode: (np.tile(w @ dy, (5, 1)), np.outer(x.sum(0), dy)),
    )
    assert check(subject, (X, W, 0, "train")).checked == ("x", "w")


def test_a_fault_in_nested_lists_and_dicts_is_named_by_its_path():
    def forward(x, layers):
        return np.tanh(x @ layers[0]["w"]) @ layers[1]["w"] + layers[1]["b"]

    def backward(dy, x, layers):
        h = np.tanh(x @ layers[0]["w"])
        dz = dy @ layers[1]["w"].T * (1 - h**2)
        return dz @ layers[0]["w"].T, [{"w": x.T @ dz}, {"w": h.T @ dy, "b": dy.mean(0)}]

    report = judge(Manual(forward, backward), (X, [{"w": W}, {"w": W[:3], "b": B}]))
    assert kinds(report) == {"layers.1.b": "scale"}
    assert set(report.checked) >= {"x", "layers.0.w", "layers.1.w"}


def test_python_floats_are_differentiated():
    def power(a, b):
        return a**b

    right = Manual.from_grad(power, lambda a, b: (b * a ** (b - 1), a**b * np.log(a)))
    wrong = Manual.from_grad(power, lambda a, b: (b * a ** (b - 1), a**b))
    assert check(right, (1.5, 2.5)).checked == ("a", "b")
    assert list(kinds(judge(wrong, (1.5, 2.5)))) == ["b"]


def test_a_list_of_floats_is_one_vector_to_its_gradient():
    rosenbrock = Manual.from_grad(
        lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2,
        lambda p: np.array(
            [2 * p[0] - 2 - 400 * p[0] * (p[1] - p[0] ** 2), 200 * (p[1] - p[0] ** 2)]
        ),
    )
    assert check(rosenbrock, ([-1.2, 1.0],))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_numpy_matrix_keeps_its_meaning():
    subject = Manual.from_grad(lambda theta: (theta.T * theta)[0, 0], lambda theta: 2 * theta)
    assert check(subject, (np.matrix(B).T,))


def test_a_zero_gradient_at_a_minimum_passes():
    assert check(Manual.from_grad(lambda x: np.sum((x - B) ** 2), lambda x: 2 * (x - B)), (B,))


def test_each_of_several_outputs_gets_its_own_upstream():
    def polar(r, angle):
        return r * np.cos(angle), r * np.sin(angle)

    def backward(upstream, r, angle):
        (dx, dy), (x, y) = upstream, polar(r, angle)
        return (dx * x + dy * y) / r, dy * x - dx * y

    crossed = Manual(polar, lambda upstream, r, angle: backward(upstream[::-1], r, angle))
    assert check(Manual(polar, backward), (B, B + 1))
    assert set(kinds(judge(crossed, (B, B + 1)))) == {"r", "angle"}


def test_complex_gradients_follow_the_convention_of_torch():
    z = B + 1j * B[::-1]
    assert check(Manual(np.exp, lambda dy, z: dy * np.exp(z).conj()), (z,), against=torch.exp)
    assert judge(Manual(np.exp, lambda dy, z: dy * np.exp(z)), (z,)).verdict == "fail"


def test_a_gradient_that_would_broadcast_is_still_the_wrong_shape():
    subject = Manual(affine, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, dy))
    assert kinds(judge(subject, (X, W, B))) == {"b": "shape"}


def test_a_forward_that_writes_to_its_input_fails():
    def forward(x):
        x -= x.max(-1, keepdims=True)
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    def backward(dy, x):
        y = forward(x.copy())
        return y * (dy - (dy * y).sum(-1, keepdims=True))

    assert kinds(judge(Manual(forward, backward), (X,))) == {"x": "mutates-input"}


def test_a_backward_that_writes_to_its_upstream_fails():
    def backward(dy, x):
        dy[x <= 0] = 0
        return dy

    report = judge(Manual(lambda x: np.maximum(x, 0), backward), (X,))
    assert list(kinds(report).values()) == ["mutates-input"]


def test_dropout_from_the_global_generator_is_checkable():
    def forward(x):
        mask = (np.random.rand(*x.shape) < 0.5) / 0.5
        return x * mask, mask

    assert check(Manual.from_cache(forward, lambda dy, mask: dy * mask), (X,))
    unscaled = Manual.from_cache(forward, lambda dy, mask: dy * (mask > 0))
    assert kinds(judge(unscaled, (X,))) == {"x": "scale"}


def test_a_private_generator_is_inconclusive_and_says_why():
    private = np.random.default_rng(1)

    def forward(x):
        mask = private.random(x.shape) < 0.5
        return x * mask, mask

    report = judge(Manual.from_cache(forward, lambda dy, mask: dy * mask), (X,))
    assert report.verdict == "inconclusive"
    assert "generator" in report.next_step or "seed" in report.next_step


FORGETS_B = Manual(affine, lambda dy, x, w, b: (dy @ w.T, x.T @ dy))


def test_a_forgotten_gradient_is_inconclusive_and_the_printed_wrt_excludes_it():
    report = judge(FORGETS_B, (X, W, B))
    assert report.verdict == "inconclusive"
    assert "`b`" in report.summary
    assert "wrt=['x', 'w']" in report.next_step.replace('"', "'")

    narrowed = check(FORGETS_B, (X, W, B), wrt=["x", "w"])
    assert narrowed.checked == ("x", "w")
    assert "b" in narrowed.unchecked


def test_inside_wrt_a_missing_gradient_means_zero():
    subject = Manual(affine, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, None))
    assert kinds(judge(subject, (X, W, B), wrt=["x", "w", "b"])) == {"b": "zero"}


def test_a_forgotten_gradient_does_not_hide_a_wrong_one():
    subject = Manual(affine, lambda dy, x, w, b: (-dy @ w.T, x.T @ dy))
    report = judge(subject, (X, W, B))
    assert kinds(report) == {"x": "sign"}
    assert "b" in report.unchecked


def test_a_backward_that_returns_nothing_never_passes():
    assert judge(Manual(affine, lambda *args: None), (X, W, B)).verdict == "inconclusive"


def test_an_input_that_has_no_effect_needs_no_gradient():
    assert check(Manual(lambda x, rate: 2 * x, lambda dy, x, rate: 2 * dy), (X, 0.1))


@pytest.mark.parametrize("wrt", [[0, 2], ["x", "b"], ("x", -1)])
def test_wrt_takes_positions_or_names_and_leaves_the_rest_unjudged(wrt):
    report = check(CONSTRUCTORS["plain"](-1), (X, W, B), wrt=wrt)
    assert report.checked == ("x", "b")
    assert "w" in report.unchecked


def test_a_bare_array_belongs_to_the_input_that_wrt_names():
    assert check(Manual(affine, lambda dy, x, w, b: x.T @ dy), (X, W, B), wrt=["w"])


@pytest.mark.parametrize("x", [np.arange(3), np.zeros((0, 3))], ids=["integers", "empty"])
def test_nothing_to_check_is_never_a_pass(x):
    assert judge(Manual(lambda x: 2 * x, lambda dy, x: 2 * dy), (x,)).verdict == "inconclusive"


def test_checking_numpy_code_does_not_import_torch():
    script = """
import sys
import numpy as np
from gradcheck import Manual, check
x = np.linspace(-1, 1, 5)
for backward in (lambda dy, x: dy * np.cos(x), lambda dy, x: dy):
    print(check(Manual(np.sin, backward), (x,), raise_exception=False).verdict)
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["pass", "fail", "False"], done.stderr


@pytest.mark.parametrize("wrt", [None, [0]])
def test_a_gradient_for_integers_is_never_dropped_in_silence(wrt):
    subject = Manual.from_grad(lambda p: p[0] * p[1], lambda p: [p[1], 2 * p[0]])
    report = check(subject, ([-1.2, 1],), wrt=wrt, raise_exception=False)
    assert report.verdict == "inconclusive"
    assert "`p.1`" in report.summary


def test_one_array_holds_the_gradients_of_several_floats():
    subject = Manual.from_grad(lambda a, b: a * a * b, lambda a, b: np.array([2 * a * b, a * a]))
    assert check(subject, (1.5, 2.5)).checked == ("a", "b")


@pytest.mark.parametrize(
    "subject",
    [
        Manual.from_cache(
            lambda h, c: (h * c, h + c, (h, c)),
            lambda dh, dc, cache: (dh * cache[1] + dc, dh * cache[0] + dc),
        ),
        Manual.from_cache(lambda h, c: (h * c, h, c), lambda dout, h, c: (dout * c, dout * h)),
    ],
    ids=["two outputs", "two caches"],
)
def test_outputs_and_caches_may_be_spread_over_several_arguments(subject):
    assert check(subject, (np.array([1.0, 2.0]), np.array([3.0, -1.0]))).checked == ("h", "c")
