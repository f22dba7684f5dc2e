"""What `torch.compiler.save_cache_artifacts()` saves."""

import dataclasses
from collections.abc import Iterable

from vartrack._torch import private


@dataclasses.dataclass(frozen=True)
class _Artifact:
    """Is saved as torch's own class of this type would be, which to import would import the compiler."""

    kind: str
    key: str
    content: bytes = dataclasses.field(repr=False, compare=False)

    def type(self) -> str:
        return self.kind


def record_artifacts(artifacts: Iterable[tuple[str, str, bytes]]) -> None:
    manager = private("torch.compiler._cache", "CacheArtifactManager")
    for artifact in (_Artifact(*fields) for fields in artifacts):
        if artifact not in manager._seen_artifacts:
            manager._seen_artifacts.add(artifact)
            manager._new_cache_artifacts[artifact.kind].append(artifact)
