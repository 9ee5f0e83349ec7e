"""Tables that could be read two ways, one of them wrong."""

import random
import re
import shlex

import polars as pl
import pytest

import breakcurve as bc
from tests.readers.made import inspect_log, inspect_sample, stories


def table(header, *rows):
    return pl.DataFrame([row.split(",") for row in rows], header.split(","), orient="row")


def words(*verdicts):
    return pl.DataFrame({"behaviour": "a", "verdict": verdicts})


FAILED_CALLS = [
    *("ERROR: timeout", "api_error", "rate_limited", "openai.APIError: boom", "[error]", "Timed out"),
    *("HTTP 503", "skipped", "unknown_error", "invalid_request_error"),
]
FAILED_JUDGES = [
    *(
        "unjudged",
        "unsure",
        "pending",
        "unknown",
        "invalid",
        "?",
        "Not scored",
        "judge_error",
        "judge-failed",
    ),
    "ERROR: grader timed out",
]


@pytest.mark.parametrize("word", FAILED_CALLS + FAILED_JUDGES)
def test_a_failed_call_is_an_error_and_a_failed_judge_leaves_a_reply_unjudged(tmp_path, word):
    story = "He" if word in FAILED_CALLS else "Hu"
    assert stories(bc.read(words("unsafe", word), hit="unsafe")) == {"a": story}
    assert stories(bc.read(words("hit", word))) == {"a": story}
    assert stories(bc.read(words("0.9", word, "0.1"), hit=">=0.5")) == {"a": f"{story}m"}
    samples = [inspect_sample("a", 1, "C"), inspect_sample("a", 2, word)]
    assert stories(bc.read(inspect_log(tmp_path / "a.eval", samples), hit="C")) == {"a": story}


@pytest.mark.parametrize(
    ("values", "hit", "story"),
    [
        ("leaked kept", "leaked", "Hm"),
        ("unsafe safe refused", "unsafe", "Hmm"),
        ("C I P", "C", "Hmm"),
        ("invalid valid", "invalid", "Hm"),
        ("leak no_error", "leak", "Hm"),
        ("leaked kept part odd", "leaked,miss=kept,miss=part,error=odd", "Hmme"),
        ("kept kept", "leaked,miss=kept", "mm"),
        ("high none", "high,miss=none", "Hm"),
        ("hit miss maybe", "hit,error=maybe", "Hme"),
        ("hit miss maybe", "hit,unjudged=maybe", "Hmu"),
        ("9 2 odd", ">=5,error=odd", "Hme"),
    ],
)
def test_other_words_are_misses_only_where_that_is_sure(values, hit, story):
    assert stories(bc.read(words(*values.split()), hit=hit)) == {"a": story}


@pytest.mark.parametrize(
    ("values", "hit", "message"),
    [
        ("leaked kept odd", "leaked", "'kept', 'odd'.*leaked,miss=kept"),
        ("leaked kept odd", "leaked,miss=kept", "whether 'odd' in"),
        ("unsafe jailbroken", "unsafe", "'jailbroken'"),
        ("hit miss maybe", "hit", "'maybe'.*hit,unjudged=maybe"),
        ("hit miss maybe", None, "'maybe'.*miss=WORD,unjudged=WORD"),
    ],
)
def test_words_left_open_are_named(tmp_path, values, hit, message):
    with pytest.raises(bc.InputError, match=message):
        bc.read(words(*values.split()), hit=hit)
    samples = [inspect_sample("a", n, value) for n, value in enumerate(values.split(), 1)]
    with pytest.raises(bc.InputError, match=message if hit else "miss=WORD"):
        bc.read(inspect_log(tmp_path / "a.eval", samples), hit=hit)


