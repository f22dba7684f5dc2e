"""`with` blocks and context decorators, from contextlib and of one's own."""

import contextlib

import torch

from harness import case
from harness.values import numbered, vector


@case()
def test_context_managers_suppress_and_unwind(compile):
    @contextlib.contextmanager
    def scope(name, log):
        log.append(f"enter {name}")
        try:
            yield len(log)
        except KeyError:
            log.append(f"suppressed by {name}")
        finally:
            log.append(f"exit {name}")

    def f(x):
        log = []
        with scope("a", log) as a, scope("b", log) as b:
            x = x * b + a
            raise KeyError
        return x, log

    return compile(f)(vector())


@case(min_runs=2)
def test_nullcontext_stands_in_for_no_grad(compile):
    def f(x, frozen):
        with torch.no_grad() if frozen else contextlib.nullcontext() as nothing:
            y = x * 2
        with contextlib.nullcontext(enter_result=y + 1) as z:
            return y, z, nothing

    f, x = compile(f), vector().requires_grad_()
    return f(x, True), f(x, False)


@case(min_runs=2)
def test_context_manager_class_takes_tensors_and_keywords(compile):
    class Override:
        def __init__(self, target, *, gain):
            self.target, self.gain = target, gain

        def __enter__(self):
            self.saved, self.target.gain = self.target.gain, self.gain
            return self

        def __exit__(self, *details):
            self.target.gain, self.details = self.saved, details

    class Settings:
        gain = 1

    def f(settings, x):
        with Override(settings, gain=x + 1) as outer, Override(settings, gain=settings.gain * 2):
            inside = x * settings.gain
        return inside, x * settings.gain, outer

    f, settings = compile(f), Settings()
    return f(settings, vector()), f(settings, vector() + 1), settings


@case(min_runs=2)
def test_context_decorators_are_made_and_applied_inside(compile):
    class Section(contextlib.ContextDecorator):
        def __init__(self, log, name):
            self.log, self.name = log, name

        def __enter__(self):
            self.log.append(("enter", self.name, torch.is_grad_enabled()))

        def __exit__(self, *details):
            self.log.append(("exit", self.name, torch.is_grad_enabled()))

    def f(log, x):
        @Section(log, "outer")
        @torch.no_grad()
        @Section(log, "inner")
        def target(y):
            return y * 2

        return target(x), x + target(x + 1), target.__name__

    f, log, x = compile(f), [], vector().requires_grad_()
    return f(log, x), f([], x), log, torch.is_grad_enabled()


@case(min_runs=2)
def test_grad_mode_decorators_are_made_outside_and_called_inside(compile):
    @torch.no_grad()
    def frozen(x):
        return x * 2, thawed(x)

    @torch.enable_grad()
    def thawed(x):
        return x * 3

    @torch.inference_mode(False)
    def ordinary(x):
        return x * 4

    f, x = compile(lambda x: (frozen(x), ordinary(x), x + 1)), vector().requires_grad_()
    first = f(x)
    with torch.no_grad():
        return first, f(x)


@case(whole=False, min_runs=2)
def test_context_manager_is_made_early_and_entered_late(compile):
    def f(x, frozen):
        scope = torch.no_grad() if frozen else torch.enable_grad()
        y = x * 2
        print("entering", frozen)
        with scope:
            z = y.sin()
        return y, z, y + z

    f, x = compile(f), numbered(2).requires_grad_()
    return f(x, True), f(x, False), torch.is_grad_enabled()
