"""The exceptions that vartrack raises of its own."""

import traceback
from typing import Any

from vartrack._records import GraphBreak


class _ForTorchsClass(RuntimeError):
    """Gives way to a class of torch._dynamo.exc once that is imported. RuntimeError, being written in C, could not."""


class Unsupported(_ForTorchsClass):
    """The code cannot be one graph, though `fullgraph` or `error_on_graph_break` is set. `graph_break` says why.

    It is a `torch._dynamo.exc.Unsupported` too, and has the attributes of one.
    """

    def __init__(self, graph_break: GraphBreak) -> None:
        RuntimeError.__init__(self, graph_break)
        self.graph_break, self.msg, self.gb_type = graph_break, str(graph_break), graph_break.id
        self.real_stack = traceback.StackSummary.from_list([(*frame, None) for frame in graph_break.user_stack])
        self.skip_frame = self.logged = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class BackendError(_ForTorchsClass):
    """A backend failed on a graph, with the error that is the cause. It is torch's `BackendCompilerFailed` too."""

    first_useful_frame = None

    def __init__(self, message: str) -> None:
        RuntimeError.__init__(self, message)

    @property
    def inner_exception(self) -> BaseException | None:
        return self.__cause__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class IncompatibleTorch(RuntimeError):
    """A private name of torch's that vartrack relies on is not there."""


class CommandError(Exception):
    """A mistake on the command line, which is reported in one line."""
