"""Warnings come with eager's filters, lines and counts, and need no break."""

import io
import logging
import random
import sys
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from harness import case, same_as_eager
from harness.stages import attempt
from harness.values import ramp, vector


class Outdated(FutureWarning):
    pass


class Counted(UserWarning):
    made = 0

    def __init__(self, text):
        super().__init__(text)
        Counted.made += 1


def seen(log):
    return [(type(each.message), str(each.message), each.category, each.filename, each.lineno) for each in log]


def recording(action):
    return warnings.catch_warnings(record=True, action=action)


def warn_from(level, text="careful"):
    warnings.warn(text, Outdated, stacklevel=level)


@pytest.mark.parametrize("action", ["always", "default", "module", "once", "ignore", "error"])
@pytest.mark.parametrize("level", [0, 1, 2, 3, 500])
def test_a_warning_names_its_line_and_comes_as_often_as_the_filter_says(action, level):
    def f(x, steps):
        steps.append("before")
        try:
            warn_from(level)
            warn_from(level)
        except Outdated as error:
            steps.append(str(error))
        return x + 1

    def story(compile):
        g, steps = compile(f), []
        with recording(action) as log:
            return [g(vector(), steps) for _ in range(3)], steps, seen(log)

    same_as_eager(story, min_runs=3, max_graphs=1)


@case(min_runs=6, max_graphs=2)
def test_only_a_filter_that_raises_needs_another_graph(compile):
    def f(x):
        y = x + 1
        warnings.warn(Outdated("careful"), stacklevel=1)
        return y

    f, results = compile(f), []
    for action in ("always", "ignore", "error", "default", "error", "once"):
        with recording(action) as log:
            warnings.filterwarnings("error", category=BytesWarning)
            results += [attempt(f, vector()), attempt(f, vector()), seen(log)]
    return results


@case(min_runs=5, max_graphs=1)
def test_a_text_that_changes_needs_no_guard(compile):
    def f(x, step):
        warnings.warn(f"step {step}", stacklevel=1)
        return x + 1

    f = compile(f)
    with recording("default") as log:
        return [f(vector(), step) for step in (3, 4, 4, 5, 3)], seen(log)


@case(min_runs=2)
def test_a_filter_picks_by_text_module_and_line(compile):
    def f(x, text):
        warn_from(1, text)
        return x + 1

    f, results = compile(f), []
    line = warn_from.__code__.co_firstlineno + 1
    for rule in ({"message": "bad"}, {"module": "test_w"}, {"module": "other"}, {"lineno": line}, {"lineno": 1}):
        with recording("always") as log:
            warnings.filterwarnings("error", **rule)
            results += [attempt(f, vector(), "good"), attempt(f, vector(), "Bad news"), seen(log)]
    return results


@case(min_runs=2, max_graphs=1)
def test_logging_captures_warnings(compile):
    f, text = compile(lambda x: (warn_from(2), x + 1)), io.StringIO()
    handler, logger = logging.StreamHandler(text), logging.getLogger("py.warnings")
    with warnings.catch_warnings(action="always"):
        logger.addHandler(handler)
        logging.captureWarnings(True)
        results = f(vector()), f(vector())
        logging.captureWarnings(False)
        logger.removeHandler(handler)
    return results, text.getvalue()


@case(min_runs=2, max_graphs=1)
def test_catch_warnings_hides_records_and_raises(compile):
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warn_from(1, "hidden")
            x = x + 1
        with warnings.catch_warnings(record=True, action="always") as inner:
            warn_from(2, "recorded")
            count = len(inner)
            warnings.filterwarnings("error", "fatal")
            error = attempt(warn_from, 1, "fatal")
        warn_from(1, "shown")
        return x * count, error, inner

    f = compile(f)
    with recording("always") as log:
        before = list(warnings.filters)
        results = [f(vector()) for _ in range(2)]
        return [(x, error, seen(inner)) for x, error, inner in results], seen(log), warnings.filters == before


@case(min_runs=2, max_graphs=1)
def test_a_filter_that_is_added_stays(compile):
    f = compile(lambda x: (warnings.filterwarnings("ignore", "car", Outdated), x + 1))
    with recording("always") as log:
        f(vector()), f(vector()), warn_from(1), warn_from(1, "other")
        return seen(log), str(warnings.filters[:2])


def reads_the_log(x, log):
    warn_from(1)
    return x * len(log)


def reads_the_filters(x, log):
    with warnings.catch_warnings(action="ignore"):
        return x + 1, warnings.filters[0][0]


def writes_the_filters(x, log):
    warnings.filters.insert(0, ("ignore", None, Outdated, None, 0))
    warn_from(1)
    del warnings.filters[0]
    return x + 1


def has_a_hook(x, log):
    shown = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: shown.append(str(message))
        warn_from(1)
        return x * len(shown)


