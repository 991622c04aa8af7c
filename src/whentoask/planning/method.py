"""A method turns a model and a benchmark's training split into a policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from whentoask.core.schema import Settings, each_once
from whentoask.planning.benchmark import Feature, Look, Policy, Task


@dataclass(frozen=True)
class Method:
    """A module in whentoask.methods lists its own in `METHODS`, and that is all it takes."""

    name: str
    look: Look
    needs: Sequence[Feature]
    policy: Callable[[Task], Policy | None]  # plans its jobs. None leaves this model out.
    starts_from: str | None = None  # the method whose policy its training changes
    trains: bool = False  # if so, an endpoint cannot take part
    settings_kind: type[Settings] = Settings  # its keys in a study's section of the config
    check: Callable[[Any], object] = lambda settings: None  # raises ValueError at a bad setting

    def lack_in(self, lacks: Mapping[Feature, str]) -> str | None:
        """The first of a data set's `lacks` that keeps this method from running."""
        return next((lacks[need] for need in self.needs if need in lacks), None)


def _check_methods(names: list[str], info: ValidationInfo) -> list[str]:
    for name in names:
        assert info.context is not None
        info.context["check_method"](name)
    return names


# For a setting that lists methods. The study that reads it says which of them fit.
MethodNames = Annotated[list[str], each_once("method"), AfterValidator(_check_methods)]
