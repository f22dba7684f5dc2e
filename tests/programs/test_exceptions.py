"""Raising and handling: Python's errors, those of tensor operations, and the state that they leave."""

import sys

import torch

from harness import case
from harness.values import Box, numbered, vector


@case(min_runs=3)
def test_except_else_and_finally(compile):
    def f(key, x):
        log = []
        try:
            x = x * {"a": 2, "zero": 0}[key]
            1 / (key == "a")
        except LookupError as error:
            log.append(error.args)
        except ArithmeticError as error:
            log.append(type(error).__name__)
        else:
            log.append("else")
        finally:
            x = x + 1
        return x, log

    f = compile(f)
    return [f(key, vector()) for key in ("a", "zero", "missing")]


@case()
def test_finally_overrides_return_and_raise(compile):
    def f(x):
        for step in range(3):
            try:
                if step == 0:
                    raise ValueError
                return x
            finally:
                x = x * 2
                if step < 2:
                    continue  # noqa: B012

    return compile(f)(vector())


@case()
def test_exception_cause_and_context(compile):
    def f(x):
        try:
            try:
                raise KeyError("inner")
            except KeyError:
                raise ValueError("outer") from TypeError("cause")
        except ValueError as error:
            active = sys.exc_info()[1] is error
            links = error.__cause__.args, error.__context__.args, error.__suppress_context__
        return x + 1, active, links, sys.exc_info()[1]

    return compile(f)(vector())


@case()
def test_messages_of_builtin_errors(compile):
    class Empty:
        pass

    def f(x):
        messages = []
        for fail in (lambda: [1][3], lambda: Empty().gain, lambda: {}["k"], lambda: 1 // 0, lambda: int("z")):
            try:
                fail()
            except Exception as error:
                messages.append(str(error))
        return x + 1, messages

    return compile(f)(vector())


@case()
def test_exception_group_is_split(compile):
    def f(x):
        try:
            raise ExceptionGroup("both", [ValueError(1), KeyError(2), ValueError(3)])
        except* ValueError as group:
            x = x * len(group.exceptions)
        except* KeyError:
            x = x + 1
        return x

    return compile(f)(vector())


@case(whole=False)
def test_error_of_a_tensor_op_is_caught(compile):
    def f(x, index):
        x = x + 1
        try:
            return x[index]
        except IndexError:
            return x * 0

    f = compile(f)
    return f(vector(), torch.tensor([1])), f(vector(), torch.tensor([7]))


@case(min_runs=2)
def test_exception_subclass_carries_a_tensor_to_its_handler(compile):
    class Halt(Exception):
        def __init__(self, layer, partial):
            super().__init__(f"halted at {layer}")
            self.layer, self.partial = layer, partial

    class Converged(Halt, StopIteration):
        def __str__(self):
            return "converged: " + super().__str__()

    def f(x, kind):
        try:
            raise kind(2, partial=x * 2)
        except StopIteration as error:
            return error.partial + error.layer, str(error), error
        except Halt as error:
            return error.partial - error.layer, str(error), error

    f = compile(f)
    return f(vector(), Halt), f(vector(), Converged)


@case(whole=False)
def test_handler_catches_an_error_that_depends_on_data(compile):
    def f(covariance):
        covariance = covariance * 4
        try:
            return torch.linalg.cholesky(covariance), "as given"
        except torch.linalg.LinAlgError:
            return torch.linalg.cholesky(covariance + 9 * torch.eye(2)), "with jitter"

    f = compile(f)
    return f(torch.eye(2)), f(torch.zeros(2, 2)), f(torch.eye(2))


@case(min_runs=3)
def test_handler_catches_a_shape_mismatch(compile):
    def f(x, weight):
        try:
            return x @ weight, "straight"
        except RuntimeError:
            return x @ weight.T, "transposed"

    f = compile(f, dynamic=False)
    return [f(numbered(2, 3), weight) for weight in (numbered(4, 3), numbered(3, 4), numbered(4, 3))]


@case(whole=False)
def test_state_when_a_python_exception_escapes(compile):
    def f(box, x):
        box.log.append("before")
        x.add_(1)
        box.value = x * 2
        raise KeyError("midway")

    box, x = Box(log=[]), vector()
    try:
        compile(f)(box, x)
    except KeyError as error:
        return error, box, x


@case(whole=False)
def test_state_when_a_tensor_op_raises(compile):
    def f(log, x, index):
        log.append("before")
        y = (x + 1)[index]
        log.append("after")
        return y

    f, log, x = compile(f), [], vector()
    f([], vector(), torch.tensor([0]))
    try:
        f(log, x, torch.tensor([7]))
    except IndexError:
        return log, x


@case(whole=False)
def test_input_is_mutated_once_when_a_later_op_is_caught(compile):
    def f(x, index):
        x.add_(1)
        try:
            return x[index]
        except IndexError:
            return x * 0

    f, x = compile(f), vector()
    return f(x, torch.tensor([0])), f(x, torch.tensor([7])), x


@case(whole=False)
def test_grad_mode_when_a_tensor_op_raises(compile):
    def f(x, index):
        with torch.no_grad():
            return (x + 1)[index]

    f = compile(f)
    f(vector(), torch.tensor([0]))
    try:
        f(vector(), torch.tensor([7]))
    except IndexError:
        return torch.is_grad_enabled()
