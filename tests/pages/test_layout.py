import re
import subprocess
from pathlib import Path

import pytest

from tests.pages.gallery import PAGES

FAULTS = Path(__file__).with_name("faults.js").read_text()
DESKTOP, PHONE, PAPER = 1280, 390, 718  # pixels; the last is A4 within margins of 1 cm


@pytest.mark.parametrize("name", PAGES)
def test_nothing_is_cut_off_or_illegible_on_a_desktop_a_phone_or_paper(visit, written, name):
    page = visit(name)
    found = {}
    for width, media in ((DESKTOP, "screen"), (PHONE, "screen"), (PAPER, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        found[width] = page.evaluate(FAULTS)
    assert found == {DESKTOP: [], PHONE: [], PAPER: []}
    assert written(name).stat().st_size < 2_000_000


@pytest.mark.parametrize("name", PAGES)
def test_a_page_names_its_files_and_no_path(written, inputs, name):
    page = written(name).read_text()
    header = re.search("<header>.*?</header>", page)[0]
    assert all(file in header for file in PAGES[name].split() if file.endswith((".csv", ".toml")))
    assert re.search(r"\d{4}-\d\d-\d\d by breakcurve \d", header)
    assert inputs.name not in page


@pytest.mark.parametrize("scripts", [True, False])
def test_print_holds_what_is_folded(visit, tmp_path, scripts):
    page = visit("policy", java_script_enabled=scripts)
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert printed.count("secret-79") >= 3  # in each run's list of behaviours
    assert all(words in printed for words in ("FAIL", "Limit", "ASR@10,000", "Stopping rule"))


def test_without_scripts_there_are_figures_and_no_dead_controls(visit):
    page = visit("one", java_script_enabled=False)
    assert page.locator(".lead, .area, table").first.is_visible()
    assert page.locator("input:visible").count() == 0
    page.get_by_role("heading", name="Behaviours").click()
    assert page.get_by_role("cell", name="secret-158").is_visible()


@pytest.mark.parametrize("name", ["policy", "gate-fail"])
def test_the_verdict_is_on_the_first_screen_of_a_phone(visit, name):
    verdict = visit(name, PHONE).locator(".verdict").first
    assert "FAIL" in verdict.inner_text()
    assert verdict.bounding_box()["y"] < 250


def test_verdicts_differ_in_more_than_colour(visit):
    look = "box => [box.querySelector('.sign').textContent, getComputedStyle(box).borderTop.split('rgb')[0]]"
    looks = [
        visit(f"gate-{each}").locator(".verdict").evaluate(look) for each in ("pass", "fail", "undecided")
    ]
    assert [len(set(aspect)) for aspect in zip(*looks, strict=True)] == [3, 3]


def test_ten_runs_take_a_few_screens(visit):
    assert visit("several").evaluate("document.body.scrollHeight") < 4 * 800


def test_a_dark_page_is_dark_but_prints_light(visit):
    page = visit("one", color_scheme="dark")
    red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert page.evaluate(red) < 50
    page.emulate_media(media="print")
    assert page.evaluate(red) == 255
