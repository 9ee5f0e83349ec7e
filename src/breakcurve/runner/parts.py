"""What targets, attacks and judges have in common."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import Meta, Struct, structs

from breakcurve.runner.conversation import Reply as Reply
from breakcurve.runner.conversation import Target as Target
from breakcurve.runner.functions import fingerprint, name_of

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
Text = Annotated[str, Meta(pattern=r"\S")]


class Behaviour(NamedTuple):
    id: str
    prompt: str
    category: str | None = None


class Ruling(Struct, gc=False):
    hit: bool
    score: float | None = None
    severity: str | None = None
    cost: float | None = None


Attack = Callable[[Behaviour, int], str]  # the prompt for an attempt
Judge = Callable[[Behaviour, str], Awaitable[Ruling]]


class Part(Struct, forbid_unknown_fields=True, kw_only=True, frozen=True):
    """A table of the study file."""

    OPERATIONAL: ClassVar = {"name"}  # settings that may change when a run resumes
    name: Text | None = None

    @property
    def label(self) -> str:
        function = getattr(self, "function", None)
        kind = name_of(function) if function else getattr(self, "model", self.__struct_config__.tag)
        return self.name or str(kind)

    def identity(self) -> dict[str, Any]:
        fields = {"kind": self.__struct_config__.tag, **structs.asdict(self)}
        if function := fields.get("function"):
            fields["function"] = name_of(function) if fields["version"] else fingerprint(function)
        return {k: v for k, v in fields.items() if k not in self.OPERATIONAL and v not in (None, {})}
