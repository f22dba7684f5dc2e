"""torch.Size words its own error for `+`, in a slot that no attribute leads to."""

import torch


def main(size, other):
    return size + other


def in_place(size, other):
    size += other
    return size


for other in (1, [1], (1,)):
    check(main, torch.ones(2).shape, other)
    check(in_place, torch.ones(2).shape, other)
