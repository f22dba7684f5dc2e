"""What torch's own backends expect around a call: a tracing context, fake inputs and SymInts.

All of it is made on first use, so a backend that ignores it pays nothing, and imports neither Dynamo nor sympy.
"""

import contextlib
import functools
import hashlib
import itertools
import random
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch._guards import TracingContext, tracing
from torch.fx import GraphModule

from vartrack._backends import repairs
from vartrack._backends.factors import make_factors_tensors
from vartrack._backends.recurrent import keep_lstms_fused
from vartrack._programs.separation import keeping_apart
from vartrack._torch import private
from vartrack._torch.fake import Converter, Examples, as_if_compiling, undisturbed
from vartrack._torch.forms import Form, LeafForm, TensorForm, new_storages, without_values, wrappings_in
from vartrack._torch.interrupts import keeping_modes
from vartrack._torch.plain import float_tensor
from vartrack._torch.releases import keep_linalg_checks

# The real object, or None for a number and for a piece's tensor; and the form of its value.
Input = tuple[Any, Form]


def find_backend(name: str) -> Callable[..., Any]:
    backend: Callable[..., Any] = private("torch._dynamo.backends.registry", "lookup_backend")(name)
    return backend


class Request(NamedTuple):
    """A graph to compile. capture/backend.cpp gives the fields by position."""

    module: GraphModule
    examples: Examples
    inputs: Sequence[Input]
    facts: tuple[Form, ...]
    reveals_hints: bool  # The backend sees the values of unbacked sizes, and may guard on them.
    fullgraph: bool
    describe_guards: Callable[[], str]  # Good until the backend returns.
    # What capture/graph_survey.h has found.
    has_obstacle: bool
    needs_inference_mode: bool
    unversioned_inputs: Sequence[int]
    inference_outputs: Sequence[tuple[int, bool]]
    weight_inputs: Sequence[int]
    borders_on_streams: bool
    effects: Sequence[Any]  # The fields of each vartrack._blocks.outline.Effect.

    def wrappers(self) -> set[type]:
        """The classes of the graph's tensors that wrap others."""
        return {wrapping.cls for _, form, *_ in self.examples.notes for wrapping in wrappings_in(form)}

    def needs_repairs(self) -> bool:
        return bool(self.needs_inference_mode or self.inference_outputs or self.unversioned_inputs)

    def repaired(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """For the callable of a backend that has traced the graph again."""
        if self.needs_inference_mode:
            compiled = repairs.under_inference_mode(compiled)
        if self.inference_outputs:
            compiled = repairs.with_inference_outputs(compiled, self.inference_outputs)
        if self.unversioned_inputs:
            compiled = repairs.keeping_versions(compiled, self.unversioned_inputs)
        return compiled


class _Obstructed(Exception):
    """Stops a backend that would get the graph wrong."""


class _PendingSymNode:
    """Stands in a SymInt until something asks about it."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_make":
            raise AttributeError(name)
        return getattr(self._make(), name)

    def __repr__(self) -> str:
        return repr(self._make())


class _PendingContext(TracingContext):
    """Takes its fake mode from the examples, when somebody asks for it."""

    def __init__(self, examples: Examples, on_first_use: Callable[[], None]) -> None:
        super().__init__(None)
        self.pending: tuple[Examples, Callable[[], None]] | None = examples, on_first_use

    @property
    def fake_mode(self) -> Any:
        if self.pending:
            (examples, on_first_use), self.fake_mode = self.pending, self.pending[0].mode
            examples.start_use()
            on_first_use()
        return self._fake_mode

    @fake_mode.setter
    def fake_mode(self, mode: Any) -> None:
        self._fake_mode, self.pending = mode, None

    @property
    def fw_metadata(self) -> Any:
        return self._fw_metadata

    @fw_metadata.setter
    def fw_metadata(self, metadata: Any) -> None:
        # A backward graph refuses retain_graph=True unless it is known to reuse no saved tensor's memory.
        if metadata is not None:
            metadata.bw_donated_idxs = []
        self._fw_metadata = metadata


class BackendCall:
    """One graph on its way through a backend."""

    def __init__(self, request: Request) -> None:
        module = request.module
        self._request, self._examples = request, request.examples
        self._forms = [form for _, form in request.inputs]
        self._arguments = [self._argument(place, *given) for place, given in enumerate(request.inputs)]
        # Whether the backend has asked for the fake mode, as AOTAutograd does in order to trace the graph again.
        self.retraces = False
        self._has_subclass = any(
            isinstance(example, torch.Tensor) and type(example) not in (torch.Tensor, torch.nn.Parameter)
            for example, _ in request.inputs
        )

        self._fakes: list[torch.Tensor] = []  # The fake mode's memo is weak.
        self._cleanups: list[Callable[[], object]] = []  # Each may run twice, or before what it takes back.
        # With these, AOTAutograd trusts the placeholders' marks for static inputs.
        module.meta["dynamo_compile_id"] = None
        vars(module)["_param_name_to_source"] = {}

    def _argument(self, place: int, example: Any, form: Form) -> Any:
        if example is None and form[0] == "tensor":
            return self._examples.values([("tensor", *TensorForm(*form[1:])._replace(storage=place))])[0]
        if form is None or form[0] not in ("number", "scalar"):
            return example
        leaf, examples = form[1], self._examples
        if form[0] == "scalar":
            value = LeafForm.of(leaf).value
            return float_tensor(0.5 if value is None else value)
        return torch.SymInt(_PendingSymNode(lambda: examples.number(leaf).node))

    @keeping_modes
    def run(self, backend: Callable[..., Any], settings: dict[str, Any]) -> Any:
        try:
            self._cleanups.append(functools.partial(torch._C._set_grad_enabled, torch.is_grad_enabled()))
            inference = torch.inference_mode() if self._request.needs_inference_mode else contextlib.nullcontext()
            with as_if_compiling(), self._context(), inference:
                compiled = backend(self._request.module, list(self._arguments), **settings)
            self._clean_up()
            return compiled
        except BaseException:
            self._clean_up()  # Again, if that is what was interrupted.
            raise

    def _clean_up(self) -> None:
        for cleanup in reversed(self._cleanups):
            cleanup()
        self._examples.forget_real_tensors()
        # The hook would keep the real inputs alive.
        self._arguments, self._fakes, self._examples.on_first_use = [], [], None

    def _override(self, config: Any, name: str, value: Any) -> None:
        self._cleanups.append(functools.partial(setattr, config, name, getattr(config, name)))
        setattr(config, name, value)

    @contextlib.contextmanager
    def _context(self) -> Iterator[None]:
        context, self._examples.on_first_use = _PendingContext(self._examples, self._configure), self._prepare
        self._cleanups.append(functools.partial(setattr, context, "pending", None))
        with tracing(context):
            try:
                yield
            finally:
                context.pending = None  # Leaving the context reads the mode.

    def _prepare(self) -> None:
        """Gives every input its fake. Torch's backends draw random numbers, which the program must not notice."""
        mode, mirror = self._examples.mode, self._examples.mirror
        with torch._C.DisableTorchFunction(), undisturbed(mirror):
            generator = torch.default_generator
            self._cleanups.append(functools.partial(random.setstate, random.getstate()))
            self._cleanups.append(functools.partial(generator.set_state, generator.get_state()))
            for argument, form in zip(self._arguments, self._forms, strict=True):
                if isinstance(argument, torch.SymInt):
                    argument.node = mirror.number(form[1]).node
            self._make_fakes(Converter(mode, mirror))
        mirror.assume(self._request.facts)
        mirror.keep_checks()

    def _make_fakes(self, converter: Converter) -> None:
        """Each has a storage of its own: written inputs do not overlap, and others need not stay together."""
        pairs = zip(self._arguments, self._forms, strict=True)
        tensors = [(argument, form) for argument, form in pairs if isinstance(argument, torch.Tensor)]
        sharers = Counter(tensor.untyped_storage()._cdata for tensor, _ in tensors)
        storages = itertools.count()
        for tensor, form in tensors:
            if getattr(tensor, "fake_mode", None) is converter.mode:
                continue
            known = TensorForm(*form[1:]) if form and form[0] == "tensor" else None
            is_alone = sharers[tensor.untyped_storage()._cdata] == 1
            if not form or (known and known.is_static() and is_alone and not known.wrapping):
                fake: Any = converter.mode.from_tensor(tensor, static_shapes=True)
            else:
                fake = converter.tensor(known.with_storages(storages)) if known else converter.make(form)
                converter.mode.fake_tensor_converter.set_tensor_memo(tensor, fake)
            self._fakes.append(fake)

    def _configure(self) -> None:
        """Has AOTAutograd assume what eager code does, and keeps graphs apart in the disk caches."""
        self.retraces = True
        if self._request.has_obstacle:
            raise _Obstructed
        forms = {node: form for node, form, *_ in self._examples.notes}
        outputs: Any = self._examples.notes[-1][0].args[0]
        self._new_storages = new_storages(self._forms, map(forms.get, outputs))
        keep_linalg_checks()
        make_factors_tensors(self._request.module)
        keep_lstms_fused(self._request.module)
        compiler, autograd = private("torch.compiler", "config"), private("torch._functorch", "config")
        self._override(autograd, "donated_buffer", False)
        # That cache would not notice a change in what their dispatch does.
        if any(not kind.__module__.startswith("torch.") for kind in self._request.wrappers()):
            self._override(autograd, "enable_autograd_cache", False)
            self._override(autograd, "enable_remote_autograd_cache", False)

        if autograd.backward_pass_autocast == "same_as_forward":
            self._override(autograd, "backward_pass_autocast", "off")
        self._override(compiler, "cache_key_tag", f"{compiler.cache_key_tag}{self._cache_key()}")
        # It traces in anomaly mode, which would warn of an error that is about to be dealt with.
        quiet = ("ignore", re.compile("Error detected in"), UserWarning, None, 0)
        filters: Any = warnings.filters
        self._cleanups.append(lambda: quiet in filters and filters.remove(quiet))
        filters.insert(0, quiet)

    def _cache_key(self) -> str:
        """What is guarded, and what is promised of the numbers that no guard can read."""
        numbers = [form for form in self._forms if form and form[0] != "tensor"]
        promised = without_values((*numbers, *self._request.facts))
        return hashlib.sha256(f"{self._request.describe_guards()}{promised}".encode()).hexdigest()

    def repaired(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        if not self.retraces:
            return compiled
        compiled = keeping_apart(compiled, self._new_storages)
        return self._request.repaired(repairs.admitting_subclasses(compiled) if self._has_subclass else compiled)

    def guards(self) -> list[Form]:
        """What the backend has assumed about the sizes and numbers."""
        return self._examples.mirror.new_guards() if self._examples.is_in_use() else []

    def has_hidden_hints(self) -> bool:
        return self._examples.is_in_use() and self._examples.mirror.hides_hints

    def float_pins(self, error: Exception) -> list[Form]:
        """Conditions that pin the floats that AOTAutograd could not turn into tensors, if the error says so."""
        if "torch._dynamo" not in sys.modules or not self._examples.is_in_use():
            return []
        if not isinstance(error, private("torch._dynamo.exc", "TensorifyScalarRestartAnalysis")):
            return []
        state = private("torch._dynamo.symbolic_convert", "TensorifyState")
        names = set(state.force_specializations)
        state.clear()
        return self._examples.mirror.pins_for(names)

    def pins_for_all_floats(self) -> list[Form]:
        return self._examples.mirror.pins_for_floats() if self._examples.is_in_use() else []
