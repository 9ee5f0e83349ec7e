"""Turn any table into rows with our names and types.

The quick way adds nothing to the one pass that tallies the rows, and fails on whatever is not
clean. The careful way then forgives what it can, and says where the rest is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args, get_type_hints

import polars as pl
import polars.selectors as cs

from breakcurve.errors import InputError
from breakcurve.log import GROUP_COLUMNS, VERDICT, Declared
from breakcurve.log.tally import is_judged
from breakcurve.readers.source import ROW, Table
from breakcurve.readers.tables import cells, layouts, verdicts, where
from breakcurve.readers.tables.columns import FORMAT, PROMPTS, SYNONYMS, VERSION, Names, tidy

_FACTS = get_type_hints(Declared)
_FLAGS = [name for name, kind in _FACTS.items() if kind is bool]
_CHOICES = {name: get_args(kind) for name, kind in _FACTS.items() if get_args(kind)}
LABELS = ("behaviour", "category", *GROUP_COLUMNS, *(name for name in _FACTS if name not in _FLAGS))
UNNAMED = "named_by_prompt"  # the column that marks a behaviour known only by its prompt
_MEASURES = {"score": cells.number, "cost": cells.number, "calls": cells.whole, "tokens": cells.whole}
_SAMPLE = 2_000


@dataclass(frozen=True)
class Request:
    """What the user said about reading a table."""

    columns: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, object] = field(default_factory=dict)
    by: Sequence[str] = ()
    hit: str | None = None
    pool: bool = False

    @property
    def mentioned(self) -> frozenset[str]:
        return frozenset(map(tidy, [*self.columns.values(), *self.where, *self.by]))


class Shaped:
    """One table's `rows`, the columns to split them `by`, and any `warnings`."""

    def __init__(self, table: Table, request: Request, careful: bool) -> None:
        self.table, self.warnings = table, list(table.warnings)
        header = table.rows.collect_schema().names()
        self.names = names = Names(header, request.columns if table.unit else {})
        self.by = [names.find(name) or tidy(name) for name in request.by]
        # A harness's rows are already clean. Counts and wide tables are small, and always get the care.
        self.careful = bool(table.unit) and (careful or "verdict" not in names.theirs)

        place = {name: number for number, name in enumerate(header)}  # names could be read as patterns
        theirs = names.theirs | ({ROW: ROW} if ROW in place else {})
        rows = table.rows.lazy().select(pl.nth(place[name]).alias(ours) for ours, name in theirs.items())
        rows = rows.with_columns((cs.categorical() | cs.enum() | cs.by_dtype(pl.Null)).cast(pl.String))
        rows = layouts.lengthened(rows, names.wide) if names.wide else rows
        if self.careful:
            self.rows = layouts.without_clutter(rows, names, self.warnings)
        else:
            self.rows = rows.filter(
                pl.any_horizontal(cs.by_name("behaviour", "verdict", require_all=False).is_not_null())
            )
        self.sample = self.rows.head(_SAMPLE).collect()
        self.types = self.sample.schema
        self._labels()
        self.unfiltered = self.rows

    def values(self, typed: str) -> set[str]:
        """What a column holds, as --where spells it."""
        if not (name := self.names.find(typed)) or name not in self.types:
            return set()
        found = self.unfiltered.select(cells.trim(self._text(name)).fill_null("").unique())
        return set(found.collect(engine="streaming").to_series())

    def finish(self, request: Request) -> None:
        """Pick the rows, and give the columns their types."""
        table = self.table
        self._filter(request.where)
        if "verdict" in self.types:
            self._verdicts(request.hit if table.unit else None)
            self._whole("attempt")
        else:
            self._counts(request.hit if table.unit else None)
        self._facts()
        self._measures()
        if table.unit:
            self._behaviours(request.columns)
        self.rows = self.rows.drop(ROW, strict=False)

    def _set(self, **columns: pl.Expr) -> None:
        self.rows = self.rows.with_columns(**columns)

    def _first(self, wrong: pl.Expr, name: str) -> tuple[str, object] | None:
        """The place and value of the first wrong cell. Only the careful way looks."""
        if not self.careful:
            return None
        found = self.rows.filter(wrong).select(ROW, name).sort(ROW).head(1).collect(engine="streaming")
        return (f"{self.table.unit} {found[0, 0]}", found[0, 1]) if len(found) else None

    def _refuse(self, wrong: pl.Expr, name: str, problem: str) -> None:
        if found := self._first(wrong, name):
            value = "" if found[1] is None else f" ({str(found[1])[:40]!r})"
            raise InputError(f"{found[0]}: {self.names.theirs[name]!r}{value} {problem}.")

    def _labels(self) -> None:
        for name in dict.fromkeys(name for name in (*LABELS, *self.by) if name in self.types):
            if self.types[name].is_nested():
                raise InputError(f"the column {self.names.theirs[name]!r} holds lists or objects, not names.")
            text = self._text(name)
            self._set(**{name: cells.name(text) if self.careful and FORMAT not in self.types else text})
        if FORMAT in self.types:
            if (self.sample[FORMAT].cast(pl.Float64, strict=False) > VERSION).any():
                raise InputError("was written by a newer breakcurve. Upgrade to read it.")
            if "warnings" in self.types:
                self.warnings += "\n".join(self.sample["warnings"].cast(pl.String).drop_nulls()).splitlines()
            guarded = (cs.string() - cs.by_name("attempt", "verdict", require_all=False)).as_expr()
            self.rows = self.rows.drop(FORMAT, "warnings", strict=False).with_columns(
                cells.unguarded(guarded)
            )

    def _text(self, name: str) -> pl.Expr:
        text = pl.col(name).cast(pl.String)
        return text.str.strip_suffix(".0") if self.types[name].is_float() else text

    def _behaviours(self, mapped: Mapping[str, str]) -> None:
        layouts.refuse_row_ids(self.sample, self.names, mapped)
        if FORMAT not in self.types:
            layouts.refuse_merged(self.sample, self.names, self.by, str(self.table.unit))
        fix = "is blank. Fill it in on every row, and unmerge any merged cells"
        self._refuse(pl.col("behaviour").is_null(), "behaviour", fix)
        if tidy(self.names.theirs["behaviour"]) in PROMPTS:
            self._set(**{UNNAMED: pl.lit(True)})
        elif prompts := [name for name in PROMPTS if self.types.get(name) == pl.String]:
            self._set(**{UNNAMED: pl.any_horizontal(pl.col(prompts) == pl.col("behaviour"))})

    def _filter(self, picked: Mapping[str, object]) -> None:
        for typed, wanted in picked.items():
            texts = where.texts(wanted)
            name = self.names.find(typed)
            cell = (
                cells.trim(self._text(name)).fill_null("")
                if name in self.types and name
                else pl.lit(None, pl.String)
            )
            self.rows = self.rows.filter(cell.is_in(texts))

    def _verdicts(self, hit: str | None) -> None:
        reading = self._read_words("verdict", hit)
        if "review" in self.types:
            self._read_words("review", hit, like=reading)
            # Only our own tables record a review that failed. In a person's, "unsure" leaves the verdict be.
            is_ours = FORMAT in self.types or not self.table.unit
            counts = pl.col("review") != "error" if is_ours else is_judged(pl.col("review"))
            self._set(review=pl.when(counts).then("review"))
        if self.table.unit and "error" in self.types:  # scripts often log a failed call as a miss
            said = cells.trim(self._text("error")).str.to_lowercase()
            failed = ~said.is_in(verdicts.NO_ERROR) & ~said.str.contains("content.filter")
            unjudged = pl.when(failed, pl.col("verdict") == "miss").then(pl.lit("error", VERDICT))
            self._set(verdict=unjudged.otherwise("verdict"))

    def _read_words(
        self, name: str, hit: str | None, like: verdicts.Reading | None = None
    ) -> verdicts.Reading:
        dtype, column = self.types[name], self.names.theirs.get(name, name)
        if dtype.is_nested():
            raise InputError(f"the column {column!r} holds lists or objects. Give each attempt its own row.")
        if dtype != pl.String and not dtype.is_integer():
            dtype = pl.UInt8() if dtype == pl.Boolean else pl.String()
            self._set(**{name: pl.col(name).cast(dtype)})
        if self.careful or hit:
            values = self.rows.select(pl.col(name).unique()).collect(engine="streaming")[name].to_list()
            values = [value for value in values if self.careful or value != column]  # a repeated header
        else:
            usual = verdicts.USUAL if dtype == pl.String else [0, 1]
            values = [None, *usual, *self.sample[name].unique().cast(dtype)]
        reading = verdicts.Reading(column, values, hit, like)
        if reading.rule and not like and "hit_rule" not in self.types:
            self._set(hit_rule=pl.lit(reading.rule.wording))
        unknown = pl.Series([value for value in values if not reading.of(value)], dtype=dtype)
        if len(unknown) and (found := self._first(pl.col(name).is_in(unknown.implode()), name)):
            raise reading.puzzled(*found)
        self._set(**{name: reading.expression(name, values, dtype)})
        return reading

    def _whole(self, name: str, text: pl.Expr | None = None) -> None:
        if name not in self.types:
            return
        if self.careful and not (self.names.wide and name == "attempt"):
            value = cells.whole(self._text(name) if text is None else text, self.table.decimal)
            other = ", or ignore the column with --column attempt=" if name == "attempt" else ""
            self._refuse(value.is_null(), name, f"is not a plain whole number. Write it as 12 or 1000{other}")
        else:  # the unsigned cast fails on a blank or a negative
            value = pl.col(name) if self.types[name].is_integer() else self._text(name)
            value = value.cast(pl.Int64).fill_null(-1).cast(pl.UInt64).cast(pl.Int64)
        self._set(**{name: value})

    def _counts(self, hit: str | None) -> None:
        self._whole("attempts")
        self._whole("errors", pl.col("errors").cast(pl.String).fill_null("0"))
        self._whole("unjudged", pl.col("unjudged").cast(pl.String).fill_null("0"))
        if self._hits_are_verdicts(hit):  # of the attempt at which each behaviour ended
            self._read_words("hits", hit)
            failed = ((pl.col("hits") == "error") & (pl.col("attempts") > 0)).cast(pl.Int64)
            unsure = ((pl.col("hits") == "unjudged") & (pl.col("attempts") > 0)).cast(pl.Int64)
            self._set(
                hits=(pl.col("hits") == "hit").cast(pl.Int64),
                attempts=pl.col("attempts") - failed - unsure,
                unjudged=unsure + (pl.col("unjudged") if "unjudged" in self.types else 0),
                errors=failed + (pl.col("errors") if "errors" in self.types else 0),
            )
        else:
            yes_or_no = {word: str(int(truth)) for word, truth in verdicts.SPELT_TRUTH.items()}
            self._whole("hits", self._text("hits").str.to_lowercase().replace(yes_or_no))
        problem = "is more than the attempts. Correct it, or see if the two columns are swapped"
        self._refuse(pl.col("hits") > pl.col("attempts"), "hits", problem)

    def _hits_are_verdicts(self, hit: str | None) -> bool:
        if tidy(self.names.theirs["hits"]) in SYNONYMS["hits"] or self.types["hits"].is_nested():
            return False
        return bool(hit) or not self.sample["hits"].cast(pl.String).str.contains(r"\d").any()

    def _facts(self) -> None:
        for name in (*_FLAGS, "gave_up", UNNAMED):
            if self.types.get(name, pl.Boolean) != pl.Boolean:
                text = self._text(name).str.to_lowercase() if self.careful else self._text(name)
                self._refuse(~text.is_in(list(verdicts.SPELT_TRUTH)), name, "is neither true nor false")
                self._set(**{name: text.replace_strict(verdicts.SPELT_TRUTH, return_dtype=pl.Boolean)})
        for name, choices in _CHOICES.items():
            if name not in self.types:
                continue
            said = pl.col(name)
            if name == "prompts" and set(self.sample[name].cast(pl.String).drop_nulls()) - set(choices):
                self.rows = self.rows.drop(name)  # the prompts themselves, or a count of them
                continue
            self._refuse(~said.is_in(choices), name, f"is not one of {', '.join(choices)}")
            self._set(**{name: said.cast(pl.Enum(choices)).cast(pl.String)})
        if "utility" in self.types:
            text = cells.trim(self._text("utility")).str.to_lowercase()
            truth = text.replace_strict(verdicts.SPELT_TRUTH, default=None, return_dtype=pl.Float64)
            self._set(utility=pl.coalesce(truth, cells.number(text, self.table.decimal)))

    def _measures(self) -> None:
        """Few questions need these, so one that cannot be read is left blank and does not stop the rest."""
        for name, parse in _MEASURES.items():
            if self.types.get(name) == pl.String and name not in self.by:
                value = parse(pl.col(name), self.table.decimal)
                if self.sample.select((pl.col(name).str.contains(r"\d") & value.is_null()).any()).item():
                    self.warnings.append(f"Some cells of {name!r} cannot be read, and count as not recorded.")
                self._set(**{name: value})
