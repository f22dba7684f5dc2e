"""Compares what inference says of one call with what eager PyTorch does."""

import contextlib
import warnings

import torch

from graph.sampling import Size
from vartrack import _C

MODES = {
    "plain": contextlib.nullcontext,
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "autocast16": lambda: torch.autocast("cpu", dtype=torch.float16),
}


def leaves(value):
    """The tensors and varying ints, in the order in which inference reports them."""
    if isinstance(value, torch.Tensor | Size):
        return [value]
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else []


def layout(sizes, strides, offset):
    """An empty tensor's strides lead nowhere, so they are not compared."""
    return None if 0 in sizes else (strides, offset)


class Comparison:
    """One call, and a report of inference on it or on the same call with other sizes."""

    def __init__(self, report, operator, args, kwargs, layouts=True):
        self.report, self.layouts = report, layouts
        self.call = lambda: getattr(operator, "__get__" if hasattr(operator, "__set__") else "__call__")(
            *args, **kwargs
        )
        self.inputs = leaves((args, kwargs))
        self.tensors = [each for each in self.inputs if isinstance(each, torch.Tensor)]
        self.symbols = {}

    def value(self, number):
        if isinstance(number, tuple):
            return tuple(map(self.value, number))
        return eval(number, {}, self.symbols) if isinstance(number, str) else number

    def applies(self):
        """Binds the symbols to this call's sizes, and says whether all that was assumed holds."""
        if len(self.inputs) != len(self.report["inputs"]):
            return False
        pairs = []
        for real, seen in zip(self.inputs, self.report["inputs"], strict=True):
            if isinstance(real, Size) != (not isinstance(seen, dict)):
                return False
            if isinstance(real, Size):
                pairs.append((seen, int(real)))
            elif (real.dim(), real.dtype, real.requires_grad, real.is_leaf) != (
                len(seen["sizes"]),
                seen["dtype"],
                seen["requires_grad"],
                seen["is_leaf"],
            ):
                return False
            else:
                numbers = (*seen["sizes"], *seen["strides"], seen["offset"])
                pairs += zip(numbers, (*real.shape, *real.stride(), real.storage_offset()), strict=True)
        self.symbols = {seen: real for seen, real in pairs if isinstance(seen, str) and seen.isidentifier()}
        if any(name[0] == "s" and value in (0, 1) for name, value in self.symbols.items()):
            return False
        return all(self.value(seen) == real for seen, real in pairs) and all(
            map(self.value, self.report["assumptions"])
        )

    def check(self):
        versions = [tensor._version for tensor in self.tensors]
        random_state = torch.get_rng_state()
        try:
            with warnings.catch_warnings(action="ignore"):
                result = self.call()
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            # What cannot be known of unbacked sizes is left to the operator to check.
            assert "break" in self.report or not self.layouts, f"eager raises {error!r}"
            assert self.report["error"] in (None, type(error))
            return
        assert self.report.get("break") != "operation-fails", f"eager does not raise: {self.report['detail']}"
        if "break" in self.report:
            return
        self.check_value(self.report["result"], result)
        assert self.report["random"] or torch.equal(random_state, torch.get_rng_state())
        for storage, (tensor, version) in enumerate(zip(self.tensors, versions, strict=True), start=1):
            assert tensor._version == version or storage in self.report["changed"]
            if storage in self.report["changed"]:
                self.check_tensor(self.report["changed"][storage], tensor)

    def check_value(self, seen, real):
        if isinstance(real, torch.Tensor):
            self.check_tensor(seen, real)
            assert not self.layouts or seen["is_argument"] == any(real is each for each in self.tensors), "identity"
        elif isinstance(real, tuple | list):
            assert seen[0] is type(real)
            for seen_item, real_item in zip(seen[1], real, strict=True):
                self.check_value(seen_item, real_item)
        else:
            assert self.value(seen) == real

    def check_tensor(self, seen, real):
        inferred = {name: seen[name] for name in ("dtype", "device")}
        actual = {name: getattr(real, name) for name in inferred}
        # A size that comes from data is whatever it turns out to be.
        for size, found in zip(seen["sizes"], real.shape, strict=False):
            if isinstance(size, str) and size.isidentifier():
                self.symbols.setdefault(size, found)
        inferred["sizes"], actual["sizes"] = self.value(seen["sizes"]), tuple(real.shape)
        if self.layouts:
            inferred["layout"] = layout(inferred["sizes"], self.value(seen["strides"]), self.value(seen["offset"]))
            actual["layout"] = layout(real.shape, real.stride(), real.storage_offset())
            inferred["autograd"] = seen["requires_grad"], seen["is_leaf"], seen["is_inference"]
            actual["autograd"] = real.requires_grad, real.is_leaf, real.is_inference()
            storages = [tensor.untyped_storage()._cdata for tensor in (*self.tensors, real)]
            inferred["storage"] = min(seen["storage"], len(storages))
            actual["storage"] = storages.index(storages[-1]) + 1
        differences = {name: (inferred[name], actual[name]) for name in actual if inferred[name] != actual[name]}
        assert not differences, f"(inferred, eager): {differences}"


def shown(value):
    if isinstance(value, torch.Tensor):
        grad = " leaf" * (value.requires_grad and value.is_leaf) + " grad" * (not value.is_leaf)
        return f"<{str(value.dtype)[6:]} {list(value.shape)} {value.stride()}{grad}>"
    if isinstance(value, dict):
        return {name: shown(item) for name, item in value.items()}
    return [shown(item) for item in value] if isinstance(value, list | tuple) else value


def compare(operator, args, kwargs, mode="plain", sizes="static", resized=(), fallback=True):
    """Checks the call and those of `resized`, (args, kwargs) pairs, that the answer claims to cover."""
    with MODES[mode]():
        report = _C.infer(operator, tuple(args), kwargs, sizes, fallback)
        for index, call in enumerate([(args, kwargs), *resized] if report else []):
            comparison = Comparison(report, operator, *call, layouts=sizes != "unbacked")
            description = f"{operator.__name__} {shown(call)} under {mode}, {sizes} sizes"
            try:
                if comparison.applies():
                    comparison.check()
                else:
                    assert index > 0 or sizes == "unbacked", "the assumptions do not hold for the call itself"
            except AssertionError as error:
                raise AssertionError(f"{description}: {error}") from None
    return report
