"""A generator closes on time though an iterator or a container holds it across a break."""

import vartrack

LOG = []


def produce():
    try:
        while True:
            vartrack.graph_break()
            yield 1
    finally:
        LOG.append("closed")


def take(items):
    return [item for _, item in zip(range(3), items, strict=False)]


def first(boxed):
    return next(boxed[0]["items"])


def main():
    LOG.append(take(produce()))
    LOG.append(first([{"items": produce()}]))


check(main)
check(main)
