"""A torch.compile script with a graph break and a recompilation, to try `vartrack run --report out.html` on."""

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.head = nn.Linear(16, 32), nn.Linear(32, 4)
        self.activation = "relu"

    def forward(self, x: Tensor) -> Tensor:
        x = getattr(torch, self.activation)(self.hidden(x))
        if x.abs().max() > 100:
            x = x.clamp(-100, 100)
        return torch.softmax(self.head(x), dim=-1)


model = Classifier()
fast = torch.compile(model, backend="aot_eager")
for activation in ("relu", "relu", "tanh"):
    model.activation = activation
    print(activation, fast(torch.randn(8, 16)).argmax(-1).tolist())
