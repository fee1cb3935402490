"""Hold DistributedDataParallel against full-batch descent in NumPy.

    python examples/distributed.py                  # two processes on this machine: passes
    python examples/distributed.py --mean-of-means  # the classic fault: caught at step 0

It also starts under `torchrun`, with any number of processes from two up.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import reference
import torch_port
from gradcheck import compare_training
from reference.types import Array, Step
from torch_port.losses import cross_entropy

RATE, STEPS = 0.5, 50
TIMEOUT = timedelta(minutes=2)


def distributed_run(module: torch.nn.Module, X: Array, y: Array, weigh: bool) -> Iterator[Step]:
    rank, world = dist.get_rank(), dist.get_world_size()
    # Shards of unequal size, as the last batch of an epoch leaves them: 25 and 75 rows for two.
    first, end = (len(y) * k**2 // world**2 for k in (rank, rank + 1))
    rows, labels = torch.tensor(X[first:end]), torch.tensor(y[first:end])
    # DDP averages over processes. That is the mean over rows only if each is weighted by its size.
    weight = len(rows) * world / len(y) if weigh else 1

    parallel = DistributedDataParallel(module)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = weight * cross_entropy(parallel(rows), labels)
        loss.backward()
        optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        parameters = dict(module.named_parameters())
        gradients = {f"d{name}": value.grad for name, value in parameters.items()}
        yield {"loss": total / world, **gradients, **parameters}


def compare(weigh: bool) -> bool:
    """Every process trains, and the first also judges."""
    X, species = reference.datasets.iris(("versicolor", "virginica"))
    X, y = reference.Standardizer().fit_transform(X), (species == "virginica").astype(float)
    model = reference.MLP(hidden=8, activation="tanh", solver="sgd", l2=0, patience=None)
    model.set_params(learning_rate=RATE, epochs=STEPS, batch_size=None)
    run = distributed_run(torch_port.from_reference(model).initialize(X.shape[1]), X, y, weigh)

    passed = True
    if dist.get_rank() == 0:
        full_batch = model.steps(X, y)
        report = compare_training(run, full_batch, rename={"rows": None}, raise_exception=False)
        print(report, flush=True)
        passed = bool(report)
    for _ in run:  # a comparison stops at the first fault, but the others wait for this process
        pass
    dist.barrier()
    dist.destroy_process_group()
    return passed


def local_process(rank: int, meeting_place: str, weigh: bool) -> None:
    dist.init_process_group("gloo", meeting_place, TIMEOUT, world_size=2, rank=rank)
    if not compare(weigh):
        sys.exit(1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mean-of-means", action="store_true", help="plant the classic fault")
    weigh = not parser.parse_args().mean_of_means
    if "RANK" in os.environ:  # started by torchrun
        dist.init_process_group("gloo", timeout=TIMEOUT)
        return 0 if compare(weigh) else 1

    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        meeting_place = Path(folder, "rendezvous").as_uri()
        try:
            torch.multiprocessing.spawn(local_process, (meeting_place, weigh), nprocs=2)
        except torch.multiprocessing.ProcessExitedException:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
