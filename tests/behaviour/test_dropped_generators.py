"""A generator that is dropped half-used is closed, which matters only if a handler of its own would notice."""

import torch

from harness import case


@case()
def test_clauses_for_errors_do_not_end_the_graph(compile):
    def guarded():
        try:
            try:
                yield 1
                yield 2
            except IndexError:
                return
        except KeyError:
            return
        except Exception:
            return

    return compile(lambda x: [x + n for _, n in zip("a", guarded(), strict=False)])(torch.ones(2))


@case(whole=False, min_runs=0)
def test_clauses_that_see_the_exit_still_run(compile):
    def catching(log):
        try:
            yield 1
        except BaseException:
            log.append("caught")

    def cleaning(log):
        try:
            yield 1
        except IndexError:
            return
        finally:
            log.append("cleaned")

    log = []
    f = compile(lambda x, make: x + next(make(log)))
    return [f(torch.ones(2), make) for make in (catching, cleaning)], log


@case(whole=False)
def test_a_loop_that_an_error_ends_closes_its_generator_before_the_handler_runs(compile):
    def cleaning(log):
        try:
            yield 1
        finally:
            log.append("cleaned")

    def f(x, log):
        try:
            for n in cleaning(log):
                x = x + n
                raise KeyError
        except KeyError:
            log.append("handled")
        return x, log

    return compile(f)(torch.ones(2), [])
