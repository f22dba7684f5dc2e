"""What only a real object has: an address, weak references, and a buffer in C."""

import contextlib
import io
import json
import re
import weakref
import zlib

import pytest
import torch

from harness import case
from harness.snippets import snippet_same_as_eager
from harness.values import Box, vector


class Node:
    def __init__(self, parent=None):
        self.parent = parent and weakref.ref(parent)

    def depth(self):
        return self.parent().depth() + 1 if self.parent else 0


def shown_by_python(texts, objects):
    return [text == f"made {each!r}" for text, each in zip(texts, objects, strict=True)]


@case(min_runs=2, max_graphs=1)
def test_a_text_with_an_address_is_passed_on(compile):
    def f(x):
        objects = [Box(), object(), lambda: 0, Node().depth]
        return x + 1, ["made %r" % (each,) for each in objects], objects  # noqa: UP031

    f = compile(f)
    return [shown_by_python(*f(vector())[1:]) for _ in range(2)]


@case(whole=False, min_runs=2)
def test_a_text_with_an_address_is_read(compile):
    def f(x):
        box = Box()
        y = x + 1
        return y * (int(re.findall("0x[0-9a-f]+", f"made {box}")[0], 16) == id(box))

    f = compile(f)
    return f(vector()), f(vector())


@case(min_runs=2, max_graphs=1)
def test_a_child_refers_weakly_to_its_parent(compile):
    def f(x):
        root, other = Node(), Node()
        child = Node(root)
        return x * child.depth(), root, child, Node(other), weakref.ref(root) is child.parent

    f = compile(f)
    results = [f(vector()) for _ in range(2)]
    return [(y, child.parent() is root, orphan.parent(), same) for y, root, child, orphan, same in results]


@case(whole=False, min_runs=2)
def test_a_referent_dies_on_time(compile):
    def f(x):
        x = x + 1
        kept = [Node()]
        child, orphan = Node(kept[0]), Node(Node())
        before = child.parent() is None, orphan.parent() is None
        kept.clear()
        return x * 2, before, child.parent() is None

    f = compile(f)
    return f(vector()), f(vector())


@case(min_runs=3, max_graphs=1)
def test_printing_to_a_new_buffer(compile):
    def f(x, step):
        buffer = io.StringIO()
        count = buffer.write("start\n")
        print("step", step, sep=": ", file=buffer)
        with contextlib.redirect_stdout(buffer):
            print(x.shape, None, end="")
        return x * count, buffer.getvalue(), buffer

    f = compile(f)
    results = [f(vector(), step) for step in range(3)]
    return [(y, text, buffer.tell(), buffer.write("!"), buffer.getvalue()) for y, text, buffer in results]


NAMES = {"io": io, "json": json, "torch": torch, "zlib": zlib}


@pytest.mark.parametrize(
    "snippet",
    [
        "json.dumps({'b': [1, 2.5], 'a': None}, sort_keys=True, indent=1), json.loads('{\"a\": [true]}')",
        "zlib.crc32(b'name'), zlib.adler32(b'name')",
    ],
)
def test_text_formats_of_plain_data(snippet):
    snippet_same_as_eager(snippet, NAMES)


@pytest.mark.parametrize(
    "snippet",
    [
        "json.loads('{')",
        "json.dumps({1, 2})",
        "json.dumps(_x, default=torch.Tensor.tolist)",
        "io.StringIO('given').read()",
        "s = io.StringIO(); s.write('abc'); s.seek(1); s.write('x'); s.getvalue()",
        "s = io.StringIO(); s.note = 1; s.close(); s.note, s.closed, s.write('a')",
        "s = io.StringIO(); s.write(1)",
        "s = io.StringIO(); print(1, sep=2, file=s)",
        "s = io.StringIO(); vars(s), getattr(s, 'name', None), s.newlines, list(s)",
    ],
)
def test_other_uses_are_left_to_python(snippet):
    snippet_same_as_eager(snippet, NAMES, whole=False)
