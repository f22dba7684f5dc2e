"""Trains a small DLRM on batches whose sparse features differ in length every time, with one graph for them all.

Needs torchrec and fbgemm_gpu.
"""

import argparse
import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor

import vartrack

FEATURES = ("user", "item", "tags", "history")
ROWS, DENSE, WIDTH, SAMPLES = 100, 8, 16, 32


class Batch(NamedTuple):
    dense: Tensor
    sparse: KeyedJaggedTensor
    clicks: Tensor


class DLRM(nn.Module):
    """Pools each sparse feature, and predicts a click from the dot products of all pairs of features."""

    def __init__(self) -> None:
        super().__init__()
        tables = [
            EmbeddingBagConfig(name=name, feature_names=[name], num_embeddings=ROWS, embedding_dim=WIDTH)
            for name in FEATURES
        ]
        self.bags = EmbeddingBagCollection(tables=tables, device=torch.device("cpu"))
        self.bottom = nn.Sequential(nn.Linear(DENSE, 32), nn.ReLU(), nn.Linear(32, WIDTH), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(WIDTH + (len(FEATURES) + 1) ** 2, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, dense: Tensor, sparse: KeyedJaggedTensor, clicks: Tensor) -> Tensor:
        pooled, summary = self.bags(sparse), self.bottom(dense)
        features = torch.stack([summary, *(pooled[name] for name in FEATURES)], dim=1)
        pairs = (features @ features.transpose(1, 2)).flatten(1)
        logits = self.top(torch.cat([summary, pairs], dim=1)).squeeze(1)
        return nn.functional.binary_cross_entropy_with_logits(logits, clicks)


def random_batch() -> Batch:
    """One of the features is empty in about every other batch."""
    lengths = torch.randint(4, (len(FEATURES), SAMPLES), dtype=torch.int32)
    lengths[torch.arange(len(FEATURES)) == torch.randint(2 * len(FEATURES), ())] = 0
    values = torch.randint(ROWS, (int(lengths.sum()),))
    # sync() caches the length of each feature, as a data loader would, so the model reads no tensor's data.
    sparse = KeyedJaggedTensor(list(FEATURES), values, lengths=lengths.flatten()).sync()
    dense = torch.randn(SAMPLES, DENSE)
    return Batch(dense, sparse, (dense[:, 0] > 0).float())


def train(model: nn.Module, loss_of: Callable[..., Any], batches: Sequence[Batch]) -> list[float]:
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.5), []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="inductor")
    backend = parser.parse_args().backend

    torch.manual_seed(0)
    model, batches = DLRM(), [random_batch() for _ in range(40)]
    reference, same_batches = copy.deepcopy((model, batches))
    losses = train(model, vartrack.compile(model, backend=backend, fullgraph=True, dynamic=True), batches)
    torch.testing.assert_close(losses, train(reference, reference, same_batches), rtol=1e-3, atol=1e-4)
    shapes = {tuple(batch.sparse.length_per_key()) for batch in batches}
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}, as in eager.")
    print(f"Batches with different lengths: {len(shapes)}. Graphs: {vartrack.stats().graphs}.")


if __name__ == "__main__":
    main()
