"""JAX as a subject, and as a twin in either direction."""

import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from flax import linen, nnx

from benchmarks.jax_functions import FUNCTIONS, inputs_of, off_by
from gradcheck import Manual, Twin, check, search

KEY = jax.random.key(0)
X = jax.random.normal(KEY, (4, 3))


def judge(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options)


@pytest.mark.parametrize("name", list(FUNCTIONS)[::8])
def test_a_stock_function_passes_and_fails_when_a_thousandth_off(name):
    assert check(FUNCTIONS[name], inputs_of(name))
    (finding,) = judge(off_by(FUNCTIONS[name], 1.001), inputs_of(name)).findings
    assert finding.error == pytest.approx(1e-3, rel=0.01)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_rule_inside_jit_scan_and_checkpoint_is_judged(factor):
    cell = jax.checkpoint(lambda h, x: (off_by(jnp.tanh, factor)(h + x),) * 2)
    run = jax.jit(lambda xs: jax.lax.scan(cell, jnp.zeros_like(xs[0]), xs)[1])
    assert judge(run, (X,)).verdict == ("pass" if factor == 1 else "fail")


def test_float64_is_used_and_left_off():
    assert check(jnp.tanh, (X,)).resolution < 1e-4
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("factor", [1, 1.1])
def test_bfloat16_is_judged(factor):
    report = judge(off_by(jax.nn.silu, factor), (X.astype(jnp.bfloat16),))
    assert report.verdict == ("pass" if factor == 1 else "fail")


def test_a_complex_gradient_is_read_in_jaxs_convention():
    z = X + 1j * X[::-1]
    assert check(jnp.exp, (z,), against=torch.exp)
    assert judge(off_by(jnp.exp, 1j), (z,)).verdict == "fail"


def test_keys_and_integers_pass_through():
    def dropout(x, key, ids):
        return (x * jax.random.bernoulli(key, 0.5, x.shape))[ids], ids

    report = check(dropout, (X, KEY, jnp.array([0, 2, 2])))
    assert (report.checked, list(report.unchecked)) == (("x",), ["output.1"])


def test_a_rule_that_is_right_once_fails_at_second_order():
    cube = jax.custom_jvp(lambda x: x**3)
    cube.defjvps(lambda t, y, x: 3 * t * jax.lax.stop_gradient(x) ** 2)
    assert check(cube, (X,))
    assert check(jnp.sin, (X,), order=2)
    assert "second order" in judge(cube, (X,), order=2).findings[0].summary


def test_the_leaves_of_models_are_named_by_their_paths():
    mlp = eqx.nn.MLP(3, 2, 4, 1, activation=jnp.tanh, key=KEY)
    assert {"x", "layers.0.weight", "layers.1.bias"} <= set(check(mlp, (X[0],)).checked)
    wrong = eqx.nn.MLP(3, 2, 4, 1, activation=off_by(jnp.tanh, 2), key=KEY)
    assert "layers.0.weight" in [finding.input for finding in judge(wrong, (X[0],)).findings]

    dense = linen.Dense(2)
    assert "variables.params.kernel" in check(dense.apply, (dense.init(KEY, X), X)).checked
    assert len(check(nnx.Linear(3, 2, rngs=nnx.Rngs(0)), (X,)).checked) == 3


def test_a_search_finds_the_framework_of_a_plain_function():
    assert search(jax.nn.softplus, ("3",), examples=6)
    report = search(lambda x: jnp.sqrt(x * x), ("2",), raise_exception=False)
    assert report.findings[0].kind == "non-finite"
    assert "jnp.array" in report.replay


@pytest.mark.parametrize("same", [True, False])
def test_any_framework_is_the_twin_of_any_other(same):
    verdict, x = "pass" if same else "fail", np.array(X)
    by_hand = Manual(np.tanh, lambda dy, x: dy / np.cosh(x) ** 2)
    subjects = (jnp.tanh, X), (torch.tanh, torch.tensor(x)), (by_hand, x)
    twins = jnp.tanh, torch.tanh, by_hand, np.tanh
    others = jnp.sin, torch.sin, Manual(np.sin, lambda dy, x: dy * np.cos(x)), np.sin
    for subject, value in subjects:
        for twin in twins if same else others:
            assert judge(subject, (value,), against=twin).verdict == verdict


def ported():
    torch.manual_seed(0)
    layer = torch.nn.Linear(3, 3)
    params = {"kernel": jnp.array(layer.weight.detach().T), "bias": jnp.array(layer.bias.detach())}
    return layer, {"dense": params}, torch.tensor(np.array(X))


def dense(params, x, factor=1):
    return x @ off_by(jnp.asarray, factor)(params["dense"]["kernel"]) + params["dense"]["bias"]


def test_a_port_is_checked_with_its_correspondence_given_once():
    layer, params, x = ported()
    rename = {"weight": "dense.kernel.T", "bias": "dense.bias"}
    assert check(layer, (x,), against=Twin(dense, params, rename))

    back = Twin(layer, rename={"params.dense.kernel": "weight.T", "params.dense.bias": "bias"})
    assert check(lambda params, x: dense(params, x), (params, X), against=back)
    report = judge(lambda params, x: dense(params, x, 2), (params, X), against=back)
    assert [(f.input, f.kind) for f in report.findings] == [("params.dense.kernel", "scale")]


def test_a_wrong_correspondence_is_told_from_a_wrong_gradient():
    layer, params, x = ported()
    rename = {"weight": "dense.kernel", "bias": "dense.bias"}
    with pytest.raises(ValueError, match=r'"weight": "dense\.kernel\.T"'):
        check(layer, (x,), against=Twin(dense, params, rename))

    unported = jax.tree.map(jnp.zeros_like, params)
    (finding,) = judge(layer, (x,), against=Twin(dense, unported, rename)).findings
    assert "wrong correspondence" in finding.cause
    with pytest.raises(ValueError, match="match none"):
        check(layer, (x,), against=Twin(dense, params, {"weight": "w"}))


def test_an_equinox_layer_is_the_twin_of_a_torch_one_by_name():
    layer, _, x = ported()
    assert check(layer, (x[0],), against=eqx.nn.Linear(3, 3, key=KEY))
    assert check(eqx.nn.Linear(3, 3, key=KEY), (X[0],), against=layer)
    assert judge(torch.nn.GELU(), (x,), against=jax.nn.gelu).findings[0].kind == "forward"
    assert check(lambda x: F.gelu(x, approximate="tanh"), (x,), against=jax.nn.gelu)


def test_jax_is_not_imported_for_other_code():
    script = "import sys, torch, gradcheck\n"
    script += "gradcheck.check(torch.sin, (torch.ones(2),), against=torch.sin)\n"
    script += "assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
