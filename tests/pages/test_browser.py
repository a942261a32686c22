"""The page, in a real browser."""

import shutil

import pytest

from glassgrad.explanation.outputs import save

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
RED = '.circuit .node text[fill="#c4161c"]'


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page offline. It must ask for no other file, and raise no error or dialog."""
    path, troubles, contexts = tmp_path / "page.html", [], []

    def open_page(*parts, **options):
        save(parts, path)
        contexts.append(browser.new_context(offline=True, reduced_motion="reduce", **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url == path.as_uri() or troubles.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not troubles


def lit(page, kind):
    """The first word on each lit part."""
    found = page.locator(f".lit.{kind}").all()
    return {part.locator('text[fill="#1c2430"]').first.text_content().strip() for part in found}


def current(page):
    return page.locator(".card[aria-current] .label").all_inner_texts()


def visible_gradients(page):
    script = "all => all.filter(x => getComputedStyle(x).opacity > 0).map(x => x.textContent)"
    return sorted(page.eval_on_selector_all(RED, script))


def test_buttons_and_keys_light_each_gate_with_its_wires(visit, explained):
    page = visit(explained("circuit"))
    assert (current(page), lit(page, "gate"), len(visible_gradients(page))) == ([], set(), 9)

    page.get_by_role("button", name="Next").click()
    assert current(page) == ["Forward 1"]
    assert (lit(page, "gate"), lit(page, "wire")) == ({"+"}, {"x", "y", "h"})
    assert page.locator(".lit.edge").count() == 3
    assert visible_gradients(page) == []

    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert current(page) == ["Backward 2"]
    assert (lit(page, "gate"), lit(page, "wire")) == ({"×"}, {"h", "z", "f"})
    assert visible_gradients(page) == ["1", "3", "3", "−4", "−4"]  # x and y have none yet
    assert page.eval_on_selector(".lit.edge path", "x => getComputedStyle(x).stroke") == (
        "rgb(196, 22, 28)"
    )

    page.get_by_role("button", name="Back").click()
    page.keyboard.press("ArrowLeft")
    assert current(page) == ["Forward 2"]
    for key in ("End", "ArrowRight"):
        page.keyboard.press(key)
    assert (current(page), len(visible_gradients(page))) == (["Backward 3"], 9)
    page.keyboard.press("Escape")
    page.locator(".gate").first.click()
    assert current(page) == ["Forward 1"]


EVERY_STEP = """() => [...document.querySelectorAll(".card")].flatMap((card) => {
    document.querySelector("#next").click();
    const frame = document.querySelector(".circuit").getBoundingClientRect();
    const inSight = (part, top, bottom) => {
        const box = part.getBoundingClientRect();
        const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
        return 0 < x && x < innerWidth && top < y && y < bottom;
    };
    const lit = [...document.querySelectorAll(".lit.node")];
    const gates = lit.filter((part) => part.matches(".gate"));
    const isFine = frame.top >= 0 && card.ariaCurrent
        && (gates.length ? gates : lit).some((part) => inSight(part, frame.top, frame.bottom))
        && inSight(card.querySelector("header"), frame.bottom, innerHeight);
    return isFine ? [] : [card.querySelector(".label").textContent];
})"""


@pytest.mark.parametrize("lesson", ["delivery", "pendulum"])
def test_on_a_phone_each_formula_is_in_sight_with_its_gate(visit, lesson, request):
    page = visit(request.getfixturevalue(lesson), **PHONE)
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    assert page.locator(".card").count() > 10
    assert page.evaluate(EVERY_STEP) == []


def test_print_shows_everything_and_no_buttons(visit, delivery):
    page = visit(delivery, viewport={"width": 700, "height": 1000})
    everything = visible_gradients(page)
    page.keyboard.press("ArrowRight")
    page.emulate_media(media="print")
    assert visible_gradients(page) == everything
    assert not page.locator("nav").is_visible()
    assert page.locator(".circuit svg").bounding_box()["width"] <= 700


def test_without_javascript_it_is_a_whole_handout(visit, explained):
    explanation = explained("nudge")
    page = visit(explanation, explanation.nudge("b"), java_script_enabled=False)
    assert page.locator(".card:visible").count() == page.locator(".card").count() == 7
    assert not page.locator("nav").is_visible()
    assert page.locator("mfrac").first.bounding_box()["height"] > 30  # built up, not run together
    assert page.locator(".picture img").bounding_box()["height"] > 300
    assert "44.0006" in page.locator("main").text_content()


def test_names_and_source_stay_text(visit, odd_names):
    page = visit(odd_names)
    assert page.title().startswith("</title><i>f")
    assert "<script>alert(2)" in page.locator("code").first.inner_text()
    assert page.locator("img, b, i").count() == 0
    assert page.locator("script").count() == 1
    assert page.evaluate(EVERY_STEP) == []
