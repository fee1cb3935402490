"""Ordinary torch training loops, in which each option is a refactor or a fault."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

from gradcheck import snapshot

OPTIMISERS = {
    "sgd": partial(torch.optim.SGD, lr=0.05, momentum=0.9),
    "adamw": partial(torch.optim.AdamW, lr=2e-3, weight_decay=0.0),
    "rmsprop": partial(torch.optim.RMSprop, lr=5e-4),
    "muon": lambda parameters: torch.optim.Muon([p for p in parameters if p.ndim == 2], lr=0.005),
}


def mlp(gelu="none"):
    """The first bias comes before a batch norm, so its gradient is only noise."""
    return nn.Sequential(
        *(nn.Linear(12, 24), nn.BatchNorm1d(24), nn.GELU(gelu)),
        *(nn.Linear(24, 24), nn.LayerNorm(24), nn.GELU(gelu)),
        nn.Linear(24, 4),
    )


def smooth():
    return nn.Sequential(nn.Linear(12, 24), nn.Tanh(), nn.Dropout(0.1), nn.Linear(24, 4))


def loop(
    model=mlp,
    optimiser="adamw",
    *,
    autocast=None,
    dtype=torch.float32,
    steps=25,
    seed=0,
    backwards=False,
    wrap=lambda net: net,
    loss_scale=None,
    fault=None,
    at=0,
):
    torch.manual_seed(seed)
    net = wrap(model().to(dtype))
    y = torch.randint(4, (256,))
    X = (torch.randn(256, 12) + torch.randn(4, 12)[y] / 2).to(dtype)
    optimizer = OPTIMISERS[optimiser](net.parameters())
    group, rate = optimizer.param_groups[0], optimizer.param_groups[0]["lr"]
    scaler = torch.amp.GradScaler("cpu", loss_scale or 1.0, enabled=bool(loss_scale))
    for step in range(steps):
        now = fault if step >= at else None
        group["lr"] = rate * min(1, (step + 1) / 5) * {"rate": 1.05, "stop": 0}.get(now, 1)
        group["weight_decay"] = 0.01 * (now == "decay")
        rows = torch.randperm(256)[:32]
        rows = rows.flip(0) if backwards else rows
        if now != "stale":
            net.zero_grad()
        with torch.autocast("cpu", autocast, enabled=bool(autocast)):
            losses = F.cross_entropy(net(X[rows]), y[rows], reduction="none")
        if now == "row weights":
            losses = losses * torch.linspace(0.7, 1.3, 32)
        loss = losses.sum() if now == "sum" else losses.mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        yield snapshot(net, loss=loss)


def anonymous(run):
    """The same run with names that say nothing, in the opposite order."""
    for step in run:
        yield {f"v{n}": value for n, value in reversed(list(enumerate(step.values())))}
