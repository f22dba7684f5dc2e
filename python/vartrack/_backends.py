"""Backends: finding one, checking its settings, and calling it as `torch.compile` would."""

from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from vartrack._errors import BackendError
from vartrack._torch.backend_call import BackendCall, Input, find_backend, inductor_with
from vartrack._torch.fake import Examples
from vartrack._torch.forms import Form
from vartrack._torch.fx import first_user_line
from vartrack._torch.interrupts import is_interrupt

Backend = Callable[..., Any]


class Compiler:
    """A backend with its settings. Equal compilers may share compiled graphs."""

    def __init__(
        self, backend: str | Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None
    ) -> None:
        mode, options = None if mode == "default" else mode, dict(options) if options else None
        self._arguments = backend, mode, options, dynamic
        self._settings = {key: value for key, value in (("mode", mode), ("options", options)) if value}
        if not isinstance(backend, str):
            self.name, self._backend = getattr(backend, "__name__", type(backend).__name__), backend
        elif backend == "inductor":
            self.name, self._backend, self._settings = backend, inductor_with(mode, options, dynamic), {}
        else:
            self.name, self._backend = backend, find_backend(backend)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Compiler) and self._arguments == other._arguments

    def __hash__(self) -> int:
        # Neither a backend nor an option need be hashable.
        return hash((self.name, self._arguments[1], self._arguments[3]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, self._arguments

    def __repr__(self) -> str:
        return f"Compiler({self.name!r})"

    def compile(
        self, module: GraphModule, examples: Examples, inputs: Sequence[Input], facts: tuple[Form, ...], reveal: bool
    ) -> tuple[Backend | None, list[Form]]:
        """Gives the compiled graph and the conditions that it relies on.

        None in its place asks for another export under those conditions or, if there are none, with `reveal` set. The
        backend then sees the values of unbacked sizes, and may guard on them.
        """
        examples.reveals_hints = reveal
        call = BackendCall(module, examples, inputs, facts)
        try:
            compiled = call.run(self._backend, self._settings)
        except Exception as error:
            if is_interrupt(error):
                raise
            pins = call.float_pins(error)
            if pins or call.has_hidden_hints():
                return None, pins
            raise self._failure(examples, f"raised {type(error).__name__}: {error}") from error
        if not callable(compiled):
            raise self._failure(examples, f"returned {type(compiled).__name__}, which is not callable")
        return call.admitting_subclasses(compiled), call.guards()

    def _failure(self, examples: Examples, what: str) -> BackendError:
        return BackendError(f"on the graph from {first_user_line(examples.notes)}, backend {self.name!r} {what}")


def make_compiler(
    backend: str | Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None
) -> Compiler:
    """Raises at once if the backend is unknown, or Inductor rejects the mode or an option."""
    if mode is not None and options is not None:
        raise RuntimeError("Give either mode or options, not both.")
    if not isinstance(backend, str) and not callable(backend):
        raise TypeError(f"A backend is a name or a callable, not {type(backend).__name__}.")
    return Compiler(backend, mode, options, dynamic)
