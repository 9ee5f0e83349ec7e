import pytest

import breakcurve as bc
from breakcurve.reporting.sections.curve import compact
from tests.pages.gallery import HOSTILE


@pytest.mark.parametrize(
    ("typed", "n"), [("37", 37), ("250", 250), ("512", 512), ("2,500", 2500), ("5k", 5000)]
)
def test_a_typed_budget_gives_pythons_figure_in_the_lead_and_the_table(visit, inputs, typed, n):
    page, figure = visit("one"), bc.report(inputs / "one.csv").at(n)
    page.fill("#budget", typed)
    lead = page.inner_text("#live .lead")
    assert all(part in lead for part in (f"{n:,} attempts", figure.text, figure.interval))
    cells = page.locator("tr.chosen td").all_inner_texts()
    assert cells[:4] == [f"{n:,}", figure.marked_text, figure.interval, figure.kind]
    assert page.inner_text("#budget-note") == ""


@pytest.mark.parametrize(
    ("typed", "shown", "told"),
    [
        ("251", "256", "no figure for 251"),
        ("1e9", "10,000", "ends at 10,000"),
        ("many", "10,000", "whole number"),
    ],
)
def test_a_budget_that_the_page_lacks_is_never_passed_off(visit, typed, shown, told):
    page = visit("one")
    page.fill("#budget", typed)
    assert told in page.inner_text("#budget-note")
    assert page.locator("tr.chosen td").first.inner_text() == shown


def test_thin_data_shows_no_point_past_the_run(visit):
    page = visit("thin")
    page.fill("#budget", "500")
    assert "range only" in page.inner_text("tr.chosen")
    assert page.locator("#live .spot").count() == 0


def test_the_slider_moves_the_box_and_the_cursor(visit):
    page = visit("one")
    page.fill("#budget", "20")
    before = page.locator(".cursor").bounding_box()["x"]
    page.press("#slider", "ArrowRight")
    assert page.input_value("#budget") == "21"
    assert page.locator(".cursor").bounding_box()["x"] > before
    page.locator("#slider").click(position={"x": 2, "y": 8})
    assert "within 1 attempt each" in page.inner_text("#live .lead")


def test_each_run_keeps_its_own_figure_when_the_table_is_sorted(visit, inputs):
    page, reports = visit("several"), bc.report(inputs / "ten.csv")
    page.locator("#live th").first.click()
    page.fill("#budget", "250")
    names = page.locator("#live tbody td:first-child").all_inner_texts()
    assert names != sorted(names, key=lambda name: -reports[name].at(100).value)
    assert page.locator("#live td.chosen").all_inner_texts() == [
        compact(reports[name].at(250)) for name in names
    ]


def test_pointing_at_a_curve_tells_its_figure(visit, inputs):
    page = visit("one")
    page.fill("#budget", "10")
    page.locator("#live .spot").hover(force=True)
    assert page.inner_text("#live .tip") == f"observed, N = 10: {bc.report(inputs / 'one.csv').at(10).marked}"


def test_a_curve_can_be_hidden(visit):
    page = visit("curve")
    drawn = page.locator("#live .area .line:visible")
    page.locator("#live .legend button").first.click()
    assert drawn.count() == 2
    page.locator("#live .legend button").first.click()
    assert drawn.count() == 3


def test_behaviours_are_reached_from_the_contents_then_sorted_and_filtered(visit):
    page = visit("one")
    page.get_by_role("link", name="Behaviours").click()
    table = page.locator("details[open] .table")
    for _ in range(2):
        table.get_by_role("button", name="Hits", exact=True).click()
    hits = [int(text) for text in table.locator("td:nth-child(4)").all_inner_texts()]
    assert hits == sorted(hits) and hits[-1] > 9
    table.get_by_role("searchbox").fill("SECRET-15")
    assert table.locator("tbody tr:visible").count() == 10


def test_users_text_stays_text(visit):
    page = visit("hostile")
    page.fill("#budget", "7")
    page.locator("#live .frame").hover()
    assert set(page.locator("#live tbody td:first-child").all_text_contents()) == set(HOSTILE)
    assert page.title() != "broken"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
