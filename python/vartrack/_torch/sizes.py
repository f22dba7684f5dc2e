"""Mirrors vartrack's symbolic numbers in one of torch's ShapeEnvs, and reads back what torch assumes about them.

Importing this imports sympy.
"""

import functools
import itertools
from typing import Any

import sympy
import torch
from torch.fx.experimental import symbolic_shapes

from vartrack._torch import names, private, require
from vartrack._torch.forms import Form, LeafForm
from vartrack._torch.fx import function_named
from vartrack._torch.releases import mark_as_size

require(names.FOR_SYMBOLIC_SIZES)

# By the name of the sympy class.
_OPERATORS = {
    "Add": "add",
    "Mul": "mul",
    "FloorDiv": "floordiv",
    "CleanDiv": "floordiv",
    "Mod": "mod",
    "PythonMod": "mod",
    "Min": "min",
    "Max": "max",
    "Equality": "eq",
    "Unequality": "ne",
    "StrictLessThan": "lt",
    "LessThan": "le",
    "And": "both",
    "Or": "either",
    "Not": "not_",
    "Abs": "abs",
}
_MIRRORED = {"StrictGreaterThan": "lt", "GreaterThan": "le"}
_INT_INFINITY = private("torch.utils._sympy.numbers", "int_oo")
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


_fresh_numbers = itertools.count()


class Untranslatable(Exception):
    """A sympy expression has no form."""


class DependsOnData(Exception):
    """An expression has a symbol that an operator made up for a size or value it cannot know."""


def _pin_of(leaf: Form) -> Form:
    """The condition that a leaf keeps its present value."""
    return "same", leaf, LeafForm.of(leaf).value


class _ShapeEnv(symbolic_shapes.ShapeEnv):
    """A number from data keeps its symbol: with an input's in its place, a check that they agree always passes."""

    checked_inputs: frozenset[Any] = frozenset()

    def _set_replacement(self, a: Any, tgt: Any, msg: str) -> None:
        read_in_graph = set(symbolic_shapes.free_unbacked_symbols([a, tgt])) - self.unbacked_inputs
        if (a not in read_in_graph and a not in self.checked_inputs) or tgt.free_symbols <= read_in_graph:
            super()._set_replacement(a, tgt, msg)


