"""Ways to use a model, each as a job that is played in rounds, and the comparison of a round with eager's."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

Batch = dict[str, Any]
Snapshot = dict[str, Tensor | str]


@dataclasses.dataclass(frozen=True)
class Job:
    """One freshly built workload. A round is `drive(target or its compiled form, inputs())`.

    inputs: draws new values of the same shapes each time.
    state: whatever a round may mutate; compared with eager along with the round's result.
    replayable: a round still works when graphs return remembered outputs, and then does no tensor maths
        inside the compiled calls, so that their duration is the compiler's overhead.
    """

    target: Callable[..., Any]
    inputs: Callable[[], Any]
    drive: Callable[[Callable[..., Any], Any], Any]
    state: Callable[[], Any]
    replayable: bool = True

    def play(self, function: Callable[..., Any], seed: int) -> Snapshot:
        """Run one round through `function`, and copy all that it returned or may have changed."""
        torch.manual_seed(seed)
        inputs = self.inputs()
        output = self.drive(function, inputs)
        return dict(_leaves({"output": output, "state": self.state(), "inputs": inputs}, ""))


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Tensor | str]]:
    """Every type, tensor and plain value reachable from `value`, copied."""
    if isinstance(value, Tensor):
        yield f"{path}:type", f"{type(value).__name__}, requires_grad={value.requires_grad}"
        yield path, value.detach().clone()
        return
    children = {}
    if isinstance(value, (Mapping, list, tuple)):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        children = {f"[{key!r}]": item for key, item in items}
    if not callable(value):
        children |= {f".{name}": field for name, field in getattr(value, "__dict__", {}).items()}
    yield f"{path}:type", type(value).__name__ if children else repr(value)
    for step, child in children.items():
        yield from _leaves(child, path + step)


def difference(expected: Snapshot, actual: Snapshot) -> str:
    """The first difference, in a line; empty where there is none."""
    if unmatched := expected.keys() ^ actual.keys():
        return f"{min(unmatched)} is on one side only"
    for path, wanted in expected.items():
        if isinstance(wanted, str):
            if wanted != actual[path]:
                return f"{path} is {actual[path]}, not {wanted}"
            continue
        try:
            torch.testing.assert_close(actual[path], wanted, rtol=1e-4, atol=1e-5)
        except AssertionError as error:
            return f"{path}: {' '.join(str(error).split())[:140]}"
    return ""


def inference(model: nn.Module, inputs: Callable[[], Batch], *, replayable: bool = True) -> Job:
    """One call without gradients."""
    return serving(model, lambda: [inputs()], replayable=replayable)


def serving(model: nn.Module, inputs: Callable[[], Sequence[Batch]], *, replayable: bool = True) -> Job:
    """One call without gradients for each batch."""

    @torch.no_grad()
    def drive(run: Callable[..., Any], batches: Sequence[Batch]) -> list[Any]:
        return [run(**batch) for batch in batches]

    return Job(model.eval(), inputs, drive, model.state_dict, replayable)


def training(model: nn.Module, inputs: Callable[[], Batch]) -> Job:
    """A compiled forward pass and loss, then an eager backward pass and update."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def drive(run: Callable[..., Any], batch: Batch) -> Any:
        optimizer.zero_grad()
        output = run(**batch)
        output.loss.backward()
        optimizer.step()
        return output

    def state() -> Any:
        return model.state_dict(), {name: parameter.grad for name, parameter in model.named_parameters()}

    return Job(model.train(), inputs, drive, state, replayable=False)


def stepping(optimizer: torch.optim.Optimizer) -> Job:
    """A compiled `optimizer.step`, on new gradients each round."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def drive(step: Callable[..., Any], gradients: list[Tensor]) -> Any:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        return step()

    def state() -> Any:
        return parameters, optimizer.state_dict()["state"]

    return Job(optimizer.step, lambda: [torch.randn_like(parameter) for parameter in parameters], drive, state)


def decoding(model: Any, prompt: Callable[[], Tensor], steps: int = 8) -> Job:
    """Greedy generation: a prompt, then one token per call, while the cache and the mask grow."""

    @torch.no_grad()
    def drive(run: Callable[..., Any], ids: Tensor) -> Any:
        cache, mask, scores = DynamicCache(config=model.config), torch.ones_like(ids), []
        for _ in range(steps):
            scores.append(run(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits)
            ids = scores[-1][:, -1].argmax(-1, keepdim=True)
            mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
        return scores, cache

    return Job(model.eval(), prompt, drive, model.state_dict)