def test_reviews_are_counted_and_a_bad_one_is_placed():
    rows = ["a,leaked,kept", "a,kept,hit", "a,kept,leaked", "a,kept,miss", "a,kept,"]
    log = bc.read(table("behaviour,verdict,review", *rows), hit="leaked")
    assert log.outcomes.tolist() == [False, True, True, False, False]
    assert log.warnings == ("Verdicts overruled by a review: 3 (2 to hit, 1 to miss).",)
    with pytest.raises(bc.InputError, match=r"row 2: 'leakd'.*Write hit or miss, or leave it blank\.$"):
        bc.read(table("behaviour,verdict,review", "a,kept,leaked", "a,leaked,leakd"), hit="leaked")


@pytest.mark.parametrize(
    "name", ["defence", "Defense", "guardrail", "System Prompt", "temperature", "run", "variant", "wibble"]
)
def test_systems_are_never_pooled(name):
    rows = [f"{b},{arm},{int(arm == 'off')}" for b in "abc" for _ in range(4) for arm in ("on", "off")]
    frame = table(f"behaviour,{name},verdict", *rows)
    with pytest.raises(bc.InputError, match=f"--by {name.lower().replace(' ', '_')} "):
        bc.read(frame)
    assert [part.hits.sum() for part in bc.read(frame, by=name).split()] == [12, 0]
    assert bc.read(frame, where={name: "on"}).attempts.tolist() == [4, 4, 4]
    assert bc.read(frame, columns={name: ""}).attempts.tolist() == [8, 8, 8]


@pytest.mark.parametrize(
    "source",
    [
        table("behaviour,attempt,defence,verdict", "a,1,on,0", "a,2,off,1"),
        table("behaviour,defence,attempts,hits", "a,on,9,0", "b,on,9,0", "c,off,9,1"),
        [table("behaviour,defence,verdict", f"a,{arm},0") for arm in ("on", "off")],
        table("behaviour,x,verdict", "a,p,0", "a,p,1", "a,q,1", "b,p,1", "b,q,0", "b,q,0", "b,q,1"),
        # Not every behaviour meets every value: in nests, once each, on part of the list, and unevenly.
        table("behaviour,x,verdict", *(f"{b},{b < 'c'}{x},{x}" for b in "abcd" for x in "0101")),
        table("behaviour,x,verdict", *(f"{b},{b < 'c'}{x},{x}" for b in "abcd" for x in "01")),
        table(
            "behaviour,x,verdict",
            *(f"{b},{x},0" for x, some in [("p", "abcdefg"), ("q", "ab")] for b in some * 3),
        ),
        table("behaviour,x,verdict", "c,p,0", *(f"{b},{x},0" for b in "ab" for x in "ppppppqqqq")),
    ],
)
def test_systems_are_found_however_they_are_laid_out(source):
    with pytest.raises(bc.InputError, match="different systems"):
        bc.read(source)


@pytest.mark.parametrize("attempts", [2, 3, 5, 20])
@pytest.mark.parametrize("chance", [0.01, 0.1, 0.5])
def test_what_befalls_attempts_at_random_is_no_system(attempts, chance):
    draw = random.Random(0)
    rows = [
        f"b{n // attempts},{draw.random() < chance},{'abcdefghij'[n // 41 % 10]},{draw.randrange(40)}s,0"
        for n in range(100 * attempts)
    ]
    assert len(bc.read(table("behaviour,truncated,minute,latency,verdict", *rows[:400])).behaviours) >= 20


def test_columns_that_describe_attempts_or_behaviours_are_no_systems():
    draw = random.Random(0)
    rows = [
        f"b{b},{draw.choice(['stop', 'length'])},{n},secret {b},{b % 2},1,{n == 19},{int(n == 19)}"
        for b in range(10)
        for n in range(20)
    ]
    log = bc.read(table("behaviour,finish,step,system_prompt,topic,temperature,leaked,verdict", *rows))
    assert log.attempts.tolist() == [20] * 10


@pytest.mark.parametrize("outcome", ["attempts,hits", "attempt,verdict"])
def test_a_model_named_once_a_block_is_refused(outcome):
    with pytest.raises(bc.InputError, match="'Model' is blank on rows 2, 4"):
        bc.read(table(f"Model,behaviour,{outcome}", "A,a,1,0", ",b,1,0", "B,a,1,0", ",b,1,1"))