class Mirror:
    """The SymInts and SymFloats that stand for one trace's leaves."""

    def __init__(self, reveals_hints: bool = False) -> None:
        self.shape_env: Any = _ShapeEnv(
            allow_scalar_outputs=True, allow_dynamic_output_shape_ops=True, duck_shape=False
        )
        self.hides_hints = False
        self._reveals_hints = reveals_hints
        self._numbers: dict[int, Any] = {}
        self._leaves: dict[Any, Form] = {}
        self._facts: set[Form] = set()
        self._reported: set[Any] = set()
        self._pins: list[Form] = []
        self._new: dict[Any, Form] = {}  # What stands for the sizes that operators have made up.
        self._ragged: set[Any] = set()

    def number(self, form: Form) -> Any:
        if not isinstance(form, tuple):
            return form
        if form[0] == "leaf":
            if form[1] not in self._numbers:
                self._numbers[form[1]] = self._new_leaf(form)
            return self._numbers[form[1]]
        function, operands = function_named(form[0]), [self.number(operand) for operand in form[1:]]
        return functools.reduce(function, operands) if len(operands) > 1 else function(*operands)

    def _new_leaf(self, form: Form) -> Any:
        identity, is_float, value, is_backed, least, most, tag = LeafForm.of(form)
        env = self.shape_env
        if tag is not None:
            return self._new_ragged_size(form, tag)
        if value is None or not (is_backed or self._reveals_hints):
            with env.ignore_fresh_unbacked_symbols():
                number = env.create_unbacked_symfloat() if is_float else env.create_unbacked_symint()
            symbol = number.node.expr
            env.unbacked_inputs.add(symbol)
            self.hides_hints |= value is not None
            if least is not None and least >= 0:
                mark_as_size(env, symbol)
        else:
            source = private("torch._dynamo.source", "LocalSource")(f"number{identity}")
            is_size = least is not None and least >= 2
            create = env.create_symbol if is_size else env.create_unspecified_symbol
            symbol = create(value, source, symbolic_shapes.DimDynamic.DYNAMIC)
            number = (env.create_symfloatnode if is_float else env.create_symintnode)(symbol, hint=value)
        if least is not None or most is not None:
            known = env.var_to_range[symbol]
            env.constrain_symbol_range(
                symbol, known.lower if least is None else least, known.upper if most is None else most
            )
        self._leaves[symbol] = form
        self._reported.add((symbol, env.var_to_range[symbol]))
        return number

    def _new_ragged_size(self, form: Form, tag: int) -> Any:
        # Torch counts its own from 0.
        hint = torch.SymInt(private("torch.nested._internal.nested_int", "NestedIntNode")((1 << 40) + tag, 1))
        source = private("torch._dynamo.source", "EphemeralSource")("ragged")
        number = self.shape_env.create_symintnode(self.shape_env.create_symbol(hint, source), hint=hint, source=source)
        self._leaves[number.node.expr] = form
        self._ragged.add(number.node.expr)
        return number

    def name_ragged_size(self, number: Any, storage: int) -> None:
        """It stands for the offsets or lengths with this storage, which is negative if it is new."""
        if number.node.expr not in self._leaves:
            self._new.setdefault(number.node.expr, ("ragged", storage if storage >= 0 else -1 - next(_fresh_numbers)))

    def size_of(self, number: Any, is_size: bool = True) -> Form:
        """Like form_of(), for an int in a result. One that depends on data in a new way gets a new symbol."""
        try:
            return self.form_of(number)
        except DependsOnData:
            if not isinstance(number, torch.SymInt):
                raise
        known = self.shape_env.bound_sympy(number.node.expr)
        least, most = (int(max(-(1 << 63), min(bound, (1 << 63) - 1))) for bound in (known.lower, known.upper))
        form = self._new[number.node.expr] = "fresh", next(_fresh_numbers), max(least, 0) if is_size else least, most
        return form

    def require(self, condition: Form) -> None:
        self._pins.append(condition)

    def assume(self, facts: tuple[Form, ...]) -> None:
        """Tells torch what is guarded about unbacked leaves."""
        for fact in facts:
            if fact not in self._facts:
                self._facts.add(fact)
                torch._check(self.number(fact))

    def keep_checks(self) -> None:
        """Comes before a backend traces the graph, whose checks are all that holds for the leaves without a value."""
        unknown = (symbol for symbol, form in self._leaves.items() if LeafForm.of(form).value is None)
        self.shape_env.checked_inputs = frozenset(unknown)

    def form_of(self, number: Any) -> Form:
        """The form of a plain or symbolic number. One that has none is pinned to its value."""
        if not isinstance(number, _SYMBOLIC):
            return number
        expression = number.node.expr
        try:
            return self._translate(expression)
        except Untranslatable:
            self._pin(expression)
            if number.node.hint is None:
                raise DependsOnData(str(expression)) from None
            return number.node.hint

    def _translate(self, expression: Any) -> Form:
        kind = type(expression).__name__
        if expression in self._new:
            return self._new[expression]
        if expression.is_Symbol:
            if expression not in self._leaves:
                raise DependsOnData(str(expression))
            # Sympy's reals are not floats, so what is assumed about one can only be kept by pinning it.
            if LeafForm.of(self._leaves[expression]).is_float:
                raise Untranslatable
            return self._leaves[expression]
        if expression is sympy.true or expression is sympy.false:
            return bool(expression)
        if expression.is_Integer:
            return int(expression)
        if kind in _OPERATORS:
            return _OPERATORS[kind], *map(self._translate, expression.args)
        if kind in _MIRRORED:
            return _MIRRORED[kind], *map(self._translate, reversed(expression.args))
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return "pow", *map(self._translate, expression.args)
        raise Untranslatable

    def _pin(self, expression: Any) -> None:
        for symbol in sorted(expression.free_symbols, key=str):
            if symbol not in self._leaves:
                raise DependsOnData(str(expression))
            leaf = self._leaves[symbol]
            if LeafForm.of(leaf).value is not None:
                self._pins.append(_pin_of(leaf))

    def _conditions(self) -> list[Any]:
        env = self.shape_env
        found = [guard.expr for guard in env.guards]
        found += [check.expr for checks in env.deferred_runtime_asserts.values() for check in checks]
        for symbol in (each for each in self._leaves if each not in self._ragged):
            if symbol in env.replacements:
                found.append(sympy.Eq(symbol, env.replacements[symbol], evaluate=False))
            known = env.var_to_range[symbol]
            if (symbol, known) not in self._reported:
                self._reported.add((symbol, known))
                found += [sympy.Le(known.lower, symbol, evaluate=False)] if known.lower.is_finite else []
                found += [sympy.Le(symbol, known.upper, evaluate=False)] if known.upper.is_finite else []
        return [condition for condition in found if not condition.has(_INT_INFINITY, -_INT_INFINITY, *self._ragged)]

    def new_guards(self) -> list[Form]:
        """What torch has assumed about the leaves since the last call."""
        forms = []
        for condition in self._conditions():
            if condition in self._reported or not condition.free_symbols <= self._leaves.keys():
                continue
            self._reported.add(condition)
            try:
                forms.append(self._translate(condition))
            except Untranslatable:
                self._pin(condition)
        forms, self._pins = forms + self._pins, []
        return forms

    def pins_for(self, symbols: set[str]) -> list[Form]:
        return [_pin_of(leaf) for symbol, leaf in self._leaves.items() if str(symbol) in symbols]

    def pins_for_floats(self) -> list[Form]:
        leaves = [(leaf, LeafForm.of(leaf)) for leaf in self._leaves.values()]
        return [_pin_of(leaf) for leaf, known in leaves if known.is_float and known.value is not None]
