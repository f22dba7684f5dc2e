"""Calls into libraries: what is traced through, what must really run, and what the user has marked."""

import collections
import contextvars
import copy
import functools
import inspect
import itertools
import json
import logging
import math
import operator
import re
import sys
import time
import typing

import torch

from harness import case
from harness.values import numbered, vector

# Pure helpers are traced through.


@case(min_runs=2, max_graphs=1)
def test_functools_operator_and_math_are_traced_through(compile):
    def f(parts, x):
        total = functools.reduce(operator.add, map(operator.itemgetter("value"), parts), x)
        largest = max(parts, key=operator.itemgetter("rank"))["value"]
        rows = math.prod(operator.attrgetter("shape")(x))
        scaled = operator.methodcaller("clamp", min=0)(total) / math.sqrt(rows)
        return scaled + largest * math.ceil(math.log2(rows)), math.gcd(rows, 12), math.isinf(-math.inf)

    f = compile(f)
    return [f([{"value": vector() * rank + step, "rank": rank} for rank in (2, 3, 1)], vector()) for step in range(2)]


@case(min_runs=2, max_graphs=1)
def test_itertools_are_traced_through(compile):
    def f(x):
        terms = list(itertools.chain([x], itertools.repeat(x * 2, 2)))
        running = list(itertools.accumulate(terms, torch.maximum))
        signed = [t * s for t, s in zip(itertools.islice(running, 1, None), itertools.cycle([1, -1]))]
        products = list(itertools.starmap(torch.mul, itertools.combinations(running, 2)))
        groups = {key: len(list(group)) for key, group in itertools.groupby([1, 3, 2, 4], lambda n: n % 2)}
        padded = [a + b for a, b in itertools.zip_longest(products, signed, fillvalue=0)]
        return padded, groups, list(itertools.product("ab", range(2)))

    f = compile(f)
    return f(vector()), f(vector() + 1)


@case(min_runs=2)
def test_collections_and_copy_are_traced_through(compile):
    class Settings(collections.UserDict):
        pass

    def f(defaults, words, x):
        counts = collections.Counter(words)
        options = collections.ChainMap({"gain": counts["a"]}, defaults)
        window = collections.deque([x, x + 1], maxlen=2)
        window.appendleft(x * options["gain"] + options["bias"])
        local = copy.copy(defaults)
        local["bias"] = window[0]
        return window, counts.most_common(1), local

    f, defaults = compile(f), Settings(gain=1, bias=5)
    return f(defaults, ["a", "b", "a"], vector()), f(defaults, ["b", "b", "a"], vector()), defaults


@case(min_runs=3)
def test_signature_decides_which_keywords_are_passed(compile):
    def plain(x):
        return x + 1

    def scaled(x, gain=1, *, bias=0):
        return x * gain + bias

    @functools.wraps(scaled)
    def wrapped(*args, **kwargs):
        return -scaled(*args, **kwargs)

    def f(g, x):
        parameters = inspect.signature(g).parameters
        options = {name: value for name, value in {"gain": 2, "mask": None}.items() if name in parameters}
        return g(typing.cast(torch.Tensor, x), **options), list(parameters), inspect.isfunction(g)

    f = compile(f)
    return [f(g, vector()) for g in (plain, scaled, wrapped)]


@case(min_runs=2)
def test_settings_are_deep_copied_then_overridden(compile):
    class Settings:
        def __init__(self):
            self.penalty, self.banned, self.limits = 2, [0], {"keep": 3}

    def f(settings, scores):
        local = copy.deepcopy(settings)
        local.banned.append(1)
        local.limits["keep"] -= 1
        return scores[: local.limits["keep"]] * local.penalty + len(local.banned), local

    f, settings = compile(f), Settings()
    seen = [f(settings, numbered(4))]
    settings.limits["keep"] = 5
    seen.append(f(settings, numbered(4)))
    return seen, settings


