"""Training runs whose truth is known, for the tests of compare_training."""

from itertools import pairwise

import numpy as np
import torch

from gradcheck import compare_training

f32, f64 = np.float32, np.float64


def train(
    dtype=f64,
    *,
    hidden=(),
    adam=False,
    rate=0.1,
    decay=0.01,
    steps=40,
    batch=32,
    backwards=False,
    zero=False,
    gradients=True,
    seed=0,
    fault=None,
    at=0,
):
    """A ReLU network on balanced classes. It yields the same arrays at each step, overwritten."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(128, 10))
    score = X @ rng.normal(size=10) + rng.normal(size=128)
    X, y = X.astype(dtype), (score > np.median(score)).astype(dtype)
    P = {}
    for k, (n_in, n_out) in enumerate(pairwise([10, *hidden, 1])):
        P[f"W{k}"] = (rng.normal(size=(n_in, n_out)) / n_in**0.5 * (not zero)).astype(dtype)
        P[f"b{k}"] = np.zeros(n_out, dtype)
    mean, square = dict.fromkeys(P, 0), dict.fromkeys(P, 0)
    for t in range(steps):
        now = fault if t >= at else None
        rows = rng.permutation(128)[:batch][:: -1 if backwards else 1]
        inputs = [X[rows]]
        for k in range(len(hidden) + 1):
            z = inputs[-1] @ P[f"W{k}"] + P[f"b{k}"]
            inputs.append(np.maximum(z, 0))
        loss = np.mean(np.logaddexp(0, z[:, 0]) - y[rows] * z[:, 0])
        dz, G = (0.5 + np.tanh(z / 2) / 2 - y[rows, None]) / batch, {}
        for k in reversed(range(len(hidden) + 1)):
            G[f"W{k}"], G[f"b{k}"] = inputs[k].T @ dz, dz.sum(axis=0)
            dz = dz @ P[f"W{k}"].T * (inputs[k] > 0)
        G["W0"] *= {"doubled": 2, "sign": -1}.get(now, 1)
        if now == "last unit":
            G["W0"][:, -1] = 0
        for name, step in G.items():
            if adam:
                mean[name] = 0.9 * mean[name] + 0.1 * step
                square[name] = 0.999 * square[name] + 0.001 * step**2
                root = np.sqrt(square[name] / (1 - 0.999 ** (t + 1)))
                step = mean[name] / (1 - 0.9 ** (t + 1)) / (root + 1e-8)
            step = step + (0 if now == "no decay" else decay) * P[name]
            P[name] -= rate * (1.001 if now == "rate" else 1) * step
        if now == "one entry" and t == at:
            P["W0"][3, 0] += 0.01
        yield {"loss": loss, **{f"d{name}": g for name, g in G.items() if gradients}, **P}


def train_torch(
    dtype=torch.float32,
    *,
    norm=False,
    widen=False,
    doubled_from=None,
    steps=30,
    momentum=0.9,
    backwards=False,
):
    torch.manual_seed(0)
    X = torch.randn(256, 8)
    y = (X[:, 0] * X[:, 1] > 0).long()
    middle = [torch.nn.BatchNorm1d(16)] if norm else []
    net = torch.nn.Sequential(
        torch.nn.Linear(8, 16), *middle, torch.nn.Tanh(), torch.nn.Linear(16, 2)
    ).to(dtype)
    optimizer = torch.optim.Adam(net.parameters(), betas=(momentum, 0.999))
    for t in range(steps):
        rows = torch.randperm(256)[:64]
        rows = rows.flip(0) if backwards else rows
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(X[rows].to(dtype)), y[rows])
        loss.backward()
        if doubled_from is not None and t >= doubled_from:
            net[0].weight.grad *= 2
        optimizer.step()
        step = {f"{name}.grad": p.grad for name, p in net.named_parameters()}
        step |= dict(net.named_parameters())
        with torch.no_grad():
            yield {"loss": loss.item()} | {k: v.double() if widen else v for k, v in step.items()}


def train_attention(dtype, faster_from=None):
    """The keys' third of `in_proj_bias` shifts every score alike, so its gradient is noise."""
    torch.manual_seed(0)
    X, y = torch.randn(2, 16, 3, 8).to(dtype)
    layer = torch.nn.MultiheadAttention(8, 2, batch_first=True).to(dtype)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.01)
    for t in range(20):
        if t == faster_from:
            optimizer.param_groups[0]["lr"] *= 1.01
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(layer(X, X, X)[0], y)
        loss.backward()
        optimizer.step()
        named = dict(layer.named_parameters())
        yield {"loss": loss, **named, **{f"{name}.grad": p.grad for name, p in named.items()}}


def without_gradients(run):
    return ({name: value for name, value in step.items() if "grad" not in name} for step in run)


def losses(run):
    return ({"loss": step["loss"]} for step in run)


def first_finding(run, other, **options):
    report = compare_training(run, other, raise_exception=False, **options)
    assert report.verdict == "fail", report
    return report.findings[0]
