"""Total time over PyTorch's own databases of operators and modules, which need `expecttest`.

Each entry gives its first sample in float64 that PyTorch's fast mode accepts.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

from benchmarks.harness import Row, race
from gradcheck import check
from gradcheck.core import trees

_TRIES = 4


def rows(data: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for kind, database, samples in ("operators", op_db, _operator), ("modules", module_db, _module):
        torch.manual_seed(0)
        cases = [case for entry in database if (case := _first_accepted(samples(entry)))]
        tally = ", ".join(f"{n} {verdict}" for verdict, n in _ours(cases).most_common())
        name = f"check, {len(cases)} {kind} ({tally})"
        yield race(name, partial(_ours, cases), "gradcheck, fast mode", partial(_peer, cases), 1)


def _ours(cases):
    return Counter(check(*case, raise_exception=False).verdict for case in cases)


def _peer(cases):
    for case in cases:
        torch.autograd.gradcheck(*case, fast_mode=True)


def _first_accepted(samples):
    try:
        candidates = list(islice(samples, _TRIES))
    except Exception:  # it has none in float64
        return None
    for function, inputs in candidates:
        try:
            _peer([(function, inputs)])
        except Exception:
            continue
        if sum(x.numel() for x in inputs) > 1:
            return function, inputs
    return None


def _operator(op):
    for sample in op.sample_inputs("cpu", torch.float64, requires_grad=True):

        def call(args, kwargs, sample=sample):
            return sample.output_process_fn_grad(op.gradcheck_wrapper(op.get_op(), *args, **kwargs))

        if op.supports_autograd:
            yield _of_tensors(call, (sample.input, *sample.args), sample.kwargs)


def _module(info):
    options = {"device": "cpu", "dtype": torch.float64, "requires_grad": True, "training": False}
    for sample in info.module_inputs_func(info, **options):
        if (made := sample.constructor_input) and (given := sample.forward_input):
            module = info.module_cls(*made.args, **made.kwargs).double().eval()
            module(*given.args, **given.kwargs)  # a lazy one makes its parameters
            call = partial(torch.func.functional_call, module)
            yield _of_tensors(call, dict(module.named_parameters()), given.args, given.kwargs)


def _of_tensors(call, *arguments):
    """The call as a function of its differentiable tensors alone, and those tensors."""
    tensors = [x for _, x in trees.leaves(arguments, "") if getattr(x, "requires_grad", False)]

    def function(*values):
        given = dict(zip(map(id, tensors), values, strict=True))
        result = call(*trees.mapped(lambda x: given.get(id(x), x), arguments))
        return tuple(y for _, y in trees.leaves(result, "") if torch.is_tensor(y))

    return function, tuple(tensors)
