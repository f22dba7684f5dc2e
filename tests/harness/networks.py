"""Small modules that several tests compile. They live here so that pickle and other processes can import them."""

from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4))
        self.scale = 2

    def forward(self, x):
        return self.body(x) * self.scale

    def width(self):
        return self.body[0].out_features


def activation(x):
    return x.sin() + 1
