import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from app.clinic import HOSTILE, LONG_NAME
from hyperderm import load
from hyperderm.app.server import MAX_UPLOAD_BYTES
from hyperderm.prediction import Predictor
from hyperderm.prediction.page import writing_page
from hyperderm.settings import Machine
from prediction.models import untrained

expect.set_options(timeout=120_000)

DROP = """async ([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
SPILLING = """() => [...document.querySelectorAll("article, article :is(h3, ol, p, header)")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).length"""


@contextmanager
def opened(chromium, address, width=1280):
    """A page that must ask for nothing from elsewhere, and run into no error."""
    page, requests, complaints = chromium.new_page(), [], []
    page.set_viewport_size({"width": width, "height": 800})
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(address)
    yield page
    page.close()
    assert all(each.startswith((address, "data:")) for each in requests)
    assert not complaints


@pytest.fixture(scope="module")
def written(app, clinic_photos, tmp_path_factory):
    """The page of `predict --html`, and the answers on it."""
    predictor, file = load(app.model, device="cpu"), tmp_path_factory.mktemp("page") / "p.html"
    answers = predictor.stream(clinic_photos, explain=True)
    return file.as_uri(), list(writing_page(file, answers, predictor, "a model"))


def names_in(page, within="main"):
    return page.locator(f"{within} .name").all_inner_texts()


def check_layout(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SPILLING) == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_leads_with_the_count_and_the_most_urgent(chromium, written, width):
    address, answers = written
    by_urgency = sorted(answers, key=lambda each: -(each.p_malignant or 0))
    referred = [each for each in by_urgency if each.refer]
    strange = [each for each in by_urgency if each.unfamiliar and not each.refer]
    unread = [each for each in answers if each.error]
    rest = [each for each in by_urgency if each.refer is False and not each.unfamiliar]
    assert referred and strange and rest and len(unread) == 3
    with opened(chromium, address, width) as page:
        assert page.locator("h1").inner_text() == (
            f"{len(referred)} of 33 pictures to refer; {len(strange) + 3} to judge yourself"
        )
        in_order = [each.image.rpartition("/")[2] for each in referred + strange + unread + rest]
        assert names_in(page) == in_order
        assert {f"{HOSTILE}.png", LONG_NAME} < set(in_order)
        assert page.locator(".class").first.inner_text().startswith(HOSTILE)
        assert page.locator("#unread .reason").first.inner_text() == "cut off or damaged"
        assert page.locator(".threshold", has_text="meets").count() == len(referred)
        assert not re.search(r"\b(node|label|any)\b", page.inner_text("body"), re.I)
        assert page.locator("article").first.bounding_box()["y"] < 600
        fill = "bar => getComputedStyle(bar).backgroundColor"
        urgent, other = (
            page.locator(f"{row} .bar span").first.evaluate(fill)
            for row in ("li.urgent", "li:not(.urgent)")
        )
        assert urgent != other
        expect(page.locator("figure.heat").first).to_be_hidden()
        page.get_by_label("Show where the model looked").check()
        expect(page.locator("figure.heat").first).to_be_visible()
        check_layout(page, width)


def test_sixty_pictures_print_on_a_few_pages(chromium, clinic_photos, tmp_path):
    predictor = Predictor(untrained(), Machine(device="cpu"))
    answers = predictor.stream([clinic_photos] * 2, explain=True)
    list(writing_page(tmp_path / "p.html", answers, predictor, "a model"))
    with opened(chromium, (tmp_path / "p.html").as_uri()) as page:
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 8


def test_the_app_gives_the_cards_of_predict(chromium, app, written, clinic_photos):
    def cards(page):
        return [text.split() for text in page.locator("article").all_inner_texts()]

    with opened(chromium, written[0]) as page:
        summary, wanted = page.inner_text("#summary"), cards(page)
    with opened(chromium, app.address) as page:
        assert str(app.model) in page.inner_text(".about")
        assert "Research use only" in page.inner_text(".notice")
        expect(page.locator("h1")).to_be_hidden()
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose photographs").click()
        chooser.value.set_files(sorted(clinic_photos.iterdir()))
        expect(page.locator("article")).to_have_count(33)
        assert (page.inner_text("#summary"), cards(page)) == (summary, wanted)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            check_layout(page, width)


def test_dropping_more_and_clearing(chromium, app, clinic_photos, tmp_path):
    with (tmp_path / "huge.tif").open("wb") as huge:
        huge.truncate(MAX_UPLOAD_BYTES + 1)
    with opened(chromium, app.address) as page:
        page.set_input_files("#files", tmp_path / "huge.tif")
        expect(page.locator("#unread h3")).to_contain_text("larger than 100 MB")
        expect(page.locator("h1")).to_have_text("0 of 1 picture to refer; 1 to judge yourself")

        page.evaluate(DROP, ["dropped.png", list((clinic_photos / "0.png").read_bytes())])
        expect(page.locator("article")).to_have_count(2)
        assert names_in(page, ".latest") == ["dropped.png"]

        page.get_by_role("button", name="Clear").click()
        expect(page.locator("article")).to_have_count(0)
        expect(page.locator("h2:visible")).to_have_count(0)


def test_details_go_with_the_next_pictures_only(chromium, app, clinic_photos):
    def patients():
        return sorted(page.locator(".patient").all_inner_texts())

    with opened(chromium, app.address, 390) as page:
        page.get_by_label("Age").fill("450")
        page.set_input_files("#files", clinic_photos / "0.png")
        expect(page.locator("#age:invalid")).to_be_focused()

        page.get_by_label("Age").fill("45")
        page.get_by_label("Sex").select_option("female")
        page.get_by_label("Body site").select_option("head/neck")
        page.set_input_files("#files", clinic_photos / "1.png")
        page.set_input_files("#files", clinic_photos / "2.png")
        expect(page.locator("#progress")).to_be_empty()
        assert patients() == ["Age 45, female, head/neck", "No age, sex or body site given"]

        page.get_by_label("Age").fill("0")
        page.set_input_files("#files", clinic_photos / "2.png")
        expect(page.locator("#progress")).to_be_empty()
        assert patients() == ["Age 0; no sex or body site given", "Age 45, female, head/neck"]


def test_a_dropped_folder_gives_its_pictures_by_path(chromium, app, clinic_photos, tmp_path):
    (tmp_path / "visit" / "arm").mkdir(parents=True)
    for name in ("visit/arm/a.png", "visit/.DS_Store"):
        (tmp_path / name).write_bytes((clinic_photos / "0.png").read_bytes())
    with opened(chromium, app.address) as page:
        mouse = page.context.new_cdp_session(page)
        data = {"items": [], "files": [str(tmp_path / "visit")], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            mouse.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})
        expect(page.locator("article img").first).to_be_visible()
        expect(page.locator("#progress")).to_be_empty()
        assert names_in(page) == ["visit/arm/a.png"]


def test_a_picture_that_cannot_reach_the_app_gets_a_card(chromium, app, clinic_photos):
    page = chromium.new_page()
    page.goto(app.address)
    page.context.set_offline(True)
    page.set_input_files("#files", clinic_photos / f"{HOSTILE}.png")
    expect(page.locator("#unread h3")).to_contain_text("the app has stopped")
    assert names_in(page) == [f"{HOSTILE}.png"]
