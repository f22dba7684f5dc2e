"""Seeded random Python programs: classes, closures, generators, handlers, aliases, tensors and breaks.

A program is the text of a module whose `main(x, a, b, n)` takes a tensor, two boxes that may be one, and an int.
"""

import contextlib
import gc
import io
import random
import textwrap
import traceback

import torch

from harness.observation import describe

PREAMBLE = """
import contextlib, sys, torch
LOG, GAIN = [], 2

class Scaled:
    def __get__(self, box, owner):
        return self if box is None else box.count * 2
    def __set__(self, box, value):
        box.count = value // 2

class Box:
    bias, doubled = 1, Scaled()
    def __init__(self, count=0):
        self.count, self.items, self.table = count, [1, 2], {"k": 1}
    @property
    def size(self):
        return len(self.items)
    def __getattr__(self, name):
        if name == "spare":
            return 7
        raise AttributeError(name)
    def __iter__(self):
        yield from self.items[:3]
    def __enter__(self):
        LOG.append("enter")
        return self
    def __exit__(self, kind, error, trace):
        LOG.append(("exit", kind))
        return kind is KeyError

@contextlib.contextmanager
def scope(name):
    LOG.append(name)
    try:
        yield len(LOG) % 3
    except ZeroDivisionError:
        LOG.append("swallowed")
    finally:
        LOG.append("/" + name)
"""

NUMBERS = [
    "{small}", "n", "m", "GAIN", "{box}.count", "{box}.bias", "{box}.size", "{box}.doubled", "{box}.spare",
    "len({box}.table)", "{box}.table.get('k', 5)", "{box}.table['{key}']", "{box}.items[{small}]", "int(a is b)",
    "getattr({box}, 'extra', 3)", "({number} + {number})", "({number} * {number} % 7)", "({number} // ({number} % 3))",
    "sum(v + n for v in {box})", "max({number}, {number})", "len([v for v in {box} if {condition}])",
    "({number} if {condition} else {number})", "int(x.sum().item()) % 5", "(lambda v=m: v + n)()", "len(str({number}))",
]  # fmt: skip
CONDITIONS = [
    "{number} > {number}", "{number} % 2", "x.sum() > {small}", "'{key}' in {box}.table", "not {box}.items",
    "hasattr({box}, 'extra')", "({condition} and {condition})", "sys.exc_info()[0] is None", "x.shape[0] > 2",
]  # fmt: skip
STATEMENTS = [
    "x = x + {number}", "x = (x * {number}).clamp(-9, 9)", "x = x.flip(0) - 1", "x.add_(1)", "x = x + x[{number} % 5]",
    "x = x + x[torch.tensor([{number} % 4])]", "n = {number} % 11", "m = {number} % 5", "{box}.count = {number} % 13",
    "{box}.doubled = {number} % 9", "{box}.items.append({number} % 7)", "{box}.items.pop()", "{box}.extra = {number} % 4",
    "del {box}.extra", "{box}.table['{key}'] = {number} % 6", "{box}.table.pop('{key}')", "{box}.saved = x",
    "Box.bias = {number} % 3", "GAIN = {number} % 4", "LOG.append({number})", "print({number})", "print(f'{{n}} {{x}}')",
    "a, b = b, a", "b = Box({number} % 5)", "a.peer = b", "LOG.append(sorted({box}.table, key=lambda k: print(k) or k))",
    "if {condition}: raise {error}(m)", "LOG.append(repr(sys.exc_info()[1]))", "LOG.append(sys._getframe().f_lineno)",
]  # fmt: skip
BLOCKS = [
    "if {condition}:\n{block}\nelse:\n{block}",
    "for m in range({small}):\n{loop}",
    "for m, n in enumerate({box}):\n{loop}\nelse:\n{block}",
    "try:\n{block}\nexcept {error} as error:\n    LOG.append(type(error).__name__)\n{block}",
    "try:\n{block}\nfinally:\n{block}",
    "try:\n{block}\nexcept Exception:\n{block}\n    raise",
    "with {box}:\n{block}",
    "with scope('{key}') as m:\n{block}",
    "with torch.no_grad():\n{block}",
]
CALLS = [
    "x = {function}(x, b, a, {number})",
    "for x in {generator}(x, a, b, n):\n{loop}",
    "g = {generator}(x, a, b, m)\nx = next(g, x)\n{statement}\nx = next(g, x)\ng.close()",
    "x = torch.stack([x, *{generator}(x, b, a, n)]).mean(0)",
]
CHOICES = {
    "small": "0123",
    "box": "ab",
    "key": "kpq",
    "error": ("KeyError", "IndexError", "ZeroDivisionError", "AttributeError", "LookupError"),
}
LEAVES = 5  # The first numbers, which do not nest.


