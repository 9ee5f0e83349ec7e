"""Run a grid into a folder, from wherever the folder has got to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from breakcurve.errors import InputError
from breakcurve.folder_format import MANIFEST, Manifest, read_manifest
from breakcurve.runner.endpoint import api_key
from breakcurve.runner.grid import episode, summaries
from breakcurve.runner.grid.collector import Collector
from breakcurve.runner.grid.lanes import lanes_of, names_used
from breakcurve.runner.grid.study import GridStudy, grid_study_from
from breakcurve.runner.grid.worker import INSTALL
from breakcurve.runner.parts import Behaviour
from breakcurve.runner.quote import Quote
from breakcurve.runner.scheduler import Progress
from breakcurve.runner.store import Store, hashed_prompts, refuse_foreign, resumable, spent


@dataclass(frozen=True)
class GridSession:
    study: GridStudy
    behaviours: list[Behaviour]
    list_name: str | None
    folder: Path

    def run(self, watch: Callable[[Progress], None]) -> Progress:
        study = self.study
        for model in [*study.models(), *study.judging.models().values()]:
            api_key(model, model.label)
        package, extra = ("distributed", "dask") if study.cluster else (episode.NEEDS, "pyrit")
        if not find_spec(package):
            raise InputError(f"this study needs the package {package}; {INSTALL.format(extra)}.")
        manifest, grown = self._manifest()
        with Store(self.folder, manifest) as store:
            manifest.study |= grown
            store.save_manifest()
            progress = Collector(study, store, lanes_of(study, self.behaviours, self.folder)).run(watch)
            manifest.unfinished = str(progress.stopped) if progress.stopped else None
            manifest.pace = progress.pace or manifest.pace
        return progress

    def quote(self) -> Quote:
        refuse_foreign(self.folder)
        earlier = resumable(self.folder, self._manifest()[0])
        lanes = lanes_of(self.study, self.behaviours, self.folder if earlier else None)
        return summaries.quote(self.study, lanes, spent(self.folder), earlier.pace if earlier else None)

    def table(self) -> str:
        """Each cell's counts so far, as text."""
        return summaries.table(self.study, self.folder)

    def _manifest(self) -> tuple[Manifest, dict[str, Any]]:
        """The manifest to check the folder against, and its lists once new models and attacks join them.

        A grid may grow, but a name that the log uses keeps its meaning, even while it is off the list.
        """
        study, ours = self.study, self.study.identity()
        earlier = read_manifest(self.folder).study if (self.folder / MANIFEST).exists() else {}
        if earlier and "attackers" not in earlier:
            raise InputError(f"{self.folder} holds a run without attackers. Choose a new folder.")
        used, checked, grown = names_used(self.folder), {}, {}
        for role in study.lists():
            known = earlier.get(role, {})
            grown[role] = known | ours[role]
            checked[role] = known | {name: grown[role][name] for name in known if (role, name) in used}
        manifest = Manifest(
            study=ours | checked,
            prompts=hashed_prompts(self.behaviours),
            categories={b.id: b.category for b in self.behaviours if b.category},
            labels={"judge": study.judge.label},
            declared={
                "behaviour_list": self.list_name,
                "hit_rule": study.judging.hit_rule,
                "adaptive": True,
                "prompts": "varied",
            },
            attempts=study.attempts,
            stop_from=1 if study.stop_at_hit else None,
        )
        return manifest, grown


def prepare_grid(
    settings: Mapping[str, Any],
    source: str,
    home: Path,
    folder: Path,
    load_behaviours: Callable[[Any], list[Behaviour]],
) -> GridSession:
    """Check a study with attackers. Its paths are relative to `home`."""
    study = grid_study_from(settings, source, home)
    table = home / study.behaviours if isinstance(study.behaviours, str | Path) else study.behaviours
    return GridSession(study, load_behaviours(table), table.name if isinstance(table, Path) else None, folder)
