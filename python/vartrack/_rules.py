"""Marks and rules that say how a call is treated when traced code makes it. None of them changes an eager call."""

import functools
import importlib.machinery
import inspect
import os
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar, cast, overload

from vartrack import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Subject = TypeVar("_Subject")


class InlineDecision(NamedTuple):
    """`verdict` is "inline", "skip", or the name of the decorator that marked the function."""

    verdict: str
    reason: str


def _unbound(function: Any, decorator: str) -> Any:
    if isinstance(function, (staticmethod, classmethod)) or inspect.ismethod(function):
        return function.__func__
    if not callable(function):
        raise TypeError(f"{decorator}() expects a callable, not {type(function).__name__}")
    return function


@overload
def disable(fn: _Function, recursive: bool = True, *, reason: str | None = None) -> _Function: ...
@overload
def disable(
    fn: None = None, recursive: bool = True, *, reason: str | None = None
) -> Callable[[_Function], _Function]: ...
def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A version of `fn` that CPython runs, at a graph break. For a class, its `__init__` and `__call__` are marked.

    What `fn` calls runs eagerly too, unless `recursive` is false.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if isinstance(fn, (staticmethod, classmethod)):
        return type(fn)(disable(fn.__func__, recursive, reason=reason))
    _unbound(fn, "disable")
    if isinstance(fn, type):
        for name in ("__init__", "__call__"):
            if isinstance(method := inspect.getattr_static(fn, name, None), FunctionType):
                setattr(fn, name, disable(method, recursive, reason=reason))
        return fn

    def disabled(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    # frontend/code_roles.cpp tells the two apart by the names of their code.
    def disabled_alone(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    wrapper = disabled if recursive else disabled_alone
    functools.update_wrapper(wrapper, fn, updated=("__dict__",) if inspect.isroutine(fn) else ())
    _C.mark(wrapper, "disable")
    return wrapper


def allow_in_graph(fn: _Subject) -> _Subject:
    """Have calls of `fn`, or of each function in a list, become one node of the graph, without looking inside."""
    if isinstance(fn, (list, tuple)):
        return cast(_Subject, [allow_in_graph(each) for each in fn])
    function = _unbound(fn, "allow_in_graph")
    if not isinstance(function, type):
        _C.mark(function, "allow_in_graph")
    return fn


def assume_constant_result(fn: _Function) -> _Function:
    """Have `fn` called once, while tracing, for each set of arguments; compiled code reuses the result."""
    _C.mark(_unbound(fn, "assume_constant_result"), "assume_constant_result")
    return fn


def _parameters(function: Callable[..., Any]) -> list[tuple[str, bool]] | None:
    """The named parameters and whether each is optional; None if any call might do."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
        return None
    return [(each.name, each.default is not each.empty) for each in parameters]


def substitute_in_graph(
    original_fn: Callable[..., Any], *, can_constant_fold_through: bool = False, skip_signature_check: bool = False
) -> Callable[[_Function], _Function]:
    """A decorator: the function under it is traced in the place of `original_fn`, which may be written in C."""
    original = _unbound(original_fn, "substitute_in_graph")

    def register(substitute: _Function) -> _Function:
        if not isinstance(substitute, FunctionType):
            raise TypeError(f"substitute_in_graph() decorates a Python function, not {type(substitute).__name__}")
        wanted, given = _parameters(original), _parameters(substitute)
        if not skip_signature_check and None not in (wanted, given) and wanted != given:
            raise TypeError(
                f"{substitute.__qualname__}{inspect.signature(substitute)} cannot stand in for a function "
                f"that takes {inspect.signature(original)}; pass skip_signature_check=True if it can"
            )
        _C.mark(original, "substitute_in_graph", substitute)
        return substitute

    return register


def graph_break(msg: str = "") -> None:
    """End the graph here and start another. Outside traced code it does nothing."""


def _find_spec(name: str) -> importlib.machinery.ModuleSpec | None:
    """Locate a module without running it or the packages above it."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    package = _find_spec(parent) if parent else None
    if parent and not (package and package.submodule_search_locations):
        return None
    folders = package.submodule_search_locations if package else None
    return next(filter(None, (finder.find_spec(name, folders) for finder in sys.meta_path)), None)


def _module_paths(module: ModuleType | str) -> list[str]:
    spec = _find_spec(module) if isinstance(module, str) else getattr(module, "__spec__", None)
    if spec is None:
        file = getattr(sys.modules.get(module) if isinstance(module, str) else module, "__file__", None)
        return [file] if file else []
    if spec.origin == "frozen":
        return [f"<frozen {getattr(spec.loader_state, 'origname', spec.name)}>"]
    return list(spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else []))


def _locate(subject: Any) -> list[str | CodeType | FunctionType]:
    """The functions, files and folders that a subject stands for."""
    if isinstance(subject, (staticmethod, classmethod)) or inspect.ismethod(subject):
        return _locate(subject.__func__)
    if isinstance(subject, (FunctionType, CodeType)):
        return [subject]
    if isinstance(subject, os.PathLike) or (
        isinstance(subject, str) and (os.sep in subject or subject.endswith(".py"))
    ):
        return [os.path.abspath(subject)]
    if isinstance(subject, (ModuleType, str)):
        return [*_module_paths(subject)]
    raise TypeError(f"expected a module, its name, a path or a Python function, not {type(subject).__name__}")


def _add_rule(subject: _Subject, verdict: str) -> _Subject:
    for place in _locate(subject):
        _C.add_rule(place.__code__ if isinstance(place, FunctionType) else place, verdict)
    return subject


def skip(subject: _Subject) -> _Subject:
    """Have CPython run calls into a function, module (or its name), file or folder. An unknown module is ignored."""
    return _add_rule(subject, "skip")


def inline(subject: _Subject) -> _Subject:
    """Have calls into a function, module (or its name), file or folder traced, even if a rule skips them."""
    return _add_rule(subject, "inline")


def inline_decision(subject: Any) -> InlineDecision:
    """What the rules say about anything that `skip` takes; for a class or an instance, about its defining module."""
    try:
        places = _locate(subject)
    except TypeError:
        places = _locate(getattr(subject, "__module__", None) or type(subject).__module__)
    if not places:
        return InlineDecision("skip", "it has no Python source")
    return InlineDecision(*_C.inline_decision(places[0]))
