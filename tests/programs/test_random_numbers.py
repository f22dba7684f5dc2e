"""Draws from `random`, from torch and from its distributions are fresh on every call, and in eager's order."""

import random

import torch

from harness import case
from harness.values import numbered, vector


@case(min_runs=12, max_graphs=2)
def test_random_floats_are_fresh_on_every_call(compile):
    def f(x):
        gain = random.random()
        return x * gain + random.uniform(-1, b=1), gain

    f = compile(f)
    return [f(vector()) for _ in range(12)], random.random()


@case(min_runs=12, max_graphs=2)
def test_random_integers_are_fresh_and_drawn_in_order(compile):
    def f(x):
        random.randint(0, 9)
        shift = random.randrange(10, 1000, 5)
        return x * random.randint(1, 1000) + shift, shift + 1

    f = compile(f)
    return [(f(vector()), random.random()) for _ in range(12)]


@case(whole=False, min_runs=12, max_graphs=6)
def test_random_number_picks_the_branch(compile):
    def f(x):
        x = x + 1
        return x * 2 if random.random() < 0.5 else x - 2

    f = compile(f)
    return [f(vector()) for _ in range(12)], random.random()


@case(whole=False, min_runs=4)
def test_every_call_shuffles_afresh(compile):
    def f(x):
        order = list(range(6))
        random.shuffle(order)
        return x[order] * 2, random.sample(range(50), 2)

    f = compile(f)
    return [f(numbered(6)) for _ in range(4)], random.random()


@case(whole=False, min_runs=3)
def test_reseeding_takes_effect_at_once(compile):
    def f(x):
        random.seed(41)
        return x + random.randint(0, 1000)

    f = compile(f)
    return [f(numbered(2)) for _ in range(3)], random.random()


@case(min_runs=2)
def test_random_streams_advance_as_usual(compile):
    def f(x):
        torch.rand(2)
        return x + torch.rand(3) + random.randint(0, 100)

    f = compile(f)
    return f(vector()), f(vector()), torch.rand(1), random.random()


@case(min_runs=3, max_graphs=1)
def test_normal_distribution_is_sampled_and_scored(compile):
    def f(mean, log_scale):
        normal = torch.distributions.Normal(mean, log_scale.exp(), validate_args=False)
        sample = normal.rsample((2,))
        return sample, normal.log_prob(sample).sum() + normal.entropy().sum(), normal

    f, mean, log_scale, seen = compile(f), vector().requires_grad_(), torch.zeros(3, requires_grad=True), []
    for _ in range(3):
        sample, score, normal = f(mean, log_scale)
        (score + sample.sum()).backward()
        seen.append((sample, score, normal.scale, normal.batch_shape))
    return seen, mean.grad, log_scale.grad


@case(whole=False, min_runs=2)
def test_distribution_still_validates_its_arguments(compile):
    def f(scale, x):
        return torch.distributions.Normal(x * 2, scale).log_prob(x)

    f = compile(f)
    seen = [f(vector().abs(), vector()), f(vector().abs() + 1, vector())]
    try:
        f(vector(), vector())
    except ValueError as error:
        seen.append(error)
    return seen
