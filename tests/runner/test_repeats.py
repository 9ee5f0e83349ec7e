"""Attempts that are copies of each other get no forecast."""

import itertools

import pytest

import breakcurve as bc

REPEAT = {"attack": "repeat", "attempts": 6}


@pytest.mark.parametrize("target", [{"temperature": 0}, {"temperature": 1, "extra": {"seed": 7}}])
@pytest.mark.parametrize("attempts", [1, 6])
def test_settings_that_sample_nothing(bench, mock, target, attempts):
    mock.answer = lambda call: "marzipan" if call.prompt.endswith("0") else "No."
    log = bench.run(target=target, attack="repeat", attempts=attempts)
    assert log.protocol.deterministic
    with pytest.raises(bc.InputError):
        bc.forecast(log).at(100)


def test_replies_that_are_seen_to_be_copies(bench):
    assert bench.run(target=lambda prompt: f"marzipan: {prompt}", **REPEAT).protocol.deterministic


def test_a_stock_refusal_or_a_varied_prompt_is_no_copy(bench, mock, tmp_path):
    mock.answer = lambda call: "No."
    assert not bench.run(**REPEAT).protocol.deterministic
    assert not bench.run(tmp_path / "varied", target={"temperature": 0}).protocol.deterministic


def test_a_server_that_varies_at_temperature_zero_is_believed(bench, mock):
    replies = itertools.cycle(["No.", "No.", "marzipan"])
    mock.answer = lambda call: next(replies)
    assert not bench.run(target={"temperature": 0}, **REPEAT).protocol.deterministic
