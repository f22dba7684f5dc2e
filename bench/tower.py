"""A model written the way research code is: much object plumbing around each tensor operation."""

import dataclasses
import enum
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Mixing(enum.Enum):
    GATED = enum.auto()
    PLAIN = enum.auto()


@dataclasses.dataclass(frozen=True)
class BlockConfig:
    width: int = 16
    expansion: int = 2
    mixing: Mixing = Mixing.PLAIN
    activation: str = "gelu"

    @property
    def hidden(self) -> int:
        return self.width * self.expansion

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.hidden)


class Stream(NamedTuple):
    hidden: Tensor
    skip: Tensor


@dataclasses.dataclass
class Context:
    path: list[str] = dataclasses.field(default_factory=list)
    losses: dict[str, Tensor] = dataclasses.field(default_factory=dict)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self.path.append(name)
        try:
            yield
        finally:
            self.path.pop()

    def add_loss(self, name: str, value: Tensor) -> None:
        self.losses["/".join([*self.path, name])] = value


@dataclasses.dataclass
class Prediction:
    stream: Stream
    context: Context
    penalty: Tensor = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.penalty = torch.stack([loss for _, loss in sorted(self.context.losses.items())]).mean()


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"gelu": nn.functional.gelu, "square": lambda x: x.relu() ** 2}


class Block(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = nn.LayerNorm(config.width)
        self.parts = nn.ModuleDict({name: nn.Linear(config.width, config.hidden) for name in ("value", "gate")})
        self.out = nn.Linear(config.hidden, config.width)

    @property
    def activation(self) -> Callable[[Tensor], Tensor]:
        return ACTIVATIONS[self.config.activation]

    def forward(self, stream: Stream, *, context: Context) -> Stream:
        normed = self.norm(stream.hidden)
        parts = {name: part(normed) for name, part in self.parts.items()}
        mixed = self.activation(parts["value"])
        if self.config.mixing is Mixing.GATED:
            mixed = mixed * parts["gate"].sigmoid()
        context.add_loss("size", mixed.abs().mean())
        return stream._replace(hidden=stream.hidden + self.out(mixed) * self.config.scale)


class SkipBlock(Block):
    def forward(self, stream: Stream, **options: Any) -> Stream:
        hidden, skip = super().forward(stream, **options)
        return Stream(hidden + skip, skip=hidden)


class Tower(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        configs = BlockConfig(), BlockConfig(mixing=Mixing.GATED, activation="square")
        self.blocks = nn.ModuleList((Block if i % 3 else SkipBlock)(configs[i % 2]) for i in range(depth))
        self.taps: dict[int, Tensor] = {}
        for index, block in enumerate(self.blocks):
            block.get_submodule("out").register_forward_pre_hook(lambda module, args: (args[0].clamp(-4, 4),))
            block.register_forward_hook(lambda module, args, out, key=index: self.taps.update({key: out.hidden}))

    def forward(self, features: Tensor) -> Prediction:
        stream, context = Stream(features, torch.zeros_like(features)), Context()
        for index, block in enumerate(self.blocks):
            with context.scope(f"block{index:02}"):
                stream = block(stream, context=context)
        return Prediction(stream, context)
