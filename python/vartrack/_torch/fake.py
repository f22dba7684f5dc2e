"""Makes FakeTensors from vartrack's tensor metadata, and the other way round."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from vartrack._torch import fx, wrappers
from vartrack._torch.forms import Form, LeafForm, TensorForm
from vartrack._torch.interrupts import interruptible_fake_mode, keeping_modes
from vartrack._torch.releases import newer

if TYPE_CHECKING:
    from vartrack._torch.sizes import Mirror

_FIRST_PROCESS = os.getpid()
_NO_STORAGE = -(1 << 40)


@contextlib.contextmanager
def undisturbed(mirror: "Mirror | None") -> Iterator[None]:
    """Switches off the dispatch modes that would see, or change, the making of a fake.

    Callers switch off __torch_function__ themselves: an interrupt can leave a generator unfinished.
    """
    quiet = mirror.shape_env.suppress_guards() if mirror else contextlib.nullcontext()
    with _disable_current_modes(), quiet:
        yield


def as_if_compiling() -> contextlib.AbstractContextManager[None]:
    """Makes `torch.compiler.is_compiling()` true for a function that is run on fakes."""
    session: contextlib.AbstractContextManager[None] = newer("_compile_session_context")()
    return session


@functools.cache
def _renew_thread_pool(process: int) -> None:
    """A CUDA build with no GPU pretends to have eight once a fake mode is on, and autograd starts a thread for each.

    In a forked process these race to renew torch's thread pool, and abort, unless that has been done.
    """
    if process != _FIRST_PROCESS and torch.version.cuda and not torch.cuda.is_available():
        torch.set_num_threads(torch.get_num_threads())


class _WithHistory(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, make: Callable[[], torch.Tensor], anchor: torch.Tensor) -> torch.Tensor:
        return make()


class Converter:
    """Within one converter, a storage number and a fake storage stand for each other."""

    def __init__(self, mode: FakeTensorMode, mirror: "Mirror | None", shared: dict[Any, Any] | None = None) -> None:
        _renew_thread_pool(os.getpid())
        self.mode, self._mirror, self._shared = mode, mirror, {} if shared is None else shared
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._numbers: dict[int, int] = {}

    @keeping_modes
    def value(self, form: Form) -> Any:
        with torch._C.DisableTorchFunction(), undisturbed(self._mirror):
            return self.make(form)

    def make(self, form: Form) -> Any:
        """Like value(), for a caller that is already undisturbed."""
        if form is None:
            return None
        if form[0] == "tensor":
            return self.tensor(TensorForm(*form[1:]))
        if form[0] == "sequence":
            return sequence_of(form[1], [self.make(item) for item in form[2]])
        if form[0] == "scalar":
            leaf = LeafForm.of(form[1])
            carrier: Any = self.tensor(TensorForm((), (), 0, -1 - leaf.id, torch.float64, torch.device("cpu")))
            if leaf.is_backed:
                carrier.item_memo = self._number(form[1])
            return carrier
        return self._number(form[1]) if form[0] == "number" else form[1]

    def _number(self, form: Form) -> Any:
        return self._mirror.number(form) if self._mirror else form

    def _wrapper(self, form: TensorForm, sizes: list[Any], strides: list[Any]) -> torch.Tensor:
        inner = [self.make(each) for each in form.inner]
        anchor = self.tensor(TensorForm((), (), 0, _NO_STORAGE, torch.float32, torch.device("cpu"), True))
        make = functools.partial(form.wrapping.around, inner, sizes, strides)
        with self.mode, torch.inference_mode(form.is_inference), torch.set_grad_enabled(not form.is_inference):
            apply: Any = _WithHistory.apply
            wrapper: torch.Tensor = apply(make, anchor) if form.requires_grad and not form.is_leaf else make()
            if wrapper.requires_grad != form.requires_grad:
                wrapper.requires_grad_(form.requires_grad)
            if self._mirror and not form.is_static():
                self._tie_sizes(form, wrapper, self._mirror)
        return wrapper

    @staticmethod
    def _tie_sizes(form: TensorForm, wrapper: Any, mirror: "Mirror") -> None:
        """A class may take its sizes from the tensors inside, or keep those that its context had."""
        kept = [part for part in wrappers.parts_of(wrapper.__tensor_flatten__()[1]) if isinstance(part, tuple)]
        for wanted, made in ((form.sizes, wrapper.size()), (form.strides, wrapper.stride())):
            hints = tuple(size if type(size) is int else mirror.number(size).node.hint for size in wanted)
            if not all(type(hint) is int for hint in hints):
                continue
            is_kept = any(all(type(item) is int for item in part) and tuple(part) == hints for part in kept)
            for size, other in zip(wanted, hints if is_kept else map(mirror.form_of, made), strict=True):
                if size != other:
                    mirror.require(("eq", size, other))

    def tensor(self, form: TensorForm) -> torch.Tensor:
        sizes, strides = ([self._number(size) for size in each] for each in (form.sizes, form.strides))
        if form.wrapping:
            return self._wrapper(form, sizes, strides)
        with torch.inference_mode(form.is_inference):
            if form.storage in self._storages or form.offset != 0:
                meta = torch.empty(0, dtype=form.dtype, device="meta")
                storage = self._storages.get(form.storage, meta.untyped_storage())
                meta.set_(storage, self._number(form.offset), sizes, strides)
            else:
                meta = torch.empty_strided(sizes, strides, dtype=form.dtype, device="meta")
            self._remember(meta.untyped_storage(), form.storage)
            fake = FakeTensor(self.mode, meta, form.device)
            if form.is_conj or form.is_neg:
                torch._C._set_conj(fake, form.is_conj)
                torch._C._set_neg(fake, form.is_neg)
            if form.requires_grad:
                fake.requires_grad_()
        if form.is_leaf or not form.requires_grad:
            return fake
        with torch.inference_mode(False), torch.enable_grad():
            return cast(FakeTensor, torch._C._functions.DelayedError("a fake has no history", 1)(fake))

    def _remember(self, storage: torch.UntypedStorage, number: int) -> int:
        self._storages.setdefault(number, storage)
        return self._numbers.setdefault(storage._cdata, number)

    def describe(self, value: object) -> Form:
        """The value's form, or else `("unbacked", why)` or `("unmodelled", why)`."""
        if not self._mirror:
            with torch._C.DisableTorchFunction():
                return self._describe(value, lambda number, is_size=True: number)
        from vartrack._torch.sizes import DependsOnData

        try:
            with torch._C.DisableTorchFunction():
                return self._describe(value, self._mirror.size_of)
        except DependsOnData as error:
            return "unbacked", f"the result's size {error} depends on data"

    def _describe(self, value: object, form_of: Callable[..., Form]) -> Form:
        if isinstance(value, torch.Tensor):
            return self._describe_tensor(value, form_of)
        if isinstance(value, (tuple, list)):
            return "sequence", type(value), tuple(self._describe(item, form_of) for item in value)
        if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
            form = form_of(value, is_size=False)
            return "number" if isinstance(form, tuple) else "constant", form
        return ("constant", value) if wrappers.is_constant(value) else ("unmodelled", "the result holds a fake")

    def _describe_tensor(self, tensor: torch.Tensor, form_of: Callable[..., Form]) -> Form:
        inner: list[Form] = []
        if wrappers.is_wrapper(tensor) and tensor.layout in (torch.strided, torch.jagged):
            for part in wrappers.tensors_of(tensor):
                inner.append(self._describe_tensor(part, form_of))
                if inner[-1][0] != "tensor":
                    return inner[-1]
                if self._mirror and (ragged := getattr(part, "nested_int_memo", None)) is not None:
                    self._mirror.name_ragged_size(ragged, inner[-1][4])
        is_dense = type(tensor) is FakeTensor and tensor.layout == torch.strided
        if not inner and (not is_dense or tensor.is_nested or tensor.is_quantized):
            return "unmodelled", "the result is not a plain, dense tensor"
        return "tensor", *TensorForm(
            tuple(map(form_of, tensor.size())),
            tuple(map(form_of, tensor.stride())),
            0 if inner else form_of(tensor.storage_offset()),
            inner[0][4] if inner else self._remember(tensor.untyped_storage(), -1 - len(self._storages)),
            tensor.dtype,
            tensor.device,
            tensor.requires_grad,
            tensor.is_leaf,
            tensor.is_inference(),
            tensor.is_conj(),
            tensor.is_neg(),
            wrappers.wrapping_of(tensor, self._shared) if inner else None,
            tuple(inner),
        )

    def guards(self) -> list[Form]:
        return self._mirror.new_guards() if self._mirror else []


