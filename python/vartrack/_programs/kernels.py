"""The code that Inductor has made of one forward or backward graph, in a form that stands alone."""

import ctypes
import functools
import marshal
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from vartrack import _C
from vartrack._programs.launches import TritonKernel, aligning
from vartrack._programs.memory_files import path_to
from vartrack._torch.interrupts import tolerating

_guards: Any = vars(torch._C)["_dynamo"].guards
_DATA_OF = _guards._torchinductor_pyobject_tensor_data_ptr


@functools.cache
def blas_product() -> int:
    """The address of the sgemm that torch itself would call, or 0 if that is not known."""
    if not torch.backends.mkl.is_available():
        return 0
    with tolerating(OSError, AttributeError):
        return ctypes.cast(ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD).sgemm_, ctypes.c_void_p).value or 0
    return 0


def _check_result(tensor: Any, sizes: Any, strides: Any, dtype: torch.dtype, operator: str | None = None) -> None:
    if tensor is not None:
        if tensor.dtype != dtype:
            raise RuntimeError(f"{operator} has given {tensor.dtype}, where its fake rule says {dtype}")
        _guards.assert_size_stride(tensor, sizes, strides, operator)


@functools.cache
def shortcuts() -> dict[str, Any]:
    """The names that all code is given."""
    _C.connect_shortcuts(_DATA_OF, blas_product(), lambda size: _guards._empty_strided_cpu((size,), (1,), torch.uint8))
    return {
        "scratch": _C.scratch,
        "product": _C.product,
        "convolve": _C.convolve,
        "assert_size_stride": _guards.assert_size_stride,
        "assert_tensor_metadata": _check_result,
    }


@functools.cache
def _functions_in(library: bytes) -> list[Callable[..., None]]:
    with path_to(library) as path:
        make = ctypes.PyDLL(path).make_kernels
    make.restype, make.argtypes = ctypes.py_object, [ctypes.c_void_p]
    functions: list[Callable[..., None]] = make(_DATA_OF)
    return functions


def _minding_modes(direct: Callable[..., Any], dispatching: Callable[..., Any], inputs: list[Any]) -> Any:
    return (dispatching if torch._C._len_torch_dispatch_stack() else direct)(inputs)


class Kernels(NamedTuple):
    code: bytes  # Of a module that defines call(), marshalled.
    constants: dict[str, Any]
    libraries: tuple[bytes, ...]
    places: dict[str, tuple[int, int]]  # Of each C++ kernel: its library, and its place in that.

    triton: dict[str, TritonKernel]
    # The inputs whose alignment is checked, those of them that are written, and whether all come in one list.
    alignment: tuple[tuple[int, ...], tuple[int, ...], bool]

    def load(self, **untuned: Callable[..., None]) -> Callable[..., Any]:
        scope = {name: _functions_in(self.libraries[library])[place] for name, (library, place) in self.places.items()}
        scope |= {name: kernel.load() for name, kernel in self.triton.items()} | untuned
        exec(marshal.loads(self.code), scope := scope | self.constants | shortcuts())
        call: Callable[..., Any] = scope["call"]
        if dispatching := scope.get("call_dispatching"):
            call = functools.partial(_minding_modes, call, dispatching)
        return aligning(call, *self.alignment) if self.alignment[0] else call
