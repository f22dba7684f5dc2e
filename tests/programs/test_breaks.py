"""Graph breaks in awkward places.

Each min_runs counts the stretches of tensor work between breaks, so all of them must be captured.
"""

import sys
import traceback
import warnings

import torch

from harness import case
from harness.values import numbered, vector


@case(whole=False, min_runs=4)
def test_print_in_a_for_loop(compile):
    def f(x):
        for step in range(3):
            x = x * 2
            print(step, x)
        return x + 1

    return compile(f)(vector())


@case(whole=False, min_runs=5)
def test_while_loop_on_tensor_data(compile):
    def f(x):
        while x.abs().sum() < 40:
            x = x * 2
        return x + 1

    return compile(f)(vector())


@case(whole=False, min_runs=5)
def test_item_decides_continue_and_break(compile):
    def f(x):
        for step in range(10):
            x = x + 1
            total = x.sum().item()
            if total < 8:
                continue
            if total > 12:
                break
        return x * step

    return compile(f)(vector())


@case(whole=False, min_runs=5)
def test_branch_in_nested_loops_over_iterators(compile):
    def f(x):
        for index, (a, b) in enumerate(zip([1, 2], (3, 4))):
            for gain in {"p": a, "q": b}.values():
                x = x * gain if x.sum() > 5 else x + index + 1
        return x

    return compile(f)(vector())


@case(whole=False, min_runs=301, max_graphs=4)
def test_break_in_each_of_300_iterations(compile):
    def f(x):
        for _ in range(300):
            x = x * 0.5 + 1
            print(x)
        return x - 1

    return compile(f)(vector())


@case(whole=False, min_runs=4)
def test_print_in_try_except_and_finally(compile):
    def f(x):
        try:
            x = x + 1
            print("try", x)
            x = x * 2
            raise KeyError("k")
        except KeyError:
            print("except", x, repr(sys.exc_info()[1]))
            x = x - 3
        finally:
            print("finally", x)
            x = x / 2
        return x

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_exception_in_flight_across_a_break(compile):
    def f(x, log):
        try:
            x = x + 1
            raise KeyError("k")
        finally:
            print(x)
            log.append(x * 2)

    log = []
    try:
        compile(f)(vector(), log)
    except KeyError as error:
        return error, log


@case(whole=False, min_runs=2)
def test_print_under_no_grad(compile):
    def f(x):
        with torch.no_grad():
            a = x * 2
            print(a, torch.is_grad_enabled())
            b = x * 3
        return a, b, x * 4

    return compile(f)(vector().requires_grad_()), torch.is_grad_enabled()


@case(whole=False, min_runs=2)
def test_print_under_a_context_manager_of_ones_own(compile):
    class Scope:
        def __init__(self):
            self.log = []

        def __enter__(self):
            self.log.append("enter")

        def __exit__(self, *error):
            self.log.append("exit")

    def f(scope, x):
        with scope:
            x = x + 1
            print(x, scope.log)
            return x * 2

    scope = Scope()
    return compile(f)(scope, vector()), scope


@case(whole=False, min_runs=2, max_graphs=2)
def test_one_print_three_calls_deep(compile):
    def attention(x):
        x = x * 3
        print("attention", x.tolist())
        return x - 1

    def block(x):
        return attention(x + 2).relu()

    def model(x):
        return block(x.abs()).sum()

    return compile(model)(numbered(3))


@case(whole=False, min_runs=2, max_graphs=2)
def test_print_five_calls_deep(compile):
    def fifth(x):
        x = x * 2
        print(x)
        return x + 5

    def fourth(x):
        return fifth(x + 4) * 4

    def third(x):
        return fourth(x + 3) * 3

    def second(x):
        return third(x + 2) * 2

    return compile(lambda x: second(x + 1) - 1)(vector())


@case(whole=False, min_runs=2)
def test_print_in_init(compile):
    class Pair:
        def __init__(self, x):
            self.first = x + 1
            print(vars(self))
            self.second = x * 2

    return compile(lambda x: Pair(x))(vector())


@case(whole=False, min_runs=4)
def test_branch_in_a_property(compile):
    class Box:
        def __init__(self, x):
            self.x = x

        @property
        def positive(self):
            return self.x * 2 if self.x.sum() > 0 else -self.x

    f = compile(lambda box: box.positive)
    return f(Box(vector())), f(Box(-vector()))


@case(whole=False, min_runs=4)
def test_branch_in_a_comprehension(compile):
    def f(x):
        return torch.stack([x * n for n in range(3) if (x + n).sum() > 3])

    return compile(f)(vector())


@case(whole=False, min_runs=3)
def test_print_in_a_generator(compile):
    def steps(x):
        for _ in range(2):
            x = x * 2
            print(x)
            yield x

    def f(x):
        total = 0
        for y in steps(x):
            total = total + y
        return total

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_break_with_half_built_arguments(compile):
    def gather(*args, **keywords):
        return args, keywords

    def f(x):
        shared = [x + 1]
        return gather(shared, *shared, {"a": shared, "b": print(shared)}, last=x * 2)

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_breaking_call_changes_captured_state(compile):
    def f(x):
        gain, items = 2, [1]

        class Sink:
            def write(self, text):
                nonlocal gain
                gain += 1
                items.append(text)

        x = x * gain
        print(x, file=Sink())
        return x * gain + len(items)

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_breaking_call_raises_two_frames_down(compile):
    def inner(x):
        return int(str((x * 2).tolist()))

    def middle(x):
        return inner(x + 1) + 1

    def f(x):
        try:
            return middle(x)
        except ValueError as error:
            return x - 1, error.args

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_traceback_names_and_lines(compile):
    def inner(x):
        print(x + 1)
        return int(str((x * 2).tolist()))

    def outer(x):
        return inner(x - 1)

    try:
        compile(outer)(vector())
    except ValueError as error:
        frames = traceback.extract_tb(error.__traceback__)
        return [(frame.name, frame.lineno) for frame in frames if frame.filename == __file__]


@case(whole=False, min_runs=2)
def test_frames_seen_after_a_break(compile):
    def inner(x):
        print(x + 1)
        x = x * 2
        here, caller = sys._getframe(), sys._getframe(1)
        return x, here.f_code.co_name, caller.f_code.co_name, caller.f_lineno

    def outer(x):
        return inner(x - 1)

    return compile(outer)(vector())


@case(whole=False, min_runs=2)
def test_locals_seen_after_a_break(compile):
    def f(x):
        unused, y = "kept", x + 1  # noqa: F841
        print(y)
        z = y * 2
        return dict(locals())

    return compile(f)(vector())


@case(whole=False, min_runs=4)
def test_warning_points_at_the_caller(compile):
    def deprecated(x):
        warnings.warn(f"saw {x.tolist()}", stacklevel=2)
        return x * 2

    def f(x):
        return deprecated(x + 1)

    f = compile(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = f(vector()), f(vector())
    return results, [(str(w.message), w.filename == __file__, w.lineno) for w in caught if "saw" in str(w.message)]
