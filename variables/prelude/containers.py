"""Operations of the builtin containers that loop over, or call, the user's code."""

import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_BAD_PAIR_GETS_NOTE = sys.version_info >= (3, 14)


def _default_yields() -> bool:
    """Whether a defaultdict keeps what its factory stored under the key. Patch releases differ."""
    mapping: defaultdict[int, bool] = defaultdict(lambda: not mapping.setdefault(0, True))
    return mapping[0]


_DEFAULT_YIELDS = _default_yields()

# Collecting the items of an iterable.


def _ask_length_hint(iterable: Any, hint_method: Any) -> None:
    try:
        if hint_method is None:
            len(iterable)
            return
        hint = hint_method()
    except TypeError:
        return
    if hint is NotImplemented:
        return
    if not isinstance(hint, int):
        raise TypeError(f"__length_hint__ must be an integer, not {type(hint).__name__}")
    if hint < 0:
        raise ValueError("__length_hint__() should return >= 0")


class _Opened:
    """Hands out an iterator without calling its `__iter__`, which might start it afresh."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.iterator = iterator

    def __iter__(self) -> Iterator[Any]:
        return self.iterator


def asking_length_hint(iterable: Any, hint_method: Any) -> Iterable[Any]:
    iterator = iter(iterable)
    _ask_length_hint(iterable, hint_method)
    return _Opened(iterator)


def feed(add: Callable[[Any, Any], None], target: Any, iterable: Iterable[Any], result: Any) -> Any:
    for item in iterable:
        add(target, item)
    return result


def _collect(iterable: Iterable[Any]) -> list[Any]:
    items: list[Any] = []
    for item in iterable:
        items.append(item)
    return items


def new_tuple(cls: Any, iterable: Iterable[Any]) -> Any:
    return tuple.__new__(cls, _collect(iterable))


def new_frozenset(cls: Any, iterable: Iterable[Any]) -> Any:
    return frozenset.__new__(cls, _collect(iterable))


def sort_collected(iterable: Iterable[Any], /, **options: Any) -> list[Any]:
    items = list(iterable)
    items.sort(**options)
    return items


def next_or(iterator: Iterator[Any], default: Any) -> Any:
    try:
        return next(iterator)
    except StopIteration:
        return default


def range_length(start: int, stop: int, step: int) -> int:
    return max(0, -((start - stop) // step))


# dict


def refuse_key(pending: Callable[[], Any], key: Any, role: str) -> None:
    try:
        pending()
    except TypeError as error:
        if type(error) is not TypeError:
            raise
        reason = str(error)
    module, name = type(key).__module__, type(key).__qualname__
    if isinstance(module, str) and module not in ("builtins", "__main__"):
        name = f"{module}.{name}"
    raise TypeError(f"cannot use '{name}' as a {role} ({reason})")


def _items_of_pair(element: Any) -> list[Any]:
    try:
        items = iter(element)
    except TypeError:
        items = None
    if items is None:
        raise TypeError("object is not iterable")
    return list(items)


def as_pair(element: Any, index: int) -> Any:
    try:
        pair = _items_of_pair(element)
    except TypeError as error:
        if _BAD_PAIR_GETS_NOTE:
            error.add_note(f"Cannot convert dictionary update sequence element #{index} to a sequence")
            raise
        pair = None
    if pair is None:
        raise TypeError(f"cannot convert dictionary update sequence element #{index} to a sequence")
    if len(pair) != 2:
        raise ValueError(f"dictionary update sequence element #{index} has length {len(pair)}; 2 is required")
    return pair


def store_pairs(target: Any, pairs: Iterable[Any], result: Any, /, **more: Any) -> Any:
    index = 0
    for element in pairs:
        key, value = element if type(element) is tuple and len(element) == 2 else as_pair(element, index)
        dict.__setitem__(target, key, value)
        index += 1  # noqa: SIM113 (a graph break cannot pass through enumerate)
    dict.update(target, more)
    return result


def from_keys(cls: Any, /, iterable: Iterable[Any], value: Any = None) -> Any:
    made = cls()
    for key in iterable:
        made[key] = value
    return made


# Views of a dict.

_SET_LIKE_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.items()))


def intersect_view(view: Any, other: Any) -> set[Any]:
    if type(other) is set and len(view) <= len(other):
        return other.intersection(view)
    if issubclass(type(other), _SET_LIKE_VIEWS) and len(other) > len(view):
        view, other = other, view
    return {item for item in other if item in view}


def is_view_disjoint(view: Any, other: Any) -> bool:
    if view is other:
        return len(view) == 0
    if (type(other) in (set, frozenset) or isinstance(other, _SET_LIKE_VIEWS)) and len(other) > len(view):
        view, other = other, view
    return not any(item in view for item in other)


def xor_items(left: Any, right: Any) -> set[Any]:
    # Items that both sides have are never hashed, so their values may be unhashable.
    result = {item for item in right if item not in left}
    result.update([item for item in left if item not in right])
    return result


# defaultdict


def store_default(mapping: Any, key: Any, factory: Callable[[], Any]) -> Any:
    if _DEFAULT_YIELDS:
        return dict.setdefault(mapping, key, factory())
    mapping[key] = value = factory()
    return value


def copy_default(mapping: defaultdict[Any, Any]) -> Any:
    return type(mapping)(mapping.default_factory, mapping)


def _merge_default(model: defaultdict[Any, Any], left: Any, right: Any) -> Any:
    if not isinstance(left, dict) or not isinstance(right, dict):
        return NotImplemented
    merged = type(model)(model.default_factory, left)
    dict.update(merged, right)
    return merged


def or_default(mapping: defaultdict[Any, Any], other: Any) -> Any:
    return _merge_default(mapping, mapping, other)


def reflected_or_default(mapping: defaultdict[Any, Any], other: Any) -> Any:
    return _merge_default(other if isinstance(other, defaultdict) else mapping, other, mapping)


# OrderedDict, whose methods go through an overridden __setitem__.


def _store_ordered_pairs(mapping: Any, pairs: Iterable[Any]) -> None:
    for pair in pairs:
        parts = pair if type(pair) is tuple else _first_three(pair)
        if len(parts) > 2:
            raise ValueError("too many values to unpack (expected 2)")
        if len(parts) < 2:
            raise ValueError(f"need more than {'1 value' if parts else '0 values'} to unpack")
        mapping[parts[0]] = parts[1]


def _first_three(iterable: Iterable[Any]) -> list[Any]:
    return [item for _, item in zip(range(3), iterable, strict=False)]


def update_ordered(mapping: Any, other: Any = (), /, **more: Any) -> None:
    if type(other) is dict:
        _store_ordered_pairs(mapping, list(other.items()))
    elif hasattr(other, "keys"):
        for key in other.keys():  # noqa: SIM118 (only keys() is promised)
            mapping[key] = other[key]
    else:
        _store_ordered_pairs(mapping, other.items() if hasattr(other, "items") else other)
    for name, value in more.items():
        mapping[name] = value


def set_default_ordered(mapping: Any, /, key: Any, default: Any = None) -> Any:
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


def copy_ordered(mapping: OrderedDict[Any, Any]) -> Any:
    made = type(mapping)()
    for key in list(OrderedDict.keys(mapping)):
        made[key] = mapping[key]
    return made


def _merge_ordered(cls: Any, left: Any, right: Any) -> Any:
    if not isinstance(left, dict) or not isinstance(right, dict):
        return NotImplemented
    return in_place_or_ordered(cls(left), right)


def or_ordered(mapping: OrderedDict[Any, Any], other: Any) -> Any:
    return _merge_ordered(type(mapping), mapping, other)


def reflected_or_ordered(mapping: OrderedDict[Any, Any], other: Any) -> Any:
    return _merge_ordered(type(other if isinstance(other, OrderedDict) else mapping), other, mapping)


def in_place_or_ordered(mapping: Any, other: Any) -> Any:
    update_ordered(mapping, other)
    return mapping


# SimpleNamespace


def fill_namespace(names: dict[str, Any], given: Any, /, **more: Any) -> None:
    entries = given if type(given) is dict else dict(given)
    if not all(issubclass(type(name), str) for name in entries):
        raise TypeError("keywords must be strings")
    names.update(entries, **more)


# deque


def copy_deque(original: deque[Any], maxlen: int | None) -> Any:
    cls = type(original)
    made: object = cls(original) if maxlen is None else cls(original, maxlen)
    if not isinstance(made, deque):
        raise TypeError(f"{cls.__name__}() must return a deque, not {type(made).__name__}")
    return made
