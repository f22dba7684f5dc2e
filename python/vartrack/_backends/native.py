"""Builds the C++ kernels of a graph together, and in the background, where Inductor starts a compiler for each."""

import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vartrack._disk import surroundings
from vartrack._torch import configs, private

_PREFIX = "#include <torch/csrc/inductor/cpp_prefix.h>"
# A compiler process costs about as much as a few kernels.
_LEAST_IN_A_LIBRARY = 6
_BINDINGS = """
#include <Python.h>
namespace vartrack {
static void *(*data_of)(PyObject *);

template <class T> T take(PyObject *object) {
  if constexpr (std::is_pointer_v<T>) {
    if (PyTuple_CheckExact(object))
      return take<T>(PyTuple_GET_ITEM(object, 0)) + take<long long>(PyTuple_GET_ITEM(object, 1));
    return static_cast<T>(PyCapsule_CheckExact(object) ? PyCapsule_GetPointer(object, nullptr) : data_of(object));
  } else {
    const T number = std::is_integral_v<T> ? T(PyLong_AsLongLong(object)) : T(PyFloat_AsDouble(object));
    if (number == T(-1) && PyErr_Occurred())
      throw std::runtime_error("a kernel expects a number");
    return number;
  }
}

template <class... T, std::size_t... I>
void apply(void (*kernel)(T...), PyObject *const *args, Py_ssize_t count, std::index_sequence<I...>) {
  if (count != sizeof...(T))
    throw std::runtime_error("a kernel is called with the wrong number of arguments");
  kernel(take<T>(args[I])...);
}

template <class... T> constexpr auto places(void (*)(T...)) { return std::index_sequence_for<T...>(); }

template <auto Kernel> PyObject *call(PyObject *, PyObject *const *args, Py_ssize_t count) {
  try {
    apply(Kernel, args, count, places(Kernel));
    Py_RETURN_NONE;
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

static PyMethodDef methods[] = {%s};
}

extern "C" __attribute__((visibility("default"))) PyObject *make_kernels(void *data_of) {
  vartrack::data_of = reinterpret_cast<void *(*)(PyObject *)>(data_of);
  PyObject *list = PyList_New(0);
  for (PyMethodDef &method : vartrack::methods) {
    PyObject *function = list ? PyCFunction_New(&method, nullptr) : nullptr;
    if (!function || PyList_Append(list, function) < 0)
      return nullptr;
    Py_DECREF(function);
  }
  return list;
}
"""


def _is_plain(source: str) -> bool:
    """Whether it can stand in a namespace. A template has macros and headers of its own."""
    text = source.replace(_PREFIX, "")
    return "#include" not in text and "#define" not in text and text.count('extern "C"') == 1


def _unit(sources: Sequence[str]) -> str:
    if _is_plain(sources[0]):
        bodies = [source.replace(_PREFIX, "").replace('extern "C"', "static") for source in sources]
        text = "\n".join([_PREFIX, *(f"namespace k{place} {{{body}}}" for place, body in enumerate(bodies))])
        names = [f"k{place}::kernel" for place in range(len(sources))]
    else:
        text, names = sources[0], ["::kernel"]
    rows = (f'{{"kernel", reinterpret_cast<PyCFunction>(call<{name}>), METH_FASTCALL, nullptr}}' for name in names)
    return text + _BINDINGS % ",\n".join(rows)


@functools.cache
def _builder() -> Any:
    """Inductor's own, with its flags and precompiled header, but it gives the library's bytes."""
    read = classmethod(lambda cls, path, key: Path(path).read_bytes())
    base = private("torch._inductor.codecache", "CppPythonBindingsCodeCache")
    return type("Builder", (base,), {"cache": _Forgetful(), "_load_library": read})


class _Forgetful(dict[str, Any]):
    """Inductor's folder may have been deleted since a library was built."""

    def __getitem__(self, key: str) -> Any:
        return self.pop(key)


# For each kernel: its library, and its place in that.
Built = dict[str, tuple[bytes, int]]


class Workshop:
    """A compiler process has a high fixed cost, so kernels wait, and go together, while the other cores are busy."""

    def __init__(self) -> None:
        self._cores = len(os.sched_getaffinity(0))
        self._waiting: dict[str, None] = {}
        self._started: dict[str, tuple[concurrent.futures.Future[bytes], int]] = {}
        self._restore: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    def build(self, sources: Sequence[str]) -> Callable[[], Built]:
        """Gives a function that waits for them."""
        self._waiting |= dict.fromkeys(source for source in sources if source not in self._started)
        self._restore = configs.Snapshot().restored
        if len({future for future, _ in self._started.values() if not future.done()}) < max(self._cores - 1, 1):
            self._start()

        def wait() -> Built:
            with self._restore(), building_nothing():
                self._start()
            return {source: (self._started[source][0].result(), self._started[source][1]) for source in sources}

        return wait

    def _start(self) -> None:
        plain = list(filter(_is_plain, self._waiting))
        count = min(self._cores, max(len(plain) // _LEAST_IN_A_LIBRARY, 1)) if plain else 0
        units = [plain[start::count] for start in range(count)]
        units += [[source] for source in self._waiting if not _is_plain(source)]
        self._waiting = {}
        pool = concurrent.futures.ThreadPoolExecutor(self._cores)
        for unit in units:
            future = pool.submit(_builder().load_async(_unit(unit)))
            self._started |= {source: (future, place) for place, source in enumerate(unit)}
        pool.shutdown(wait=False)


class Unbuilt:
    """A kernel that Inductor builds in its own way if it is ever called."""

    def __init__(self, *args: Any) -> None:
        self._args = args

    @functools.cached_property
    def function(self) -> Any:
        return private("torch._inductor.codecache", "CppPythonBindingsCodeCache").load_pybinding(*self._args)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class _Thread(threading.local):
    builds_nothing = False


_thread = _Thread()


@functools.cache
def _step_in() -> None:
    compiler = private("torch._inductor.async_compile", "AsyncCompile")
    isa = private("torch._inductor.cpu_vec_isa", "VecISA")
    build, probe = compiler.cpp_pybinding, isa.check_build

    def cpp_pybinding(self: Any, *args: Any) -> Any:
        return Unbuilt(*args) if _thread.builds_nothing else build(self, *args)

    def check_build(self: Any, code: str) -> Any:
        if not _thread.builds_nothing:
            return probe(self, code)
        question = "probe", self.build_arch_flags(), code, surroundings.compiler()
        return surroundings.remembered(question, lambda: probe(self, code) or None) or False

    compiler.cpp_pybinding, isa.check_build = cpp_pybinding, check_build


@contextlib.contextmanager
def building_nothing() -> Iterator[None]:
    """On this thread Inductor builds no kernel, and does not probe the CPU again."""
    _step_in()
    before, _thread.builds_nothing = _thread.builds_nothing, True
    try:
        yield
    finally:
        _thread.builds_nothing = before
