"""Sample calls for each shape rule.

Most arguments are drawn from the types in a rule's signature. An entry of SAMPLES gives, by parameter name, those that
must agree with each other.
"""

import dataclasses
import math

import torch

from graph.sampling import Size

FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]
TEXTS = {"rounding_mode": ["floor", "trunc"], "approximate": ["none", "tanh"], "indexing": ["ij", "xy"]}
BY_TYPE = {
    "Device": lambda s: s.choice(["cpu", torch.device("cpu"), "cpu", "meta"]),
    "Dim": lambda s: s.dim(),
    "Dims": lambda s: s.dims() if s.chance(0.5) else s.dim(),
    "Dtype": lambda s: s.choice([s.dtype, s.any_dtype()] * 4 + [bool, int, float]),
    "False": lambda s: False,
    "Flag": lambda s: s.chance(0.4),
    "Format": lambda s: s.choice(FORMATS),
    "Int": lambda s: s.size(),
    "Ints": lambda s: s.size(),
    "None": lambda s: None,
    "Number": lambda s: s.number(),
    "Operand": lambda s: s.number() if s.chance(0.35) else s.tensor(s.broadcastable()),
    "Order": lambda s: s.dims(),
    "Shape": lambda s: s.sizes(s.between(0, 4)),
    "Strided": lambda s: torch.strided,
    "Tensor": lambda s: s.tensor(s.broadcastable()),
    "Tensors": lambda s: [s.tensor(), s.tensor()],
    "Numbers": lambda s: [s.number(), s.number()],
}
SAMPLES = {}


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    optional: bool
    keyword_only: bool


def parameters_of(signature):
    positional, _, keyword_only = signature.partition("*")
    return [
        Parameter(word.split(":")[0], word.split(":")[1].rstrip("?="), word[-1] in "?=", part is keyword_only)
        for part in (positional, keyword_only)
        for word in part.split()
    ]


def draw(s, name, signature):
    """Values by parameter name. Those that are missing keep their defaults."""
    given = SAMPLES[name](s) if name in SAMPLES else {}
    values = {}
    for parameter in parameters_of(signature):
        if parameter.name in given:
            values[parameter.name] = given[parameter.name]
        elif parameter.optional and (parameter.type == "None" or s.chance(0.75 if parameter.keyword_only else 0.4)):
            continue
        elif parameter.type == "Text":
            values[parameter.name] = s.choice(TEXTS[parameter.name])
        elif parameter.type == "Tensor" and not values:
            values[parameter.name] = s.tensor()
        else:
            values[parameter.name] = BY_TYPE[parameter.type](s)
    return values


def samples(*names):
    def register(function):
        SAMPLES.update(dict.fromkeys(names, function))

    return register


def replaced(shape, dim, size):
    return tuple(size if index == dim % len(shape) else old for index, old in enumerate(shape))


def some_dim(s):
    s.reshape(1, 2, 3, 4, 4)
    return s.between(-len(s.shape), len(s.shape) - 1)


SAMPLES["where"] = lambda s: dict(condition=s.mask())
SAMPLES["dropout"] = lambda s: dict(p=s.choice([0.0, 0.1, 0.5, 0.5, 1.0, 2.0]), train=s.chance(0.7))
SAMPLES["hardtanh"] = lambda s: dict(min_val=-1.0, max_val=s.choice([2, 6.0]))
SAMPLES["permute"] = lambda s: dict(dims=s.random.sample(range(len(s.shape)), len(s.shape)))
SAMPLES["unsqueeze"] = SAMPLES["stack"] = lambda s: dict(dim=s.dim(extra=1))
SAMPLES["select"] = lambda s: dict(index=Size(s.between(-3, 3)))
SAMPLES["narrow"] = lambda s: dict(start=s.between(-2, 1), length=Size(s.between(0, 2)))
SAMPLES["chunk"] = lambda s: dict(chunks=s.between(1, 4))
SAMPLES["meshgrid"] = lambda s: dict(tensors=[s.tensor(s.sizes(1)) for _ in range(s.between(1, 3))])
SAMPLES["one_hot"] = lambda s: dict(input=s.index(s.shape))
SAMPLES["masked_fill"] = lambda s: dict(mask=s.mask(), value=s.number() if s.chance(0.7) else s.tensor(()))
SAMPLES["masked_scatter"] = lambda s: dict(mask=s.mask(), source=s.tensor())
SAMPLES["fill_"] = lambda s: dict(value=s.number() if s.chance(0.7) else s.tensor(()))
SAMPLES["repeat"] = lambda s: dict(repeats=[Size(s.between(1, 2)) for _ in range(len(s.shape) + s.between(0, 1))])
SAMPLES["tile"] = lambda s: dict(dims=[Size(s.between(1, 2)) for _ in range(s.between(0, 4))])
SAMPLES["linalg_vector_norm"] = SAMPLES["_foreach_norm"] = lambda s: dict(ord=s.choice([1, 2, 2.0, math.inf]))
SAMPLES["randint"] = lambda s: dict(low=s.between(-2, 2))
SAMPLES["embedding"] = lambda s: dict(weight=s.tensor(s.sizes(2)), indices=s.index(s.shape), padding_idx=-1)
SAMPLES["arange"] = lambda s: dict(end=s.size() if s.chance(0.7) else 4.5)
SAMPLES["tensor_split"] = lambda s: dict(sections=s.between(1, 4))
SAMPLES["bucketize"] = lambda s: dict(boundaries=s.tensor(s.sizes(1)))
SAMPLES["searchsorted"] = lambda s: dict(sorted_sequence=s.tensor(s.sizes(1) if s.chance(0.5) else s.shape))
SAMPLES["pixel_shuffle"] = SAMPLES["pixel_unshuffle"] = lambda s: dict(
    upscale_factor=s.between(1, 2), downscale_factor=s.between(1, 2)
)
SAMPLES["slice"] = lambda s: dict(start=s.maybe(Size(s.between(-3, 2))), step=s.between(1, 3))


