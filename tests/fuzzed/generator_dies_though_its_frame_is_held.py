"""A kept traceback holds the frame, but neither a loop's iterator nor what a local used to be."""

import vartrack

LOG = []


def produce():
    try:
        yield 1
    finally:
        LOG.append("closed")


def loop():
    try:
        raise KeyError
    except KeyError as error:
        LOG.append(error)
    for _ in produce():
        raise IndexError


def rebind():
    try:
        raise KeyError
    except KeyError as error:
        LOG.append(error)
    items = produce()
    next(items)
    vartrack.graph_break()
    items = None
    LOG.append("after")


for function in (loop, loop, rebind, rebind):
    check(function)
