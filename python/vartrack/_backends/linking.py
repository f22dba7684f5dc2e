"""Makes one callable of a job's programs, and gives it eager's gradients."""

import functools
from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule, Interpreter

from vartrack._backends.job import Job
from vartrack._blocks.assembly import Assembly
from vartrack._blocks.pieces import Piece
from vartrack._disk import surroundings
from vartrack._programs.convention import Code
from vartrack._torch.fake import Examples
from vartrack._torch.fx import first_user_line


def _module_of(piece: Piece) -> tuple[GraphModule, Code]:
    """FX's code would take some of torch's builtins for their namesakes."""
    module = piece.module(Examples())

    def run(*inputs: Any) -> Any:
        interpreter = Interpreter(module)
        interpreter.extra_traceback = False
        return interpreter.run(*inputs)

    return module, run


def _remembered(graph: Any, question: Any, answer: Callable[[], Any]) -> Any:
    return surroundings.remembered((graph, question), lambda: [answer()])[0] if graph else answer()


class Linked:
    def __init__(self, job: Job) -> None:
        self._job, self._programs = job, job.programs()
        self._codes: list[Code] = []  # Of the pieces, if each is an autograd node of its own.
        self._remembered: Any = self._programs[0].remembered
        if len(self._programs) == 1:
            self.run = self._programs[0].run
            return
        assembly = Assembly(job.outline, job.pieces, self._programs)
        if not job.averages_gradients and assembly.can_be_one_node():
            self.run, keys = assembly.as_one_node(), job.keys()
            self._remembered = functools.partial(_remembered, keys and (keys, assembly.wiring()))
        else:
            self._codes = [program.run for program in self._programs]
            self.run = assembly.in_turn(self._codes)

    def watch(self, compiled: Code, examples: Examples, current_run: Any, module: GraphModule, *facts: Any) -> Code:
        """As vartrack._gradients.watcher.watch()."""
        from vartrack._gradients.forward import Forward
        from vartrack._gradients.watcher import Watcher

        place, outline = first_user_line(examples.notes), self._job.outline
        if not self._codes:
            forward = Forward(lambda: (module, module.forward), *facts)
            return Watcher(compiled, forward, place, current_run, self._remembered)
        updated, tallies, late = ({outline.inputs[place] for place in places} for places in facts[:3])
        results = set(outline.outputs)
        for number, (piece, program) in enumerate(zip(self._job.pieces, self._programs, strict=True)):
            if program.convention.training:
                written = {piece.inputs[place] for place in (*program.convention.written, *program.convention.copied)}
                groups = written & updated, written & tallies, late
                own: Any = [
                    tuple(place for place, node in enumerate(piece.inputs) if node in group) for group in groups
                ]
                forward = Forward(functools.partial(_module_of, piece), *own, *facts[3:])
                is_hidden = results.isdisjoint(piece.outputs)
                self._codes[number] = Watcher(program.run, forward, place, current_run, program.remembered, is_hidden)
        return compiled