@samples("embedding_bag")
def _(s):
    table, count, mode = s.tensor(s.sizes(2)), s.size(), s.choice([0, 0, 1, 2])
    offsets = s.index([s.size() + 2]).clone()
    offsets[-1] = count  # Eager reads out of bounds if the last offset, where it is included, is anything else.
    return dict(
        weight=table,
        indices=s.index([count]),
        offsets=offsets,
        mode=mode,
        per_sample_weights=s.tensor([count]) if s.chance(0.1 if mode else 0.4) else None,
        padding_idx=s.choice([None, None, None, 0, -1, 3]),
    )


@samples("_grouped_mm")
def _(s):
    rows, groups, columns = s.sizes(3)
    weights = s.tensor([groups, columns, 8]).mT
    return dict(input=s.tensor([rows, 8]), mat2=weights, offs=s.tensor([groups], torch.int32, value=rows))


@samples("view", "reshape", "view_as", "reshape_as")
def _(s):
    shape = []
    for size in s.shape:
        if shape and s.chance(0.4):
            shape[-1] = Size(shape[-1] * size)
        else:
            shape += [2, Size(size // 2)] if s.chance(0.3) and size % 2 == 0 else [size]
        shape += [1] * s.chance(0.15)
    if s.chance(0.2):
        s.random.shuffle(shape)
    other = s.tensor(shape)
    if shape and s.chance(0.5):
        shape[s.between(0, len(shape) - 1)] = -1
    return dict(size=shape, shape=shape, other=other)


@samples("unflatten")
def _(s):
    dim = some_dim(s)
    return dict(dim=dim, sizes=s.choice([(-1, 2), (1, s.shape[dim]), (2, -1, 1), (s.shape[dim],)]))


@samples("expand", "expand_as", "broadcast_to")
def _(s):
    size = [-1 if s.chance(0.15) else size for size in s.shape]
    return dict(input=s.tensor(s.broadcastable()), size=size, other=s.tensor())


@samples("split_with_sizes")
def _(s):
    dim = some_dim(s)
    return dict(dim=dim, split_sizes=s.choice([[1, Size(s.shape[dim] - 1)], [s.shape[dim], 0], [1, 1]]))


def index_item(s, shape):
    def bound():
        return s.choice([None, None, 0, 1, -1, -2, Size(2), Size(-3), s.size(), 9])

    kind = s.choice(["slice"] * 4 + ["int", "int", "none", "tensor", "tensor", "list"])
    if kind == "slice":
        return slice(bound(), bound(), s.choice([None, None, 1, 2]))
    if kind == "tensor":
        return s.index(s.broadcastable(shape))
    return {"int": s.choice([0, -1, 1, Size(2)]), "none": None, "list": [0, -1]}[kind]


@samples("__getitem__", "__setitem__")
def _(s):
    shape = s.sizes(s.between(1, 2))
    items = [index_item(s, shape) for _ in range(s.between(0, len(s.shape)))]
    if s.chance(0.3):
        items.insert(s.between(0, len(items)), ...)
    if s.chance(0.05):
        items = [s.tensor(s.shape[: s.between(1, 2)], torch.bool)]
    index = items[0] if len(items) == 1 and s.chance(0.7) else tuple(items)
    try:
        selected = torch.empty(s.shape)[index].shape
    except (IndexError, RuntimeError):
        selected = ()
    masked = any(isinstance(item, torch.Tensor) and item.dtype == torch.bool for item in items)
    return dict(
        index=index, value=s.number() if s.chance(0.4) else s.tensor(() if masked else s.broadcastable(selected))
    )


@samples("gather", "scatter", "scatter_add")
def _(s):
    dim = some_dim(s)
    shape = replaced(s.shape, dim, s.size())
    return dict(dim=dim, index=s.index(shape), src=s.tensor(shape))


@samples("index_select", "index_add", "index_copy")
def _(s):
    dim, count = some_dim(s), s.size()
    return dict(dim=dim, index=s.index([count]), source=s.tensor(replaced(s.shape, dim, count)))


@samples("cat", "diff")
def _(s):
    dim = some_dim(s)
    parts = [s.tensor(replaced(s.shape, dim, s.size())) for _ in range(s.between(1, 3))]
    prepend, append = s.maybe(parts[0]), s.maybe(parts[-1].detach())
    return dict(tensors=[s.tensor([0])] * s.chance(0.15) + parts, dim=dim, n=1, prepend=prepend, append=append)


@samples("roll")
def _(s):
    dims = s.dims()
    return dict(dims=dims, shifts=[s.between(-2, 2) for _ in dims] or 1)


@samples("matmul")
def _(s):
    rows, inner, columns = s.sizes(3)
    batch = s.sizes(s.between(0, 2))
    left = (*s.broadcastable(batch), rows, inner) if s.chance(0.85) else (inner,)
    right = (*s.broadcastable(batch), inner + s.chance(0.1), columns) if s.chance(0.85) else (inner,)
    return dict(input=s.tensor(left), other=s.tensor(right))


def product(batches, added):
    def sample(s):
        batch, (rows, inner, columns) = s.sizes(batches), s.sizes(3)
        left, right = s.tensor((*batch, rows, inner)), s.tensor((*batch, inner + s.chance(0.05), columns))
        first = s.tensor(s.broadcastable((*batch, rows, columns))) if added else left
        factors = dict(beta=s.choice([0, 1]), alpha=2)
        return dict(factors, input=first, mat1=left, mat2=right, batch1=left, batch2=right, vec=s.tensor([inner]))

    return sample


SAMPLES.update(mm=product(0, False), mv=product(0, False), bmm=product(1, False))
SAMPLES.update(addmm=product(0, True), baddbmm=product(1, True))
SAMPLES["dot"] = SAMPLES["outer"] = lambda s: dict(tensor=s.tensor(s.reshape(1)), vec2=s.tensor(s.sizes(1)))


@samples("linear")
def _(s):
    inner, columns = s.reshape(1, 2, 3, 3, 4)[-1], s.size()
    return dict(weight=s.tensor([columns, inner + s.chance(0.05)]), bias=s.maybe(s.tensor([columns])))


@samples("einsum")
def _(s):
    sizes = dict(zip("abcDe", s.sizes(5), strict=True))
    left, right = (s.random.sample(list(sizes), s.between(1, 4)) for _ in range(2))
    output = [
        label for label in sizes if label in left + right and (s.chance(0.5) or (label in left) != (label in right))
    ]
    s.random.shuffle(output)
    dots, batch = ("...", s.sizes(s.between(0, 2))) if s.chance(0.2) else ("", ())
    tensors = [s.tensor([*s.broadcastable(batch), *(sizes[label] for label in term)]) for term in (left, right)]
    return dict(equation=f"{dots}{''.join(left)}, {dots}{''.join(right)}->{dots}{''.join(output)}", tensors=tensors)


@samples("scaled_dot_product_attention")
def _(s):
    *batch, heads, length, width = s.reshape(3, 4, 4, 4, 4, 5)
    keys, groups = s.size(), s.choice([1, 1, 2])
    mask = s.broadcastable((*batch, heads * groups, length, keys))
    mask = s.choice([None, s.tensor(mask, torch.bool), s.tensor(mask)])
    return dict(
        query=s.tensor((*batch, heads * groups, length, width)),
        key=s.tensor((*batch, heads, keys, width)),
        value=s.tensor((*batch, heads, keys, width + s.chance(0.1))),
        attn_mask=mask,
        dropout_p=s.choice([0.0, 0.0, 0.0, 0.1]),
        is_causal=s.chance(0.5 if mask is None else 0.05),
        enable_gqa=groups > 1,
    )


def per_dim(s, count, *choices):
    return s.choice(choices) if s.chance(0.4) else tuple(s.choice(choices) for _ in range(count))


def image(s, spatial, channels):
    return s.tensor((s.size(), channels, *(size + s.choice([0, 3]) for size in s.sizes(spatial))))


def convolution(spatial, transposed=False):
    def sample(s):
        groups, inputs, outputs = s.choice([1, 1, 2]), s.choice([1, 2, 3]), s.choice([1, 2, 3])
        filters = (inputs * groups, outputs) if transposed else (outputs * groups, inputs)
        named = not transposed and s.chance(0.2)
        return dict(
            input=image(s, spatial, inputs * groups),
            weight=s.tensor((*filters, *(s.choice([1, 2, 3]) for _ in range(spatial)))),
            bias=s.maybe(s.tensor([outputs * groups])),
            stride=1 if named else per_dim(s, spatial, 1, 2),
            padding=s.choice(["same", "valid"]) if named else per_dim(s, spatial, 0, 1),
            output_padding=per_dim(s, spatial, 0, 0, 1),
            dilation=per_dim(s, spatial, 1, 1, 2),
            groups=groups,
        )

    return sample


def pooling(spatial):
    return lambda s: dict(
        input=image(s, spatial, s.size()),
        kernel_size=per_dim(s, spatial, 1, 2, 3),
        stride=s.choice([(), per_dim(s, spatial, 1, 2, 3)]),
        padding=per_dim(s, spatial, 0, 0, 1),
        dilation=per_dim(s, spatial, 1, 1, 2),
        output_size=per_dim(s, spatial, 1, 1, 2, 3),
    )


def upsampling(spatial):
    def sample(s):
        scaled = s.chance(0.5)
        factors = [s.choice([2.0, 1.0, 0.5, 1.5]) for _ in range(spatial)]
        sizes = dict(output_size=None if scaled else s.sizes(spatial), scale_factors=factors if scaled else None)
        return dict(sizes, input=image(s, spatial, s.size()))

    return sample


SAMPLES.update(im2col=pooling(2), conv1d=convolution(1), conv2d=convolution(2), conv3d=convolution(3))
SAMPLES.update(conv_transpose1d=convolution(1, True), conv_transpose2d=convolution(2, True))
SAMPLES.update({f"{kind}_pool{n}d": pooling(n) for kind in ("max", "avg", "adaptive_avg") for n in (1, 2)})
SAMPLES.update({f"upsample_{kind}1d": upsampling(1) for kind in ("nearest", "linear")})
SAMPLES.update({f"upsample_{kind}2d": upsampling(2) for kind in ("nearest", "bilinear", "bicubic")})


@samples("pad")
def _(s):
    mode = s.choice(["constant", "constant", "reflect", "replicate"])
    count = s.between(0, len(s.shape)) if mode == "constant" else len(s.reshape(3, 4)) - 2
    amounts = [s.choice([0, 0, 1, Size(2), -1]) for _ in range(2 * count)]
    return dict(pad=amounts, mode=mode, value=s.maybe(1.0) if mode == "constant" else None)


def weights(s, shape, *names, tracks=True):
    dtype = s.choice([None, None, None, torch.float32])
    return {name: s.maybe(s.tensor(shape, dtype, tracks=tracks)) for name in names}


@samples("layer_norm", "rms_norm")
def _(s):
    shape = s.reshape(2, 3, 4)[-s.between(1, 2) :]
    return dict(weights(s, shape, "weight", "bias"), normalized_shape=shape, eps=1e-5)


@samples("batch_norm", "group_norm")
def _(s):
    channels = s.reshape(2, 3, 4, 4, 5)[1:2]
    statistics = weights(s, channels, "running_mean", "running_var", tracks=False)
    numbers = dict(num_groups=s.between(1, 2), momentum=0.1, eps=1e-5)
    return dict(weights(s, channels, "weight", "bias"), **statistics, **numbers)


@samples("_weight_norm")
def _(s):
    dim = some_dim(s) % len(s.shape)
    return dict(dim=dim, g=s.tensor(replaced([1] * len(s.shape), dim, s.shape[dim])))


@samples("cross_entropy_loss", "nll_loss_nd")
def _(s):
    rows, classes, *rest = s.reshape(2, 2, 3, 4)
    options = dict(reduction=s.between(0, 2), ignore_index=-100, label_smoothing=s.choice([0.0, 0.1]))
    return dict(weights(s, [classes], "weight"), target=s.index((rows, *rest)), **options)


@samples(
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"
)
def _(s):
    return dict(target=s.tensor(), reduction=s.between(0, 2))


@samples("tensor", "new_tensor")
def _(s):
    def nested(shape):
        return [nested(shape[1:]) for _ in range(shape[0])] if shape else s.number()

    return dict(data=nested([s.between(0, 2) for _ in range(s.between(0, 2))]))


@samples("_foreach_add", "_foreach_mul", "_foreach_div")
def _(s):
    return s.choice([{}, {}, dict(other=s.tensor(())), dict(other=[s.tensor(()), s.tensor(())])])
