"""JAX arrays and pytrees as values, and a JAX run against its port to torch."""

import subprocess
import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from gradcheck import compare_training, snapshot
from tests.training.runs import first_finding

IN_JAX = """
import sys, jax, jax.numpy as jnp, numpy as np
from gradcheck import record, snapshot

X, y, W1, W2 = np.load(sys.argv[1]).values()

@jax.jit
def update(params, m, v, t):
    cost = lambda p: jnp.mean((jnp.tanh(X @ p["W1"]) @ p["W2"] - y) ** 2)
    loss, grads = jax.value_and_grad(cost)(params)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    adam = lambda p, m, v: p - 0.01 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return jax.tree.map(adam, params, m, v), m, v, loss, grads

def run():
    params = {"W1": W1, "W2": W2}
    m = v = jax.tree.map(jnp.zeros_like, params)
    for t in range(1, 31):
        params, m, v, loss, grads = update(params, m, v, t)
        yield snapshot(params, grads=grads, loss=loss)

record(run(), sys.argv[2])
assert "torch" not in sys.modules
"""


def test_a_run_recorded_in_jax_is_compared_with_its_torch_port(tmp_path):
    rng = np.random.default_rng(0)
    shapes = (64, 16), (64, 3), (16, 16), (16, 3)
    X, y, W1, W2 = arrays = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    np.savez(tmp_path / "start.npz", *arrays)
    path = tmp_path / "jax.run"
    subprocess.run([sys.executable, "-c", IN_JAX, tmp_path / "start.npz", path], check=True)

    def port(beta2=0.999):
        layers = torch.nn.Linear(16, 16, False), torch.nn.Tanh(), torch.nn.Linear(16, 3, False)
        net = torch.nn.Sequential(*layers)
        net.load_state_dict({"0.weight": torch.tensor(W1.T), "2.weight": torch.tensor(W2.T)})
        optimizer = torch.optim.Adam(net.parameters(), 0.01, (0.9, beta2))
        for _ in range(30):
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(net(torch.tensor(X)), torch.tensor(y))
            loss.backward()
            optimizer.step()
            yield snapshot(net, loss=loss)

    rename = {"W1": "0.weight.T", "W2": "2.weight.T"}
    assert compare_training(path, port(), rename=rename).resolution < 0.01
    assert compare_training(path, port(), rename=rename, sync=True).resolution < 0.01
    assert first_finding(path, port(0.99), rename=rename).step == 1


@jax.tree_util.register_dataclass
@dataclass
class State:
    layers: list
    key: jax.Array


def test_registered_pytrees_keys_and_bfloat16_are_read():
    def run(seed):
        return [{"state": State([jnp.arange(1, 4, dtype=jnp.bfloat16)], jax.random.key(seed))}]

    report = compare_training(run(0), run(0))
    assert report.checked == ("state.layers[0]", "state.key")
    assert report.figures["precision"] == "bfloat16"
    assert first_finding(run(0), run(1)).input == "state.key"
    with pytest.raises(ValueError, match="give that run first"):
        compare_training(run(0), iter(run(0)), sync=True)
