"""Functions that the nodes of a standalone graph call."""

from typing import Any


def check_fixed(name: str, given: Any, traced: Any) -> None:
    """Raises unless an argument has the value with which it was traced."""
    if type(given) is not type(traced) or (given != traced and (given == given or traced == traced)):
        raise ValueError(f"{name} was fixed to {traced!r} while tracing, but is {given!r}")


def rebuild(make: Any, args: Any, state: Any, items: Any, pairs: Any) -> Any:
    """An object from the parts that its `__reduce_ex__` gave."""
    made = make(*args)
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if attributes:
            vars(made).update(attributes)
        for name, value in slots.items():
            object.__setattr__(made, name, value)
    for item in items:
        made.append(item)
    for key, value in pairs:
        made[key] = value
    return made