@case(min_runs=2)
def test_context_variable_is_set_read_and_reset(compile):
    temperature = contextvars.ContextVar("temperature", default=1)

    def soften(x):
        return x / temperature.get()

    def f(x):
        token = temperature.set(4)
        try:
            inner = soften(x)
        finally:
            temperature.reset(token)
        return inner + soften(x)

    f = compile(f)
    seen = [f(numbered(3))]
    temperature.set(2)
    seen.append(f(numbered(3)))
    return seen, temperature.get()


# Calls with effects, or with answers of their own, still happen.


@case(whole=False, min_runs=2)
def test_logging_and_print_happen_in_order_on_every_call(compile):
    logger, handler = logging.Logger("story"), logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(levelname)s %(funcName)s: %(message)s"))
    logger.addHandler(handler)

    def f(x):
        x = x * 2
        logger.error("before %s", x)
        x.add_(1)
        print("between", x, end="!\n")
        logger.critical("after %s", x)
        return x + 1

    f = compile(f)
    seen = [f(vector()), f(vector() + 1)]
    logger.disabled = True
    return seen, f(vector())


@case(whole=False, min_runs=4, max_graphs=3)
def test_clock_is_read_on_every_call(compile):
    def f(x):
        start = time.perf_counter()
        x = x * 2
        time.sleep(0.002)
        return x + 1, start, time.perf_counter(), time.time()

    f, seen = compile(f), []
    for _ in range(4):
        before, wall = time.perf_counter(), time.time()
        y, start, stop, now = f(vector())
        seen.append((y, before <= start, start + 0.001 < stop <= time.perf_counter(), now > wall))
    return seen


@case(whole=False, min_runs=3)
def test_regular_expressions_and_json_follow_their_input(compile):
    def f(text, x):
        options = json.loads(text)
        options["seen"].append(re.sub(r"\d+", lambda match: str(int(match[0]) + 1), options["layer"]))
        depth = int(re.fullmatch(r"block\.(\d+)", options["layer"]).group(1))
        y = x * depth
        return y, options, json.dumps({"total": y.sum().item(), **options}, sort_keys=True)

    f = compile(f)
    return [f(json.dumps({"layer": f"block.{depth}", "seen": []}), vector()) for depth in (2, 2, 30)]


# What the user has marked.


@case(whole=False, min_runs=4)
def test_disabled_helper_runs_eagerly_with_all_that_it_calls(compile):
    def nested(x):
        return x + (100 if torch.compiler.is_compiling() else 1)

    class Tally:
        calls = 0

        @torch.compiler.disable
        def count(self, x):
            self.calls += 1
            return nested(x), torch.compiler.is_compiling()

    def f(tally, x):
        y, compiling = tally.count(x * 2)
        return y * 3, compiling

    f, tally = compile(f), Tally()
    return f(tally, vector()), f(tally, vector()), tally


@case(whole=False, min_runs=4)
def test_helper_disabled_without_recursion_is_itself_eager(compile):
    @torch.compiler.disable(recursive=False)
    def helper(x):
        return x + (100 if torch.compiler.is_compiling() else 1)

    f = compile(lambda x: helper(x * 2) * 3)
    return f(vector()), f(vector() + 1)


@case(min_runs=2, max_graphs=1)
def test_function_allowed_in_the_graph_is_not_looked_into(compile):
    @torch.compiler.allow_in_graph
    def opaque(x, options):
        return x * json.loads(options)["gain"], x.new_ones(len(re.findall("a", options)))

    def f(x):
        y, ones = opaque(x + 1, options='{"gain": 3, "name": "a"}')
        return y.sum() + ones * ones.shape[0]

    f, x = compile(f), vector().requires_grad_()
    f(x).sum().backward()
    return f(x), x.grad


@case(min_runs=3)
def test_result_assumed_constant_needs_no_break(compile):
    @torch.compiler.assume_constant_result
    def setting(name):
        time.sleep(0)
        return json.loads('{"gain": 3, "flip": true}')[name]

    def f(x, name):
        return (-x if setting("flip") else x) * setting(name)

    f = compile(f)
    return f(vector(), "gain"), f(vector() + 1, "gain"), f(vector(), "flip")
