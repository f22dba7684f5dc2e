"""Has Inductor compile a piece of a graph, and keeps only the code and how to call it."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch._guards import TracingContext, tracing
from torch.fx import GraphModule

from vartrack._backends import native, wrappers
from vartrack._backends.call import BackendCall, Request
from vartrack._backends.inductor import Inductor, Ineligible, KernelCompiler
from vartrack._backends.tuned import tuning
from vartrack._blocks.outline import requires_grad, storages_in, tensors_in
from vartrack._blocks.pieces import Piece
from vartrack._disk import surroundings
from vartrack._programs.convention import Alias, Code, Convention, Tangent, Training
from vartrack._programs.kernels import Kernels, shortcuts
from vartrack._programs.program import Entry
from vartrack._torch import configs, private
from vartrack._torch.artifacts import record_artifacts
from vartrack._torch.fake import Examples
from vartrack._torch.forms import TensorForm, new_storages

# By AOTAutograd's name for it: whether an output is a view of an input, and whether of a hidden base.
_ALIASES = {
    "is_input": (True, False),
    "alias_of_input": (True, False),
    "alias_of_intermediate": (False, True),
    "alias_of_intermediate_save_as_output": (False, True),
    "alias_of_intermediate_base_is_user_output": (False, False),
}
_DIFFERENTIATED = ("non_alias", "unsafe_view_alias", "custom_function_view")
# The first asks for no more than a forward and a backward graph; the others are for CUDA graphs and for its own cache.
_AUTOGRAD_SETTINGS = {
    "force_non_lazy_backward_lowering": True,
    "graphsafe_rng_functionalization": False,
    "enable_autograd_cache": False,
    "enable_remote_autograd_cache": False,
}


_SMALL = 1 << 14  # In elements.
_UNUSUAL = "it needs more of AOTAutograd's wrappers than vartrack has"

# Is given the code in a form to store, if and when there is one.
Keep = Callable[[Kernels], None]
# Waits for the kernels, and gives the code.
Finish = Callable[[Keep], Code]


def _alias(place: int, info: Any, metadata: Any, piece: Piece) -> Alias:
    of_input, is_hidden = _ALIASES[info.output_type.name]
    steps = [] if info.output_type.name == "is_input" else info.view_meta_sequence and info.view_meta_sequence.sequence
    if steps is None or any(step.has_symbolic_inputs for step in steps):
        # Strides then say all, unless a view has changed what the elements mean.
        described = piece.outline.described
        storage = storages_in(described[piece.outputs[place]].form)
        forms = [
            TensorForm(*call.form[1:]) for call in described.values() if call.form and call.form[4:5] == (*storage,)
        ]
        if len({(form.dtype, form.is_conj, form.is_neg) for form in forms}) > 1:
            raise Ineligible(_UNUSUAL)
        steps = None
    return Alias(place, of_input, info.base_idx + is_hidden * len(metadata.output_info), info.requires_grad, steps)


def _training(metadata: Any, result_count: int, backward: GraphModule, piece: Piece) -> Training:
    changed = [metadata.input_info[place] for place in metadata.mutated_inp_runtime_indices]
    infos, first = [*changed, *metadata.output_info], len(changed)
    slots = [slot for slot, info in enumerate(changed) if info.requires_grad]
    for slot, info in enumerate(metadata.output_info, first):
        is_tensor = info.output_type.name in _DIFFERENTIATED and issubclass(info.raw_type, torch.Tensor)
        slots += [slot] if is_tensor and getattr(info, "requires_grad_for_backward", info.requires_grad) else []
    slots += range(len(infos), len(infos) + metadata.num_intermediate_bases)
    formats = [each.memory_format for each in metadata.subclass_tangent_meta]
    gradients: Any = backward.graph.output_node().args[0]
    if len(formats) != len(slots) or len(gradients) != len(piece.forms) or None in formats:
        raise Ineligible(_UNUSUAL)
    return Training(
        tuple(place for place, form in enumerate(piece.forms) if requires_grad(form) and gradients[place] is None),
        tuple(slot for slot, info in enumerate(infos) if not info.requires_grad),
        tuple(first + place for place in metadata.unsafe_view_out_indices),
        tuple(
            Tangent(slot, each.memory_format or tuple(each.stride)) for slot, each in zip(slots, formats, strict=True)
        ),
        len(infos) + metadata.num_intermediate_bases,
        result_count - len(infos) - metadata.num_intermediate_bases - metadata.num_symints_saved_for_bw,
        getattr(metadata, "num_tensors_saved_with_no_vc_check", None) or 0,
        metadata.num_symints_saved_for_bw,
        metadata.deterministic is not False,
    )


def _is_small(piece: Piece) -> bool:
    """Then new scratch memory costs less than the view that lets a buffer be used again."""
    forms = [TensorForm(*form[1:]) for call in piece.calls for form in tensors_in(call.form)]
    return all(form.is_static() and form.device.type == "cpu" and math.prod(form.sizes) <= _SMALL for form in forms)


def _is_usual(metadata: Any) -> bool:
    return not (
        any(info.mutates_metadata or info.mutates_storage_metadata for info in metadata.input_info)
        or metadata.is_rng_op_functionalized
        or metadata.grad_enabled_mutation is not None
        or metadata.tokens
        or metadata.indices_of_inputs_that_requires_grad_with_mutations_in_bw
        or getattr(metadata, "num_opaque_objects_saved_for_bw", 0)
    )


class _PassingOn:
    """Stands for the code that Inductor does not bother to generate of a graph that computes nothing."""

    _boxed_call = True
    constants: ClassVar[dict[str, Any]] = {}
    torchbind_constants = inputs_to_check = ()

    def __init__(self, graph: GraphModule, run: Code) -> None:
        names = "".join(f"{node.name}, " for node in graph.graph.find_nodes(op="placeholder"))
        self.source_code = f"def call(args):\n ({names}) = args\n return {tuple(graph.graph.output_node().args[0])}"  # type: ignore[arg-type]
        self._run = run

    def __call__(self, inputs: list[Any]) -> Any:
        return self._run(inputs)


class Harvest:
    """Making one generates the code and has the workshop start on the forward kernels."""

    def __init__(self, inductor: Inductor, whole: Request, piece: Piece, workshop: native.Workshop) -> None:
        self._piece, self._workshop, self._compiler = piece, workshop, KernelCompiler()
        self.entry = Entry([], compiler=surroundings.compiler())
        self.obstacle = ""  # Why the entry cannot be stored.
        self._metadata: Any = None
        self._backward_graph: GraphModule | None = None
        self.forward: Finish
        self.start_backward: Callable[[], Finish]
        examples = Examples()
        examples.reveals_hints = whole.reveals_hints
        inputs = [(None, form) for form in piece.forms]
        # Inductor's own cache does not look at offsets.
        guarded = functools.partial(repr, (whole.describe_guards(), piece.describe()["the inputs"]))
        own = {"module": piece.module(examples), "examples": examples, "inputs": inputs, "facts": piece.facts}
        call = BackendCall(whole._replace(describe_guards=guarded, **own))  # type: ignore[arg-type]
        self._settings = configs.Snapshot()
        self._options = inductor.options_for_inductor(
            {"size_asserts": True} | ({"allow_buffer_reuse": False} if _is_small(piece) else {})
        )
        try:
            with private("torch._functorch.config", "patch")(**_AUTOGRAD_SETTINGS):
                call.run(functools.partial(inductor.compile_with, self._compile_graph, self._options), {})
        except Exception as error:
            pins = call.pins_for_all_floats() if "symbolic float" in str(error) else call.float_pins(error)
            if not pins:
                raise
            self.entry.pins = tuple(piece.numbered(leaf)[1] for _, leaf, _ in pins)
            return
        self.entry.convention = self._convention()
        storages = new_storages(piece.forms, [piece.outline.described[node].form for node in piece.outputs])
        self.entry.storages = (None,) * len(self.entry.convention.copied) + storages
        self.entry.conditions = [piece.numbered(condition) for condition in call.guards()]

    def _convention(self) -> Convention:
        metadata, piece = self._metadata, self._piece
        if metadata is None:
            raise Ineligible(_UNUSUAL)
        outputs = enumerate(metadata.output_info)
        return Convention(
            tuple(metadata.mutated_graph_handled_indices_seen_by_autograd),
            tuple(metadata.mutated_inp_runtime_indices),
            len(metadata.output_info),
            tuple(_alias(place, info, metadata, piece) for place, info in outputs if info.output_type.name in _ALIASES),
            _training(metadata, self._result_count, self._backward_graph, piece) if self._backward_graph else None,
            torch._C._is_any_autocast_enabled(),
            torch.is_grad_enabled() and any(map(requires_grad, piece.forms)),
        )

    def _compile_graph(self, graph: GraphModule, inputs: list[Any], **settings: Any) -> Any:
        context = TracingContext.get()
        if not settings.get("is_backward"):
            self._metadata, self._result_count = context.fw_metadata, len(graph.graph.output_node().args[0])  # type: ignore[arg-type]
            if len(inputs) != len(self._piece.forms) or not _is_usual(self._metadata):
                raise Ineligible(_UNUSUAL)
            self.entry.saved = surroundings.digest(graph.graph.python_code("self").src)
            compiled = self._generate(graph, inputs, settings)
            self.forward = self._start(compiled, inputs, self._piece.unguarded)
            return compiled
        self._backward_graph = graph
        if self._piece.leaves:
            # What it assumes of the sizes must be guarded with the rest.
            finish = self._start(self._generate(graph, inputs, settings), inputs, None)
            self.start_backward = lambda: finish
        else:
            self.start_backward = functools.partial(self._generate_later, context, graph, inputs, settings)
        return private("torch._functorch.aot_autograd", "make_boxed_func")(graph.forward)

    def _generate_later(self, context: TracingContext, graph: GraphModule, inputs: list[Any], settings: Any) -> Finish:
        patch, lock = private("torch._inductor.config", "patch"), private("torch._dynamo.convert_frame", "compile_lock")
        with lock, tracing(context), self._settings.restored(), patch(self._options), torch._C._DisableAutocast():
            finish = self._start(self._generate(graph, inputs, settings), inputs, None)
        return lambda keep: self._compiler.or_uncompiled(functools.partial(finish, keep))

    def _generate(self, graph: GraphModule, inputs: list[Any], settings: dict[str, Any]) -> Any:
        with native.building_nothing(), self._collecting_artifacts():
            compiled = self._compiler(graph, inputs, **settings)
        if not hasattr(compiled, "source_code") and all(
            node.op in ("placeholder", "output") for node in graph.graph.nodes
        ):
            return _PassingOn(graph, compiled)
        return compiled

    @contextlib.contextmanager
    def _collecting_artifacts(self) -> Iterator[None]:
        manager = private("torch.compiler._cache", "CacheArtifactManager")
        with manager.with_fresh_cache():
            yield
            new = [(kind, each.key, each.content) for kind, all in manager._new_cache_artifacts.items() for each in all]
        self.entry.artifacts += new
        record_artifacts(new)

    def _start(self, compiled: Any, inputs: list[Any], unguarded: tuple[int, ...] | None) -> Finish:
        scope = _scope_of(compiled)
        try:
            if not (scope or isinstance(compiled, _PassingOn)) or compiled.torchbind_constants:
                raise wrappers.NeedsInductor("it runs inside a wrapper of Inductor's")
            constants = dict(compiled.constants)
            wrapper = wrappers.rewrite(compiled.source_code, scope, inputs, constants | shortcuts(), unguarded)
        except wrappers.NeedsInductor as reason:
            self.obstacle = self.obstacle or str(reason)
            scope.update({name: each.function for name, each in scope.items() if isinstance(each, native.Unbuilt)})
            return lambda keep: compiled if unguarded is None else lambda *inputs: compiled(list(inputs))
        built = self._workshop.build(list(wrapper.sources.values()))
        written = tuple(place for place in compiled.inputs_to_check if place in compiled.mutated_input_idxs)
        # Otherwise the generated code checks those that it only reads.
        checked = written if getattr(compiled, "_defers_input_alignment", False) else tuple(compiled.inputs_to_check)

        def finish(keep: Keep) -> Code:
            found = built()
            libraries = tuple(dict.fromkeys(library for library, _ in found.values()))
            named = {name: (libraries.index(found[s][0]), found[s][1]) for name, s in wrapper.sources.items()}
            kernels = Kernels(wrapper.code, constants, libraries, named, {}, (checked, written, unguarded is None))
            if wrapper.launched:
                return tuning(kernels, {name: scope[name] for name in wrapper.launched}, keep)
            code = kernels.load()
            keep(kernels)
            return code

        return finish


def _scope_of(compiled: Any) -> dict[str, Any]:
    """The globals of the generated module; empty for a graph that Inductor has not compiled."""
    if not hasattr(compiled, "cache_key"):
        return {}
    modules = private("torch._inductor.codecache", "PyCodeCache").modules
    return next((vars(module) for module in reversed(modules) if module.key == compiled.cache_key), {})
