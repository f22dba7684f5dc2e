"""Changes one of torch's settings for a while."""

import contextlib


@contextlib.contextmanager
def changed(read, write, value):
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)
