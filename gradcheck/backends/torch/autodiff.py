"""Subjects that torch differentiates."""

import copy
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from gradcheck.backends import arrays
from gradcheck.backends.arguments import Arguments, Wrt, name_of
from gradcheck.backends.bound import Bound
from gradcheck.backends.correspondence import permuted
from gradcheck.backends.session import Session
from gradcheck.backends.tape import Recording, Run
from gradcheck.backends.torch import graph, modes, state, tensors
from gradcheck.backends.torch.callables import module_of, unwrap
from gradcheck.backends.torch.loans import is_lazy, snapshot
from gradcheck.backends.torch.survey import survey
from gradcheck.core import noise, trees
from gradcheck.core.operator import AS_GIVEN, Way
from gradcheck.core.policy import FLOAT32, FLOAT64, PRECISION, TF32, Precision
from gradcheck.core.vectors import Vector, coarsest


class Autodiff(Bound):
    framework = "torch"
    disconnects = True
    stand_ins: dict[int, int]
    """For the id of a tensor that a module may hold, the leaf that stands in for it."""
    device: torch.device | None = None
    """Where the modules' other tensors go, if not where they are."""
    own: dict[str, Any]
    """In a twin that is a module, its own parameters."""
    _in_place = False
    _retain = True
    _shipping = False
    """Whether this is the first call, which alone may compile."""
    _surveying = False
    _listener: AbstractContextManager[Any] | None = None
    _narrowest: Precision | None = None

    @classmethod
    def bind(
        cls, code: Any, inputs: Any, wrt: Wrt, session: Session, options: Iterable[int]
    ) -> Self:
        __tracebackhide__ = True
        function, module = unwrap(code), module_of(code)
        arguments = Arguments(inputs, getattr(function, "forward", function))
        given = [leaf.value for leaf in arguments.leaves]
        if module is not None:
            session.state("torch").loans.give_back()
            if any(map(is_lazy, (*module.parameters(), *module.buffers()))):
                function = module = copy.deepcopy(code)
                session.replay()
                arguments.apply(module, snapshot(given))
            session.state("torch").loans.adopt(module)
            ids, named = (
                set(map(id, given)),
                session.state("torch").loans.parameters(module).items(),
            )
            arguments.add_parameters((n, p) for n, p in named if id(p) not in ids)
        for value in given:
            if isinstance(value, nn.Module):
                session.state("torch").loans.adopt(value)
        leaves = arguments.leaves
        floats = [
            i for i, leaf in enumerate(leaves) if leaf.inexact and isinstance(leaf.value, Tensor)
        ]
        if wrt is not None:
            chosen = arguments.choose(wrt)
        else:
            marked = arguments.recorded or any(
                given[i].requires_grad for i in floats if i < len(given)
            )
            chosen = [
                i
                for i in arguments.by_default(options)
                if i in floats
                and (leaves[i].value.requires_grad or not (marked or i >= len(given)))
            ]
        device = leaves[floats[0]].value.device if floats else None
        for i in chosen:
            leaves[i] = leaves[i]._replace(value=tensors.adopt(leaves[i].value, device))
        operator = cls(name_of(code), arguments, chosen, session)
        operator.code = partial(arguments.apply, function)
        operator.stand_ins = {id(leaves[i].value): i for i in reversed(floats)}
        return operator

    def take_over(self, code: Any, subject: Bound) -> tuple[Any, dict[str, Any]]:
        """Make this a twin. Returns the code as a callable, and the parameters that it holds."""
        self.stand_ins, module = dict(getattr(subject, "stand_ins", {})), module_of(code)
        if module is not None:
            self.state.loans.adopt(module)
        self._surveying = True
        return unwrap(code), {} if module is None else self.state.loans.parameters(module)

    @property
    def state(self) -> state.State:
        found: state.State = self.session.state("torch")
        return found

    def first_call(self) -> Recording:
        """Raises `Communicates` if the subject would wait for other processes."""
        __tracebackhide__ = True
        if state.may_be_compiled() or modes.is_distributed():
            self._rehearse()
        self._shipping = True
        try:
            with nullcontext() if state.may_be_compiled() else self.state.loans.discovering():
                recording = self._attempt(super().first_call)
            if self.session.generators.adopt_late():
                recording = super().first_call()
        finally:
            self._shipping = False
        self.unchecked |= self.state.loans.held_fixed
        return recording

    def call(self, x: Vector, way: Way = AS_GIVEN, spare: bool = False) -> Recording:
        __tracebackhide__ = True
        return self._attempt(lambda: Recording(self, x, way, spare))

    def narrowest(self) -> Precision:
        if self._narrowest is None:
            names = [str(dtype).removeprefix("torch.") for dtype in self._census().seen]
            found = [PRECISION[name] for name in names if name in PRECISION]
            self._narrowest = coarsest([FLOAT64, *found, *[TF32] * self._uses_tf32()])
        return self._narrowest

    def is_random(self, y: Vector) -> bool:
        """Also if it seeds its draws itself."""
        return super().is_random(y) or self._census().draws

    def _census(self) -> modes.Census:
        listening = copy.copy(self)
        listening._listener = census = modes.Census()
        listening.value(self.x * 1)
        return census

    def widened(self) -> Self:
        other = super().widened()
        other._narrowest = None
        return other

    def skips(self, output: Any) -> str:
        if self.pulled or self.judges_detached or getattr(output, "requires_grad", False):
            return ""
        return "an output that is detached or marked non-differentiable"

    def values(self, x: Vector, way: Way, spare: bool) -> list[Any]:
        values = super().values(x, way, spare)
        if x is self.x and way.layout == "given" and not self._in_place:
            self._share_storage(values)
        return values

    def run(self, values: list[Any], way: Way) -> Run:
        __tracebackhide__ = True
        sources = self._attach(values, way)
        before = [getattr(value, "grad_fn", None) for value in values] if self._in_place else None
        with self._context(way):
            result = self._vmapped(values) if way.vmapped else self._evaluate(values)
        outputs = _outputs(result)
        if self._shipping or self._surveying:
            survey(self, [value for _, value in outputs], sources, values)
            self._surveying = False
        if self.pulled:
            outputs = self._first_order(outputs, values, sources)
        shipping, lent = self._shipping, self.state.loans.lent

        def backward(cotangents: dict[int, Any]) -> list[Any]:
            __tracebackhide__ = True
            roots, seeds = [outputs[i][1] for i in cotangents], list(cotangents.values())
            if not cotangents:
                roots = [
                    graph.Undefined.apply(y) for _, y in outputs if getattr(y, "requires_grad", 0)
                ]
                seeds = [torch.ones_like(root) for root in roots]
            options = {"is_grads_batched": True} if way.batched else {}
            seeds = [torch.stack([-seed, seed]) for seed in seeds] if way.batched else seeds
            self.state.loans.reinstall(lent)
            for source in sources if way.accumulating else ():
                source.grad = torch.ones_like(source)
            try:
                with self._context(way, shipping), self.state.outside_autocast():
                    gradients, written = self._pull(roots, seeds, sources, options)
            except RuntimeError as error:
                graph.blame_shape(error, self.slots)
                raise
            if way.batched:
                gradients = [
                    g if g is None or g.ndim == s.ndim else g[1]
                    for g, s in zip(gradients, sources, strict=True)
                ]
            if written and shipping:
                self.rules |= {"writes .grad"}
            if way.accumulating:
                gradients = [
                    g - 1 if g is not None else -torch.ones_like(s)
                    for g, s in zip(gradients, sources, strict=True)
                ]
            return [
                tensors.on_pattern(g, s) if g is not None and s.layout is not torch.strided else g
                for g, s in zip(gradients, sources, strict=True)
            ]

        def may_change(position: int) -> bool:
            return (
                before is not None
                and getattr(values[position], "grad_fn", None) is not before[position]
            )

        return Run(outputs, backward, may_change)

    def jvp(self, x: Vector, direction: Vector) -> Vector:
        """The output's change along a direction, in forward mode."""
        other = copy.copy(self)

        def evaluate(values: list[Any]) -> Any:
            for slot in self.slots:
                numbers = arrays.shaped(direction[slot.span], slot.dtype, slot.shape)
                tangent = tensors.build(values[slot.position], numbers, slot.dtype, "contiguous")
                values[slot.position] = forward_ad.make_dual(values[slot.position], tangent)
            values = [values[self.ties.get(i, i)] for i in range(len(values))]
            return trees.mapped(_tangent, self._evaluate(values))

        other._evaluate = evaluate  # type: ignore[method-assign]
        with forward_ad.dual_level():
            return other.call(x).y

    def _attempt(self, call: Callable[[], Recording]) -> Recording:
        """Inputs are leaves until the subject turns out to work in place, as it may."""
        __tracebackhide__ = True
        try:
            return call()
        except RuntimeError as error:
            if self._in_place or "leaf Variable" not in str(error):
                raise
        self._in_place = True
        return call()

    def _rehearse(self) -> None:
        """A call for what would disturb the one that ships: hooks trip Dynamo's guards."""
        __tracebackhide__ = True
        with self.state.loans.discovering(), state.stance("force_eager"):
            if modes.is_distributed():
                self._listener = modes.Alone()
            rehearsal = copy.copy(self)
            rehearsal.unchecked, rehearsal._shipping = {}, True
            recording = rehearsal.call(self.x)
            if modes.is_distributed():
                recording.vjp(recording.y * 0 + 1)
        self._in_place, self._listener = rehearsal._in_place, None

    def _context(self, way: Way, shipping: bool | None = None) -> AbstractContextManager[Any]:
        contexts = [self._listener] if self._listener else []
        if not (self._shipping if shipping is None else shipping) and state.may_be_compiled():
            contexts.append(state.stance("eager_on_recompile"))
        if self.promoted or way.poisoned:
            contexts.append(state.settings(self.promoted, way.poisoned))
        # Under a dispatch mode, some of torch's own formulas lose a lazy conjugation.
        if (
            way.layout in ("padded", "transposed")
            and not self.stock
            and all(s.parts == 1 for s in self.slots)
        ):
            contexts.append(modes.Roomy())
        return state.all_of(contexts)

    def _pull(self, roots: list[Any], seeds: list[Any], sources: list[Any], options: Any) -> Any:
        __tracebackhide__ = True
        try:
            return graph.pull(roots, seeds, sources, self._retain, **options)
        except RuntimeError as error:
            if not self._retain or "donated buffer" not in str(error):  # of a compiled graph
                raise
        self._retain = False
        return graph.pull(roots, seeds, sources, False, **options)

    def _build(self, position: int, numbers: Any, layout: str, spare: bool) -> Any:
        _, like, spec = self.leaves[position]
        if not isinstance(like, Tensor) or spec is None:
            return super()._build(position, numbers, layout, spare)
        usable = spare and type(numbers) is np.ndarray and spec.dtype == "float64"
        if usable and not self._in_place and tensors.is_like_numpy(like) and tensors.is_plain(like):
            return torch.from_numpy(numbers)
        return tensors.build(like, numbers, spec.dtype, layout)

    def _private(self, value: Any) -> Any:
        if self.arguments.recorded and hasattr(value, "__dict__") and not callable(value):
            return snapshot(value, self._convert)
        return super()._private(value)

    def _stored(self, value: Any) -> Any:
        return tensors.stored(value) if isinstance(value, Tensor) else value

    def _share_storage(self, values: list[Any]) -> None:
        groups: dict[Any, list[int]] = {}
        for i, (_, like, spec) in enumerate(self.leaves[: self.arguments.n_inputs]):
            if type(like) is Tensor and spec and like.layout is torch.strided and like.numel():
                groups.setdefault((like.untyped_storage().data_ptr(), like.dtype), []).append(i)
        for group in (g for g in groups.values() if len(set(g) - self.ties.keys()) > 1):
            likes = [self.leaves[i].value for i in group]
            views = tensors.sharing_storage(likes, values[group[0]].dtype)
            for i, view in zip(group, views, strict=True):
                values[i] = view

    def _attach(self, values: list[Any], way: Way) -> list[Tensor]:
        """Make the values into what the caller gave, and return the leaves of the graph."""
        needs = {slot.position: slot.name not in way.frozen for slot in self.slots}
        sources = []
        for i, (_, like, spec) in enumerate(self.leaves):
            if i in self.ties:
                values[i] = values[self.ties[i]]
            elif spec and isinstance(like, Tensor):
                needed = needs.get(i, like.requires_grad)
                if self._in_place and needed and not isinstance(like, nn.Parameter):
                    source = values[i].clone().requires_grad_()
                    values[i] = tensors.dressed(values[i], like, False).copy_(source)
                else:
                    source = values[i] = tensors.dressed(values[i], like, needed)
                if needed and isinstance(like, nn.Parameter):
                    for hook in (like._backward_hooks or {}).values():  # no public way lists them
                        source.register_hook(hook)
                if i in needs:
                    sources.append(source)
        return sources

    def _evaluate(self, values: list[Any]) -> Any:
        __tracebackhide__ = True
        lent = {key: values[i] for key, i in self.stand_ins.items()}
        for name, (position, axes) in self.pairing.items():
            lent[id(self.own[name])] = permuted(values[position], axes)
        loans = self.state.loans
        loans.lend(lent, self._convert)
        with loans.discovering() if self._surveying else nullcontext():
            return self.code(values)

    def _vmapped(self, values: list[Any]) -> Any:
        """The second of a batch of two, which lie along the last axis of each input."""
        places = [s.position for s in self.slots if s.position < self.arguments.n_inputs]

        def function(*batched: Tensor) -> list[Tensor]:
            given = dict(zip(places, batched, strict=True))
            self._tree = self._evaluate(
                [given.get(self.ties.get(i, i), v) for i, v in enumerate(values)]
            )
            return [y for _, y in trees.leaves(self._tree, "") if isinstance(y, Tensor)]

        batches = [torch.stack([values[i].detach() / 2, values[i]], -1) for i in places]
        rows = iter(torch.vmap(function, in_dims=-1, randomness="same")(*batches))
        return trees.mapped(lambda y: next(rows)[1] if isinstance(y, Tensor) else y, self._tree)

    def _first_order(self, outputs: list[Any], values: list[Any], sources: list[Any]) -> list[Any]:
        """The gradients, as outputs that can be differentiated again."""
        __tracebackhide__ = True
        count = len(self.pulled or ())
        floats = [y for _, y in outputs if arrays.dtype_name(y) in PRECISION]
        roots = [floats[i] for i in self.pulled or ()]
        with self._context(AS_GIVEN), self.state.outside_autocast():
            first, _ = graph.pull(roots, values[-count:], sources[:-count], True, create_graph=True)
        return [
            (
                f"gradient of {slot.name}",
                torch.zeros_like(source).to_dense() if g is None else g.to_dense(),
            )
            for slot, source, g in zip(self.slots, sources, first, strict=False)
        ]

    def _convert(self, tensor: Tensor) -> Tensor:
        dtype = tensor.dtype
        if self.promoted and (tensor.is_floating_point() or tensor.is_complex()):
            dtype = torch.promote_types(dtype, torch.float64)
        return tensor.to(self.device or tensor.device, dtype, copy=True)

    def _uses_tf32(self) -> bool:
        """It is measured, since cuDNN and Triton choose it for themselves, kernel by kernel."""
        narrow = [self.leaves[s.position].value for s in self.slots if s.precision is FLOAT32]
        on_gpu = not all(getattr(value, "is_cpu", True) for value in narrow)
        return on_gpu and noise.rounds_cotangent(self, TF32)


def _outputs(result: Any) -> list[tuple[str, Any]]:
    if type(result) is Tensor and result.layout is torch.strided:
        return [("output", result)]
    found = trees.leaves(
        tuple(result) if hasattr(result, "n_sequence_fields") else result, "output"
    )
    return [
        (n, y.to_dense() if isinstance(y, Tensor) and tensors.is_sparse(y) else y) for n, y in found
    ]


def _tangent(y: Any) -> Any:
    if not isinstance(y, Tensor):
        return y
    tangent = forward_ad.unpack_dual(y).tangent
    return torch.zeros_like(y) if tangent is None else tangent
