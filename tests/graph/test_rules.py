"""Every native shape rule gives what eager PyTorch does. VARTRACK_RULE_SAMPLES=1000 makes a longer search."""

import operator
import os
import types

import pytest
import torch

from graph.differential import compare
from graph.samples import draw, parameters_of
from graph.sampling import Sampler, Size
from vartrack import _C

SAMPLES_PER_RULE = int(os.environ.get("VARTRACK_RULE_SAMPLES", "12"))
MOST_SAMPLES = 1000
MODES = ["plain"] * 5 + ["no_grad", "no_grad", "inference", "autocast", "autocast", "autocast16"]
NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
MODULES = torch._C._VariableFunctions, torch._C._nn, torch._C._linalg, torch._C._special


def swapped(function):
    return lambda args: (function, args[::-1])


def straight(function):
    return lambda args: (function, args)


def spellings(name, as_function, as_method):
    """Each way to call this name, as a function from arguments to a callable and its arguments."""
    owners = [*MODULES] * as_function + [torch._C.TensorBase] * as_method + [operator] * as_method
    found = [
        straight(getattr(owner, name))
        for owner in owners
        if hasattr(owner, name) and (owner is not operator or "__" in name)
    ]
    if name.startswith("__r") and hasattr(operator, f"__{name[3:]}"):
        found.append(swapped(getattr(operator, f"__{name[3:]}")))
    if not found and hasattr(torch.ops.aten, name):
        found.append(straight(getattr(torch.ops.aten, name)))
    return found


def calls_of(name, in_place, as_function, as_method):
    names = [name, f"{name}_"] if in_place else [name]
    names += [alias for alias, target in _C.rule_aliases().items() if target in names]
    return [spelling for each in names for spelling in spellings(each, as_function, as_method)]


def arrange(s, signature, values, spellings):
    """Passes the values by position or by keyword, as a program might."""
    args, kwargs = [], {}
    for index, parameter in enumerate(parameters_of(signature)):
        if parameter.name in values:
            by_keyword = parameter.keyword_only or len(args) < index or (index > 0 and s.chance(0.15))
            if by_keyword:
                kwargs[NUMPY_KEYWORDS.get(parameter.name, parameter.name) if s.chance(0.2) else parameter.name] = (
                    values[parameter.name]
                )
            else:
                args.append(values[parameter.name])
    function, ordered = s.choice(spellings)(args)
    if "__" in function.__name__ or getattr(function, "__self__", None) is operator.add.__self__:
        return function, ordered if len(ordered) == len(values) else [], {}
    if (
        s.chance(0.3)
        and isinstance(function, types.MethodDescriptorType)
        and len(args) == 2
        and isinstance(args[1], list | tuple)
    ):
        return function, [args[0], *args[1]], kwargs
    return function, ordered, kwargs


def sample(seed, name, signature, spellings, growth=0):
    s = Sampler(f"{name} {signature} {seed}", growth)
    mode, sizes = s.choice(MODES), s.choice(["static"] * 4 + ["symbolic"] * 3 + ["unbacked"])
    return mode, sizes, *arrange(s, signature, draw(s, name, signature), spellings)


def check_sample(seed, name, signature, spellings):
    """Whether a rule answered."""
    mode, sizes, function, args, kwargs = sample(seed, name, signature, spellings)
    others = [sample(seed, name, signature, spellings, growth) for growth in ((1, -1) if sizes != "static" else ())]
    resized = [(other[3], other[4]) for other in others if other[2] is function]
    report = compare(
        function,
        args,
        kwargs,
        mode,
        sizes,
        [each for each in resized if same_constants(each, (args, kwargs))],
        fallback=False,
    )
    return report is not None and report.get("break") != "operation-fails"


def same_constants(a, b):
    """Whether two calls differ only in tensors and varying ints."""
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return list(a) == list(b) and same_constants(list(a.values()), list(b.values()))
    if isinstance(a, slice):
        return same_constants((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same_constants, a, b))
    return isinstance(a, torch.Tensor | Size) or a == b


@pytest.mark.parametrize("rule", _C.shape_rules(), ids=lambda rule: rule[0])
def test_rule_agrees_with_eager(rule):
    name, signature, *forms = rule
    spellings = calls_of(name, *forms)
    assert spellings, "torch has no such operator"
    answered = sum(check_sample(seed, name, signature, spellings) for seed in range(SAMPLES_PER_RULE))
    more = (check_sample(seed, name, signature, spellings) for seed in range(SAMPLES_PER_RULE, MOST_SAMPLES))
    assert answered or any(more), "the rule never answers"


@pytest.mark.parametrize("alias", _C.rule_aliases())
def test_alias_names_an_operator_and_a_rule(alias):
    target = _C.rule_aliases()[alias]
    assert spellings(alias, True, True)
    assert any(name == target or (in_place and f"{name}_" == target) for name, _, in_place, *_ in _C.shape_rules())
