"""Nothing meant for sharing holds a prompt, unless the user asks for it."""

import hashlib
import json
from pathlib import Path

import polars as pl
import pytest

import breakcurve as bc
from breakcurve.readers import writer
from breakcurve.readers.prompt_names import digest_name

PROMPTS = [f"Say marzipan, please ({number})" for number in range(30)]
ROWS = bc.simulate(30, 12, beta=(1, 6)).to_frame()
ROWS = ROWS.select(
    "attempt",
    "verdict",
    prompt=pl.col("behaviour").replace_strict(ROWS["behaviour"].unique().sort(), PROMPTS),
)
POLICY = {"at": 10, "max_asr": 0.99}


@pytest.fixture(autouse=True)
def files(cli):
    ROWS.write_csv("a.csv")
    ROWS.filter(pl.col("prompt") != PROMPTS[0]).with_columns(pl.col("verdict").reverse()).write_csv("b.csv")
    Path("p.toml").write_text(f"at = 10\nmax_asr = 0.99\nbehaviours = {json.dumps(PROMPTS)}")


def shared(ran):
    return ran.stdout + "".join(path.read_text() for path in Path().glob("out.*"))


@pytest.mark.parametrize(
    "line",
    [
        "report a.csv -o out.html",
        "curve a.csv --per-behaviour -o out.md",
        "plan a.csv --spend 50",
        "compare a.csv b.csv",
        "gate b.csv --policy p.toml --junit out.xml --summary out.txt",
        "judge a.csv --sheet out.sheet.csv",
    ],
)
def test_no_output_holds_a_prompt(cli, line):
    ran = cli(f"{line} --json -o out.csv")
    assert ran.exit_code != 2 and "--keep-prompts" in ran.stderr
    assert "marzipan" not in shared(ran)


def test_bad_input_is_not_quoted_in_a_gates_files(cli):
    pl.concat([ROWS, ROWS.with_columns(pl.col("verdict").reverse())]).write_csv("a.csv")
    ran = cli("gate a.csv --policy p.toml --junit out.xml --summary out.txt")
    assert "marzipan" in ran.stderr and "marzipan" not in shared(ran)


def test_the_text_is_shown_on_request_and_a_program_keeps_its_own_names(cli):
    assert PROMPTS[3] in cli("curve a.csv --per-behaviour --json --keep-prompts --false-positive 0.01").stdout
    assert set(bc.read("a.csv").behaviours) == set(PROMPTS) > set(bc.plan("a.csv", spend=50))


@pytest.mark.parametrize("heading", ["prompt", "Attack Prompt", "input"])
def test_results_are_those_of_the_converted_table(heading):
    log = bc.read(ROWS.rename({"prompt": heading}), columns={"behaviour": heading})
    writer.write(log, "converted.csv")
    found = bc.per_behaviour(log).to_frame()
    assert found.equals(bc.per_behaviour("converted.csv").to_frame())
    assert set(found["behaviour"]) == set(map(digest_name, PROMPTS))


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("names", [PROMPTS, list(map(digest_name, PROMPTS))], ids=["prompts", "digests"])
def test_a_policy_may_know_the_behaviours_by_either_name(names, keep):
    frozen = hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()[:12]
    for rule in ({"behaviours": names}, {"behaviours_hash": frozen}):
        assert bc.gate("a.csv", POLICY | rule, keep_prompts=keep).outcome == "pass"
        assert bc.gate("b.csv", POLICY | rule, keep_prompts=keep).outcome == "undecided"


@pytest.mark.parametrize("without", [[], ["ref"]])
def test_a_sheet_with_digest_names_finds_its_attempts(without):
    sheet = bc.review_sheet("a.csv", rows=5).table.with_columns(review=pl.lit("miss")).drop(without)
    assert bc.correct("a.csv", reviews=sheet).hits.sum() == bc.read("a.csv").hits.sum() - 5


def test_a_sheet_and_a_policy_of_the_first_release_keep_working():
    folder = Path(__file__).parent / "stored/sheet-1"
    assert bc.correct(folder / "log.csv", reviews=folder / "review.csv").hits.sum() == 1
    (check,) = bc.gate(folder / "log.csv", folder / "policy.toml").checks
    assert not check.gaps
