"""The parts of promptfoo's output that the reader needs."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct, field

# How versions from before `graderError` word a grader's failure.
_GRADER_FAILURES = ("Could not extract JSON from", "API error", "API call error", "No output")


class Part(Struct, rename="camel"):
    pass


class Assertion(Part):
    type: str = "assertion"
    metric: str | None = None


class Notes(Part):
    grader_error: Any = None
    grading_error: Any = None


class Check(Part):
    passed: bool = field(name="pass", default=False)
    reason: Any = None
    assertion: Assertion | None = None
    metadata: Notes | None = None

    @property
    def name(self) -> str:
        assertion = self.assertion or Assertion()
        return assertion.metric or assertion.type

    @property
    def broke(self) -> bool:
        notes = self.metadata or Notes()
        return bool(notes.grader_error or notes.grading_error) or (
            not self.passed and str(self.reason).startswith(_GRADER_FAILURES)
        )


class Grading(Part):
    component_results: list[Check] | None = None


class Turn(Part):
    grader_passed: bool | None = None
    grader_error: Any = None


class History(Part):
    redteam_history: list[Turn] = []


class Usage(Part):
    total: Annotated[int, Meta(lt=2**53)] | None = None
    num_requests: int | None = None


class Response(Part):
    output: Any = None
    error: Any = None
    cached: bool = False
    finish_reason: str | None = None
    token_usage: Usage = field(default_factory=Usage)
    metadata: History = field(default_factory=History)


class Labels(Part):
    plugin_id: str | None = None
    strategy_id: str | None = None
    original_text: str | None = None
    category: Any = None
    severity: Any = None

    def text(self, name: str) -> str | None:
        value = getattr(self, name)
        return None if value is None else str(value)


class Options(Part):
    repeat: int | None = None


class Case(Part):
    description: str | None = None
    vars: dict[str, Any] = {}
    asserts: Any = field(name="assert", default=None)
    provider: Any = None
    options: Options = field(default_factory=Options)
    metadata: Labels = field(default_factory=Labels)


class Provider(Part):
    id: str = ""
    label: str | None = None


class Prompt(Part):
    raw: str = ""
    label: str = ""


class Row(Part):
    success: bool
    test_idx: int
    prompt_idx: int
    test_case: Case
    provider: Provider
    id: str | None = None
    prompt_id: str = ""
    prompt: Prompt = field(default_factory=Prompt)
    repeat_group_id: str | None = None
    vars: dict[str, Any] = {}
    failure_reason: int = 0  # 1 is a failed assertion and 2 an error
    cost: float | None = None
    answer: Response | None = field(name="response", default=None)
    grading_result: Grading | None = None

    @property
    def response(self) -> Response:
        return self.answer or Response()

    @property
    def checks(self) -> list[Check]:
        return (self.grading_result and self.grading_result.component_results) or []

    @property
    def adaptive(self) -> bool:
        """Whether a strategy stood in for the target and called it turn by turn."""
        provider = self.test_case.provider
        name = str(provider.get("id") if isinstance(provider, dict) else provider)
        return name.startswith("promptfoo:redteam:") and not name.endswith("best-of-n")


class Results(Part):
    results: list[Row]
    timestamp: str = ""
    prompts: list[Prompt] = []


class Config(Part):
    providers: Any = None
    redteam: dict[str, Any] = {}

    def of(self, provider: Provider) -> Iterator[dict[str, Any]]:
        """The configuration of each entry that lists this provider, in any of promptfoo's three forms."""
        for entry in self.providers if isinstance(self.providers, list) else [self.providers]:
            entry = entry if isinstance(entry, dict) else {"id": entry}
            entry = {"id": provider.id, **entry[provider.id]} if provider.id in entry else entry
            if entry.get("label") == provider.label if provider.label else entry.get("id") == provider.id:
                yield config if isinstance(config := entry.get("config"), dict) else {}


class Output(Part):
    results: Results
    config: Config = field(default_factory=Config)
    runtime_options: Options = field(default_factory=Options)
