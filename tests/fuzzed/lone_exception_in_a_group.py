"""The group that `except*` makes for a lone exception has the traceback that this Python gives it."""


def f():
    try:
        raise KeyError
    except* KeyError as group:
        kept = group
    return kept


check(f)
