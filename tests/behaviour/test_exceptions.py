"""The chains, fields and tracebacks of exceptions, against eager."""

import contextlib
import copy

from harness.stages import attempt, staged


@staged()
def test_chains_of_exceptions():
    class Failure(KeyError):
        def __init__(self, code):
            super().__init__(f"code {code}")
            self.code = code

    try:
        try:
            [][0]
        except IndexError as error:
            raise Failure(3) from error
    except Failure as error:
        error.add_note("noted")
        kept = error

    def use():
        try:
            try:
                raise kept
            finally:
                with contextlib.suppress(ZeroDivisionError):
                    1 / 0
                {}["key"]
        except KeyError as error:
            chain = error.__context__ is kept, kept.__cause__, kept.__suppress_context__, error.__suppress_context__
        return (
            chain,
            str(kept),
            repr(kept),
            kept.__notes__,
            kept.__traceback__.tb_frame.f_code.co_name,
            copy.copy(kept).code,
        )

    return use


@staged()
def test_builtin_exceptions_with_fields():
    missing = OSError(2, "No such file", "a.txt")
    moved = OSError(18, "Across devices", "a", None, "b")
    syntax = SyntaxError("bad", ("f.py", 3, 1, "text"))

    class Mine(OSError):
        def __init__(self, first, second):
            super().__init__(first, second)

    def use():
        texts = [
            (type(error), str(error), error.args)
            for error in (missing, moved, syntax, Mine(2, "mine"), OSError(5, None))
        ]
        return texts, missing.errno, missing.filename, attempt(lambda: OSError(a=1)), StopIteration(1).value

    return use


@staged()
def test_a_frame_that_raised_stands_at_the_line_that_did():
    def fails():
        try:
            raise KeyError
        finally:
            len("")

    def use():
        try:
            fails()
        except KeyError as error:
            entry = error.__traceback__.tb_next
            return entry.tb_lineno, entry.tb_frame.f_lineno

    return use