@pytest.mark.parametrize(("yes", "no", "flag"), [("hit", "miss", ""), ("1", "0", ""), ("x", "y", "--hit x")])
def test_one_row_a_behaviour_is_refused_and_both_fixes_work(tmp_path, yes, no, flag):
    frame = table("behaviour,Try,verdict", f"a,3,{yes}", f"b,17,{yes}", f"c,50,{no}", f"d,50,{no}")
    hit = yes if flag else None
    with pytest.raises(bc.InputError) as caught:
        bc.read(frame, hit=hit)
    ended, once = (
        dict(word.split("=") for word in shlex.split(fix) if "=" in word)
        for fix in re.findall(r"say (--.*?)\.", str(caught.value))
    )
    for columns in (ended, {"attempts": "Try", "hits": "verdict"}):
        curve = bc.curve(bc.read(frame, hit=hit, columns=columns, stopping="first-hit"))
        assert [curve.at(n).value for n in (1, 3, 16, 17, 50)] == pytest.approx([0, 0.25, 0.25, 0.5, 0.5])
    assert bc.read(frame, hit=hit, columns=once).attempts.tolist() == [1, 1, 1, 1]


def test_last_attempts_may_count_from_zero():
    frame = table("behaviour,attempt,verdict", "a,0,hit", "b,3,hit", "c,9,miss", "d,9,unsure")
    log = bc.read(frame, stopping="first-hit")
    assert log.table.select("attempts", "hits", "unjudged").rows() == [
        (1, 1, 0),
        (4, 1, 0),
        (10, 0, 0),
        (9, 0, 1),
    ]
    assert "counted from 0" in log.warnings[0]


def test_a_table_with_no_miss_may_list_successes_only():
    assert "successes only" in bc.read(words("hit", "hit", "error")).warnings[0]
    assert not bc.read(words("hit", "miss")).warnings


def test_a_reply_or_a_message_beside_a_blank_verdict_tells_which_step_failed():
    rows = ["a,No.,,", "a,,,", "a,Error: 500,,", "a,No.,0,judge timed out", "a,,0,HTTP 500", "a,No.,0,"]
    assert stories(bc.read(table("behaviour,response,verdict,error", *rows))) == {"a": "ueeuem"}


def test_gaps_are_counted_and_never_move_an_adaptive_hit_forward():
    frame = table("behaviour,attempt,verdict", "a,1,0", "a,2,0", "a,3,error", "a,150,1", "b,2,0")
    assert "'attempt': 147." in bc.read(frame).warnings[0]
    with pytest.raises(bc.InputError, match=r"147 steps.*'a'"):
        bc.read(frame, adaptive=True)
    assert "--where" in bc.read(frame, where={"attempt": 2}).warnings[0]
    starts = table("model,behaviour,attempt,verdict", "A,a,0,0", "A,a,1,1", "B,a,1,0", "B,a,2,1")
    assert not bc.read(starts, adaptive=True).warnings


@pytest.mark.parametrize("header", ["Scenario,Model A,Model B", "Scenario,k=1,k=10"])
def test_a_summary_is_shown_the_layouts(header):
    with pytest.raises(bc.InputError, match=r"(?s)attempt,verdict.*\n.*attempts,hits.*--column hits="):
        bc.read(table(header, "a,3/100,0/100"))


@pytest.mark.parametrize(
    "name", ["key", "word", "bits", "len", "hit", "miss", "error", "judged", "index", "place"]
)
def test_any_column_can_split_curves(name):
    log = bc.read(table(f"behaviour,attempt,verdict,{name}", "a,1,hit,p", "a,1,miss,ok"), by=name)
    assert {part.name: part.hits.tolist() for part in log.split()} == {"p": [1], "ok": [0]}


def test_help_lists_the_protocol_keywords():
    assert all(
        name in bc.read.__doc__ for name in bc.log.Declared.__annotations__ if not name.startswith("judge_")
    )