class _Writer:
    """Fills the fields of a template, each with a new random choice."""

    def __init__(self, seed):
        self.random, self.depth, self.level, self.in_generator = random.Random(seed), 0, 0, False

    def __getitem__(self, field):
        if field in CHOICES:
            return self.random.choice(CHOICES[field])
        self.depth += 1
        text = getattr(self, field)()
        self.depth -= 1
        return text

    def fill(self, templates):
        return self.random.choice(templates).format_map(self)

    def number(self):
        return self.fill(NUMBERS[:LEAVES] if self.depth > 5 or self.random.random() < 0.3 else NUMBERS)

    def condition(self):
        return self.fill(CONDITIONS[2:6] if self.depth > 5 else CONDITIONS)

    def function(self):
        return f"function{self.level - 1}"

    def generator(self):
        return f"generator{self.level - 1}"

    def statement(self):
        roll = self.random.random()
        if roll < 0.25 and self.depth < 3:
            return self.fill(BLOCKS)
        if roll < 0.4 and self.level > 0 and self.depth < 3:
            return self.fill(CALLS)
        return "yield x" if self.in_generator and roll > 0.85 else self.fill(STATEMENTS)

    def block(self, most=3):
        return textwrap.indent("\n".join(self.statement() for _ in range(self.random.randint(1, most))), "    ")

    def loop(self):
        ending = self.random.choice(
            ["", "\n    if {condition}: break", "\n    if {condition}: continue\n    x = x - 1"]
        )
        return self.block() + ending.format_map(self)

    def definition(self, name, last):
        self.in_generator = last.startswith("yield")
        return f"def {name}(x, a, b, n):\n    global GAIN\n    m = 1\n{self.block(5)}\n    {last}\n"


def program(seed):
    writer, parts = _Writer(seed), [PREAMBLE]
    for writer.level in range(2):
        parts += [writer.definition(f"function{writer.level}", "return x + m")]
        parts += [writer.definition(f"generator{writer.level}", "yield x + m")]
    writer.level = 2
    return "\n".join([*parts, writer.definition("main", "return x + n, a, m")])


def _disturb(rng, module, box):
    """Change something that the last call may have relied on."""
    changes = [
        lambda: None,
        lambda: module.update(GAIN=rng.randrange(4)),
        lambda: setattr(module["Box"], "bias", rng.randrange(3)),
        lambda: vars(box).update(spare=1, bias=4),
        lambda: box.items.reverse(),
        lambda: box.table.update(p=3),
        lambda: vars(box).pop("extra", None),
    ]
    rng.choice(changes)()


def observe(text, compile, seed, calls=5):
    """All that some calls of `compile(main)` return, raise, print and leave behind."""
    # A generator that an exception keeps in a cycle runs its handlers when it is collected, so choose that time.
    gc.disable()
    try:
        return _run(text, compile, seed, calls)
    finally:
        with contextlib.redirect_stdout(io.StringIO()), torch.enable_grad():
            gc.collect(0)
        gc.enable()


def _run(text, compile, seed, calls):
    module = {}
    exec(__builtins__["compile"](text, "<program>", "exec"), module)
    main, rng, seen = compile(module["main"]), random.Random(seed), []
    a, b = module["Box"](1), module["Box"](2)
    for _ in range(calls):
        x = torch.arange(float(rng.choice([3, 3, 4])))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                outcome = main(x, a, rng.choice([a, b, b]), rng.choice([1, 1, 2]))
            except Exception as error:
                lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "<program>"]
                outcome = error, error.__context__, lines
        state = x, a, b, module["LOG"], module["GAIN"], module["Box"].bias, torch.is_grad_enabled()
        seen.append((describe((outcome, state)), printed.getvalue()))
        module["LOG"].clear()
        _disturb(rng, module, rng.choice([a, b]))
    return seen
