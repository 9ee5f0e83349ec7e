"""Run a study into a folder, from wherever the folder has got to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from breakcurve.errors import InputError
from breakcurve.folder_format import Manifest, read_manifest
from breakcurve.runner.agenda import Agenda
from breakcurve.runner.attacks import Repeat
from breakcurve.runner.endpoint import api_key
from breakcurve.runner.faults import RunStopped
from breakcurve.runner.parts import Behaviour
from breakcurve.runner.scheduler import Planner, Progress, Scheduler
from breakcurve.runner.store import TRANSCRIPTS, Store, changes, hashed_prompts
from breakcurve.runner.study import Study

_RESPONSES_RAN_OUT = (
    "the stored responses ran out. If the first run stopped at hits that this judge overturns, rates are "
    "too low until this folder is run without --rejudge, which calls the target for what is missing"
)


@dataclass(frozen=True)
class Session:
    study: Study
    behaviours: list[Behaviour]
    list_name: str | None
    folder: Path

    def __post_init__(self) -> None:
        plan, first_round = self.study.plan, self.study.attempts * len(self.behaviours)
        if plan and plan.spend < first_round:
            raise InputError(
                f"plan.spend is less than the first round of {first_round:,} attempts; raise it."
            )

    def manifest(self) -> Manifest:
        study = self.study
        facts = {
            "behaviour_list": self.list_name,
            "hit_rule": study.hit_rule,
            "target_config": study.target.describe(),
            "prompts": "same" if isinstance(study.attack, Repeat) else "varied",
        }
        return Manifest(
            study=study.identity(),
            prompts=hashed_prompts(self.behaviours),
            categories={b.id: b.category for b in self.behaviours if b.category},
            labels={"target": study.target.label, "attack": study.attack.label, "judge": study.judge.label},
            declared={name: fact for name, fact in facts.items() if fact} | {"adaptive": False},
            attempts=study.attempts,
            stop_from=study.stop_from,
        )

    def run(
        self, watch: Callable[[Progress], None], planner: Planner, source: Path | None = None
    ) -> Progress:
        """With a `source`, judge that run's stored responses, and leave the target alone."""
        study, manifest = self.study, self.manifest()
        for role, settings in study.models().items():
            if not (source and role == "target"):
                api_key(settings, role)
        if source:
            self._check_source(source, manifest)
        with Store(self.folder, manifest) as store:
            if source:
                self._copy_responses(source, store)
            agenda = Agenda(self.behaviours, manifest, self.folder)
            quotas = {name: lane.quota for name, lane in agenda.lanes.items()}
            if source:
                agenda.grant({name: min(n, len(agenda.lanes[name].stored)) for name, n in quotas.items()})
            scheduler = Scheduler(study, store, agenda, planner if study.plan and not source else None)
            progress = scheduler.run(watch, offline=bool(source))
            if source and not progress.stopped:
                agenda.grant(quotas)
                if agenda.remaining() > progress.remaining:
                    progress = replace(progress, stopped=RunStopped(_RESPONSES_RAN_OUT, "cap"))
            manifest.unfinished = str(progress.stopped) if progress.stopped else None
            manifest.pace = manifest.pace if source else progress.pace or manifest.pace
        return progress

    def _check_source(self, source: Path, manifest: Manifest) -> None:
        if source.resolve() == self.folder.resolve():
            raise InputError(f"{source} keeps its verdicts; write the new ones to another folder.")
        earlier = read_manifest(source)
        if not (source / TRANSCRIPTS).exists():
            raise InputError(f"{source / TRANSCRIPTS} is missing, so there are no responses to judge.")
        free = ("judge", "review", "stop_at_hit")
        if changed := [change for change in changes(earlier, manifest) if not change.startswith(free)]:
            raise InputError(f"only the judges may differ from those of {source}, but {'; '.join(changed)}.")
        manifest.quotas = earlier.quotas if self.study.plan else {}

    def _copy_responses(self, source: Path, store: Store) -> None:
        """Resumes a copy cut short, and refuses to mix in another run's responses."""
        with (source / TRANSCRIPTS).open("rb") as theirs, (self.folder / TRANSCRIPTS).open("rb") as ours:
            if any(line != theirs.readline() for line in ours):
                raise InputError(
                    f"{self.folder} holds responses that {source} does not. Choose a new folder."
                )
            for line in theirs:
                if line.endswith(b"\n"):
                    store.transcripts.write(line)
