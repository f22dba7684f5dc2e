"""A generator that closes because it is dropped sees the exception that its caller is handling."""

LOG = []


def produce():
    try:
        yield 1
    except GeneratorExit as error:
        LOG.append(repr(error.__context__))


def unwinds():
    try:
        raise KeyError(1)
    finally:
        for item in produce():
            [].remove(item)


def leaves_the_loop():
    try:
        raise KeyError(2)
    except KeyError:
        for _ in produce():
            break
    for _ in produce():
        break


for main in (unwinds, leaves_the_loop):
    check(main)
    check(main)