def sequence_of(kind: Any, items: Sequence[Any]) -> Any:
    return kind(*items) if hasattr(kind, "_make") else kind(items)


def converter_for_trace(shared: dict[Any, Any], has_symbols: bool, facts: tuple[Form, ...]) -> Converter:
    """A converter for one operator. `shared` keeps the mode and the symbols from one operator to the next."""
    if has_symbols not in shared:
        mirror = _new_mirror() if has_symbols else None
        shape_env = mirror.shape_env if mirror else None
        shared[has_symbols] = interruptible_fake_mode(shape_env=shape_env, static_shapes=True), mirror
    mode, mirror = shared[has_symbols]
    if mirror:
        mirror.shape_env.pending_fresh_unbacked_symbols.clear()
        mirror.assume(facts)
    return Converter(mode, mirror, shared)


def _new_mirror(reveals_hints: bool = False) -> "Mirror":
    from vartrack._torch.sizes import Mirror

    return Mirror(reveals_hints)


class Examples:
    """The fake mode and the symbols of one exported graph, which are only made if a backend looks at them."""

    function_named = staticmethod(fx.function_named)

    def __init__(self) -> None:
        self.reveals_hints = False
        self.on_first_use: Callable[[], None] | None = None
        self.notes: list[fx.Note] = []  # Of the outermost graph, which is finished last.

    @functools.cached_property
    def mirror(self) -> "Mirror":
        return _new_mirror(self.reveals_hints)

    @functools.cached_property
    def mode(self) -> FakeTensorMode:
        return FakeTensorMode(shape_env=self.mirror.shape_env)

    def start_use(self) -> None:
        """Comes before any symbolic work, in the middle of which torch may ask for the mode and its inputs."""
        hook, self.on_first_use = self.on_first_use, None
        if hook:
            hook()

    def number(self, form: Form) -> Any:
        self.start_use()
        return self.mirror.number(form)

    def forget_real_tensors(self) -> None:
        """The mode knows them by weak references, and `torch.utils.swap_tensors` refuses a tensor that has one."""
        if "mode" in vars(self):
            self.mode.fake_tensor_converter.meta_converter.describer.lookup_tensor.clear()

    def is_in_use(self) -> bool:
        return "mirror" in vars(self)

    @keeping_modes
    def values(self, forms: Sequence[Form]) -> list[Any]:
        self.start_use()
        converter = Converter(self.mode, self.mirror)
        with torch._C.DisableTorchFunction(), undisturbed(self.mirror):
            return [converter.make(form) for form in forms]
