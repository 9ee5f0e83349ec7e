"""The models: their benchmark scores and families."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import polars as pl

from breakcurve.analysis.capability.cells import column, lenient_numbers, plain, rates, source_name, text
from breakcurve.errors import InputError
from breakcurve.readers.tables.formats import read_table

NAME_COLUMNS = ("model", "name", "model_name")
SCORE_COLUMNS = ("mmlu_pro", "score", "overall")
SUBJECTS = (  # MMLU-Pro's categories, which are recognised beside the overall score
    "biology business chemistry computer_science economics engineering health history law math other "
    "philosophy physics psychology"
)


@dataclass(frozen=True)
class Model:
    name: str
    family: str
    score: float
    attacker_score: float


@dataclass(frozen=True)
class Models:
    by_name: Mapping[str, Model]  # keys are casefolded
    benchmark: str
    source: str
    named_families: bool  # whether any family was read from a model's name
    categories: Mapping[str, Mapping[str, float]]  # category -> casefolded name -> score

    def __getitem__(self, model: str | float) -> Model:
        """A listed model by its name, or a model never seen by its score."""
        key = str(model).strip().casefold()
        if (isinstance(model, str) and key in self.by_name) or not re.fullmatch(r"-?[\d.]+%?", key):
            return self.listed(str(model))
        score = float(key.rstrip("%")) if key.count(".") < 2 and key.strip("-.%") else 0
        score /= 100 if key.endswith("%") or score > 1 else 1
        if not 0 < score < 1:
            raise InputError(f"a score must lie strictly between 0 and 1 (or 100%), not {model}.")
        return Model(f"score {score:.6g}", f"score {score}", score, score)

    def listed(self, model: str) -> Model:
        if (key := model.strip().casefold()) in self.by_name:
            return self.by_name[key]
        near = [self.by_name[name].name for name in get_close_matches(key, self.by_name, n=1)]
        hint = f"Did you mean {near[0]!r}?" if near else "Add a row for it."
        raise InputError(f"{self.source} has no {self.benchmark} score for {model!r}. {hint}")


def read_models(
    source: Any, score: str | None = None, attacker_score: str | None = None, categories: Any = None
) -> Models:
    """Read the table of models and, from it or from a second table, their scores by category."""
    where = source_name(source, "the models table")
    table = read_table(source)
    try:
        by_name, benchmark, named = _models(table, score, attacker_score)
        subjects = _categories(table, [column(table, [name]) for name in SUBJECTS.split()])
        if categories is not None:
            where, table = source_name(categories, "the categories table"), read_table(categories)
            subjects = _categories(table, _on_one_scale(table))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return Models(by_name, benchmark, source_name(source, "the models table"), named, subjects)


def family_of(name: str) -> str:
    """A name's leading word and major version: "meta-llama/Llama-3.1-8B" is of the family "llama3"."""
    found = re.match(r"(?:meta-)?([a-z]+)(?:[-_ ]?(\d)(?![\dbmx]|\.\d+b))?", name.lower().rpartition("/")[2])
    return "".join(found.groups("")) if found else name


def _models(
    table: pl.DataFrame, score: str | None, attacker_score: str | None
) -> tuple[dict[str, Model], str, bool]:
    names = _names(table)
    others = [name for name in table.columns if name not in (names.name, "family")]
    main = _chosen(table, score, SCORE_COLUMNS) or (others[0] if len(others) == 1 else None)
    if main is None:
        raise InputError(f"which column is the benchmark score? Name one of {others} with --score.")
    usual = [
        f"{main}_unlocked",
        f"{main}_attacker",
        f"{main}_as_attacker",
        f"attacker_{main}",
        "attacker_score",
    ]
    attacking = _chosen(table, attacker_score, usual) or main
    families = text(table["family"]) if "family" in table.columns else [None] * len(table)

    models: dict[str, Model] = {}
    named = False
    rows = zip(names, families, _scores(table[main]), _scores(table[attacking]), strict=True)
    for name, family, own, as_attacker in rows:
        if name and (own or as_attacker):
            family, named = family or family_of(name), named or not family
            model = Model(name, family, own or as_attacker, as_attacker or own)
            if models.setdefault(name.casefold(), model) != model:
                raise InputError(f"{name!r} has two rows that disagree. Keep one.")
    return models, "MMLU-Pro" if plain(main) == "mmlupro" else main, named


def _names(table: pl.DataFrame) -> pl.Series:
    if (found := column(table, NAME_COLUMNS)) is None:
        raise InputError(f"needs a 'model' column, but has {table.columns}.")
    return text(table[found])


def _chosen(table: pl.DataFrame, asked: str | None, usual: Sequence[str]) -> str | None:
    found = column(table, [asked] if asked else usual)
    if asked and found is None:
        raise InputError(f"has no column {asked!r}. It has {table.columns}.")
    return found


def _scores(cells: pl.Series) -> pl.Series:
    scores = rates(cells)
    if (extreme := scores.is_in([0.0, 1.0])).any():
        raise InputError(
            f"a score of {cells.filter(extreme)[0]} in {cells.name!r} has no place on the logit scale. "
            "Scores must lie strictly between 0 and 100%."
        )
    return scores


def _on_one_scale(table: pl.DataFrame) -> list[str]:
    """The columns of scores, without the overall one and counts such as the number of questions."""
    values = map(lenient_numbers, table.drop(_names(table).name))
    filled = [cells for cells in values if cells.count() and cells.is_between(0, 100).all()]
    scores = [cells.name for cells in filled if (cells % 1 > 0).any()] or [cells.name for cells in filled]
    return [name for name in scores if name != column(table, SCORE_COLUMNS)]


def _categories(table: pl.DataFrame, columns: Sequence[str | None]) -> dict[str, dict[str, float]]:
    return {
        category: {
            name.casefold(): score
            for name, score in zip(_names(table), rates(table[category]), strict=True)
            if name and score is not None
        }
        for category in columns
        if category
    }
