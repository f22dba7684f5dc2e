"""TorchRec's KeyedJaggedTensor, whose lengths per key differ in every batch (needs torchrec and fbgemm_gpu)."""

import pytest
import torch

from harness import case

pytest.importorskip("torchrec")

from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor, PoolingType

from vartrack import _C

KEYS = ("user", "item", "tag")
# Two samples per key. Each key's total is 0 in one batch and 1 in another, and the grand total never repeats.
LENGTHS = (
    (2, 1, 3, 2, 4, 5),
    (0, 0, 2, 2, 0, 1),
    (1, 0, 0, 0, 3, 4),
    (4, 4, 0, 1, 0, 0),
    (2, 2, 2, 2, 2, 2),
    (0, 3, 5, 1, 1, 1),
)


def batches(weighted=False):
    for lengths in LENGTHS:
        values = torch.randint(10, (sum(lengths),))
        weights = torch.rand(len(values)) if weighted else None
        yield KeyedJaggedTensor(list(KEYS), values, weights, torch.tensor(lengths, dtype=torch.int32)).sync()


def contents(kjt):
    """What the public interface shows, without the private caches that fill as a side effect."""
    tensors = [None if t is None else t.tolist() for t in (kjt.values(), kjt.lengths(), kjt.weights_or_none())]
    return type(kjt), list(kjt.keys()), tensors, list(kjt.length_per_key()), list(kjt.offset_per_key())


@case(min_runs=6, max_graphs=1)
def test_one_key_is_looked_up(compile):
    def f(kjt):
        item = kjt["item"]
        return item.values() * 2, item.lengths() + 1, kjt["tag"].values().sum()

    f = compile(f, dynamic=True)
    return [f(kjt) for kjt in batches()]


@case(min_runs=6, max_graphs=1)
def test_to_dict_gives_every_key(compile):
    def f(kjt):
        return {key: (jt.values() * jt.weights(), jt.offsets() + 1) for key, jt in kjt.to_dict().items()}

    f = compile(f, dynamic=True)
    return [f(kjt) for kjt in batches(weighted=True)]


@case(min_runs=6, max_graphs=1)
def test_split_returns_groups_of_keys(compile):
    f = compile(lambda kjt: kjt.split([1, 2]), dynamic=True)
    return [[contents(part) for part in f(kjt)] for kjt in batches(weighted=True)]


@case(min_runs=6, max_graphs=1)
def test_permute_reorders_the_keys(compile):
    f = compile(lambda kjt: kjt.permute([2, 0, 1]), dynamic=True)
    return [contents(f(kjt)) for kjt in batches()]


@case(min_runs=6, max_graphs=1)
def test_embedding_bags_are_pooled_and_trained(compile):
    sizes = dict(num_embeddings=10, embedding_dim=4)
    tables = [
        EmbeddingBagConfig(name="users", feature_names=["user"], **sizes),
        EmbeddingBagConfig(name="things", feature_names=["item", "tag"], pooling=PoolingType.MEAN, **sizes),
    ]
    bags = EmbeddingBagCollection(tables=tables, device=torch.device("cpu"))
    f, seen, fallbacks = compile(bags, dynamic=True), [], _C.inference_counts()[1]
    for kjt in batches():
        pooled = f(kjt)
        pooled.values().sum().backward()
        seen.append((pooled.keys(), pooled.values(), pooled["item"]))
    assert _C.inference_counts()[1] == fallbacks, "FakeTensor and sympy would cost ten times the rest of capture"
    return seen, [parameter.grad for parameter in bags.parameters()]


@case(min_runs=6, max_graphs=1)
def test_new_batch_is_built_inside_and_returned(compile):
    def f(kjt):
        return KeyedJaggedTensor(
            keys=[f"hashed_{key}" for key in kjt.keys()],
            values=kjt.values() * 7 % 5,
            lengths=kjt.lengths(),
            length_per_key=kjt.length_per_key(),
            offset_per_key=kjt.offset_per_key(),
        )

    f = compile(f, dynamic=True)
    return [contents(f(kjt)) for kjt in batches()]


@case(min_runs=6, max_graphs=2)
def test_default_settings_settle_after_one_recompilation(compile):
    f = compile(lambda kjt: torch.stack([jt.values().sum() for jt in kjt.to_dict().values()]))
    return [f(kjt) for kjt in batches()]