def has_a_category_with_code(x, log):
    before = Counted.made
    warnings.warn("careful", Counted, stacklevel=1)
    return x * (Counted.made - before)


def breaks_inside(x, log):
    with warnings.catch_warnings(record=True, action="always") as inner:
        warn_from(1, "first")
        print("between")
        warn_from(1, "second")
    return x * len(inner)


def operator_warns_inside(x, log):
    with warnings.catch_warnings(record=True, action="always") as inner:
        spread = x[:1].std()
    with warnings.catch_warnings(action="ignore"):
        return spread + x[:1].var(), len(inner)


def gives_no_category(x, log):
    return x + 1, attempt(warnings.warn, "careful", int), attempt(warnings.warn, 3), attempt(warnings.warn)


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize(
    "function",
    [
        reads_the_log,
        reads_the_filters,
        writes_the_filters,
        has_a_hook,
        has_a_category_with_code,
        breaks_inside,
        operator_warns_inside,
        gives_no_category,
    ],
)
def test_what_python_must_do_itself(function, action):
    def story(compile):
        f = compile(function)
        with recording(action) as log:
            return [attempt(f, vector(), each) for each in ([], log, log)], seen(log)

    same_as_eager(story, whole=False, min_runs=0)


@case(min_runs=2, max_graphs=1)
def test_deprecated_forms_of_torch(compile):
    def f(x):
        larger = torch.nn.functional.upsample(x, scale_factor=2)
        return torch.nn.functional.softmax(larger), torch.nn.functional.mse_loss(x, x * 2, size_average=False)

    f = compile(f)
    with recording("always") as log:
        return f(ramp(1, 2, 2, 2)), f(ramp(1, 2, 2, 2)), seen(log)


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        warn_from(1, "forward")
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        warn_from(1, "backward")
        return grad * 2


def noisy_block(x):
    warn_from(1, "block")
    return x.sin()


def with_a_noisy_hook(x):
    y = x * 2
    y.register_hook(noisy_block)
    return y


@pytest.mark.parametrize(
    "part",
    [
        Noisy.apply,
        with_a_noisy_hook,
        lambda x: checkpoint(noisy_block, x, use_reentrant=False),
        lambda x: checkpoint(noisy_block, x),
        torch.vmap(noisy_block),
    ],
)
def test_code_that_torch_calls_back_warns_when_it_runs(part):
    def story(compile):
        f, x, counts = compile(lambda x: part(x + 1).sum()), ramp(3, grad=True), []
        with recording("always") as log:
            for _ in range(2):
                loss = f(x)
                counts.append(len(log))
                loss.backward()
        return x.grad, counts, [each for each in seen(log) if each[0] is Outdated]

    same_as_eager(story, whole=False, tolerance=1e-5)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="skip_file_prefixes is new in Python 3.12")
@pytest.mark.parametrize("prefix", [__file__, "/nowhere"])
def test_files_are_skipped(prefix):
    def story(compile):
        f = compile(lambda x: (warnings.warn("careful", skip_file_prefixes=(prefix,)), x + 1))
        with recording("always") as log:
            return f(vector()), seen(log)

    same_as_eager(story)


def random_block(draw, depth):
    lines = []
    for _ in range(draw.randint(2, 5)):
        action = draw.choice(["always", "default", "ignore", "error", "once"])
        category = draw.choice(["UserWarning", "Outdated", "FutureWarning"])
        text = draw.choice("ab")
        if depth < 2 and draw.random() < 0.3:
            lines.append(f"with warnings.catch_warnings(record={draw.random() < 0.4}) as log{depth}:")
            lines += ["    " + line for line in random_block(draw, depth + 1)]
            lines.append(f"out.append(seen(log{depth} or []))")
            continue
        warn = f"out.append(attempt(warnings.warn, {text!r}, {category}, {draw.randint(1, 2)}))"
        choices = [
            f"warnings.simplefilter({action!r}, {category}, append={draw.random() < 0.3})",
            f"warnings.filterwarnings({action!r}, {text!r})",
            "warnings.resetwarnings()",
            "x = x + 1",
        ]
        lines.append(draw.choice([*choices, warn, warn, warn]))
    return lines


@pytest.mark.runs_once("no backend sees the warnings")
@pytest.mark.parametrize("seed", range(40))
def test_random_uses(seed):
    draw = random.Random(seed)
    source = "\n    ".join(["def f(x):", "out = []", *random_block(draw, 0), "return x * 2, out"])
    actions = draw.choices(["always", "default", "ignore", "error"], k=3)

    def story(compile):
        scope = {"warnings": warnings, "attempt": attempt, "seen": seen, "Outdated": Outdated}
        exec(source, scope)
        f, results = compile(scope["f"]), []
        for action in actions:
            with recording(action) as log:
                results += [f(vector()), f(vector()), seen(log), str(warnings.filters)]
        return results

    same_as_eager(story, whole=False, min_runs=0)
