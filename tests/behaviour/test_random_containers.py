"""Random programs over aliased containers, with mutations between calls, against eager."""

import collections
import random
import re

import pytest

import vartrack
from harness import describe, same_as_eager


class Token:
    """Hashes by identity."""


class Name:
    """Hashes by value, with many collisions."""

    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number % 2

    def __eq__(self, other):
        return isinstance(other, Name) and self.number == other.number


# In a statement, A and B are containers, I and J are small ints, K is a key, and V is a value.
SEQUENCE = """
    A.append(V); A.extend(B); A.extend(n for n in (I, J)); A.insert(I, V); A.remove(V); A.reverse(); A.clear()
    A[I] = V; del A[I]; A += B; A *= I % 3; see(A.pop()); see(A[I]); see(A[-1]); see(len(A)); see(bool(A))
    see(V in A); see(A.count(V)); see(A.index(V, I)); see(A == B); see(A < B); see(A + B); see(A.copy())
    see(list(reversed(A))); walk = iter(A); walk = reversed(A); walk = enumerate(A, I); walk = zip(A, B)
"""
LIST = """
    see(A.pop(I)); see(A[I:J]); see(A[::I]); A[I:J] = B; A[I::2] = [V]; del A[I:J]; del A[I::2]; A.sort()
    A.sort(key=lambda n: n % 3, reverse=True); see(tuple(A) * 2); walk = map(abs, A); walk = filter(None, A)
"""
DEQUE = "A.appendleft(V); A.extendleft(B); A.rotate(I); see(A.popleft()); see(A.maxlen)"
DICT = """
    A[K] = V; A[K] = V; A[K] = V; del A[K]; A.update(B); A.update([(K, V)], a=V); A |= B; A.clear()
    see(A[K]); see(A.get(K)); see(K in A); see(A.pop(K)); see(A.pop(K, V)); see(A.popitem()); see(len(A))
    see(A.setdefault(K, V)); see(bool(A)); see(A == B); see(A | B); see(A.copy()); see({**A}); see(list(A))
    see(list(reversed(A.items()))); see((K, V) in A.items()); see(A.keys() <= B.keys()); see(A.values())
    walk = iter(A); walk = iter(A.items()); walk = reversed(A.values())
"""
ORDERED = "A.move_to_end(K); A.move_to_end(K, last=False); see(A.popitem(last=False))"
SET = """
    A.add(V * 8); A.add(V); A.discard(V); A.remove(V); A.update(range(I, J * 9, 3)); A.clear(); see(A.pop())
    A |= B; A &= B; A -= B; A ^= B; A.difference_update(range(I * 4)); A.symmetric_difference_update([V, J])
    see(V in A); see(len(A)); see(bool(A)); see(list(A)); see(list(A | B)); see(list(A & B)); see(list(A - B))
    see(list(A ^ B)); see(list(A.intersection(range(9)))); see(A <= B); see(A > B); see(A.isdisjoint(B))
    see(hash(frozenset(A))); see(list(A.copy())); walk = iter(A)
"""
ANY = "see(next(walk)); see(next(walk, None)); A = B"

PLAIN_KEYS = ["'a'", "'b'", "'c'", "1", "True", "1.0", "None", "(1, 'a')"]
OBJECT_KEYS = ["'a'", "0", "tokens[0]", "tokens[1]", "(tokens[0], 1)", "Name(0)", "Name(1)", "Name(2)", "Token"]

KINDS = {
    "list": ("[V, V, V]", SEQUENCE + LIST, PLAIN_KEYS),
    "deque": ("collections.deque([V, V, V])", SEQUENCE + DEQUE, PLAIN_KEYS),
    "bounded deque": ("collections.deque([V, V], 3)", SEQUENCE + DEQUE, PLAIN_KEYS),
    "dict": ("{K: V, K: V, K: V}", DICT, PLAIN_KEYS),
    "dict of names": ("{K: V, K: V, K: V}", DICT, PLAIN_KEYS[:3]),
    "dict of objects": ("{K: V, K: V, K: V}", DICT, OBJECT_KEYS),
    "OrderedDict": ("collections.OrderedDict({K: V, K: V, K: V})", DICT + ORDERED, PLAIN_KEYS),
    "defaultdict": ("collections.defaultdict(int, {K: V, K: V})", DICT, PLAIN_KEYS),
    "set": ("{V, V * 8, V * 16, V + 3}", SET, PLAIN_KEYS),
}


def fill_in(template, rng, keys):
    first, second = rng.choice("abc"), rng.choice("abc")
    choices = {"A": [first], "B": [second], "I": range(-2, 4), "J": range(-1, 5), "V": range(5), "K": keys}
    return re.sub(r"\b[ABIJKV]\b", lambda found: str(rng.choice(choices[found[0]])), template)


def write_program(kind, rng, breaks):
    display, operations, keys = KINDS[kind]
    statements = [text.strip() for text in re.split("[;\n]", f"{operations};{ANY}") if text.strip()]
    lines = [
        f"def make(tokens): return {fill_in(display, rng, keys)}, {fill_in(display, rng, keys)}",
        "def program(a, b, walk, tokens):",
        f"    log, c = [], {fill_in(display, rng, keys)}",
        "    see = log.append",
    ]
    for _ in range(rng.randrange(2, 12)):
        lines += [
            f"    try: {fill_in(rng.choice(statements), rng, keys)}",
            "    except Exception as error: see((type(error), error.args))",
        ]
        if breaks and rng.random() < 0.3:
            lines.append("    vartrack.graph_break()")
    return "\n".join([*lines, "    return log, a, b, c, walk"])


def drain(iterator):
    try:
        return list(iterator)
    except RuntimeError as error:
        return str(error)


def check_program(kind, seed):
    text = write_program(kind, random.Random(seed), breaks=seed % 2)
    names = {"collections": collections, "vartrack": vartrack, "Name": Name, "Token": Token}
    exec(text, names)

    def story(compile):
        program, tokens, seen = compile(names["program"]), [Token(), Token()], []
        for aliased, swapped in ((False, False), (False, False), (True, False), (False, True)):
            a, b = names["make"](tokens)[:: -1 if swapped else 1]
            # The second call gets what the first has left.
            for _ in range(2):
                *result, walk = program(a, a if aliased else b, iter(b), tokens)
                seen.append(describe((result, a, b, list(a), list(b), list(result[3]), drain(walk))))
        return seen

    try:
        same_as_eager(story, whole=False, min_runs=0)
    except AssertionError as error:
        raise AssertionError(f"{error}\nseed {seed}:\n{text}") from None


@pytest.mark.filterwarnings("ignore:.*recompile")
@pytest.mark.parametrize("kind", KINDS)
def test_random_programs(kind):
    for seed in range(12):
        check_program(kind, seed)
