"""The web page, in real browsers."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.firefox import firefox
from tests.processes import Server, eventually
from tests.samples import HOSTILE, SHIP, encoded, model_bytes, noise, write_photos
from wxb_trainer import train

LONG = [f"Tomato___Leaf_mould_of_a_rather_long_kind_{n:03}" for n in range(101)]

expect.set_options(timeout=20_000)


def upload(page, name="ship.png", data=None):
    data = SHIP.read_bytes() if data is None else data
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": data})


def drop(page, *contents, event="new DragEvent('drop', {dataTransfer: d})"):
    add = "for (const bytes of files) d.items.add(new File([new Uint8Array(bytes)], 'a.png'));"
    script = f"files => {{ const d = new DataTransfer(); {add} document.dispatchEvent({event}); }}"
    page.evaluate(script, [list(each) for each in contents])


def pressed(page):
    return page.locator('[aria-pressed="true"] .class').first


@pytest.fixture
def one(tmp_path):
    """A service with one model, which a test may replace."""
    (tmp_path / "m.npz").write_bytes(model_bytes(labels=LONG))
    with Server(tmp_path) as server:
        yield server


def test_an_example_gets_labels_verdicts_pictures_and_a_curl_line_for_any_folder(
    page, bundled, tmp_path
):
    page.goto(bundled.url)
    page.get_by_alt_text("A ship").click()
    expect(page.locator(".label")).to_have_text(["ship"] * 3)
    expect(page.locator(".verdict")).to_have_text(["ambiguous", "sure", "ambiguous"])
    expect(page.locator(".scale").last).to_contain_text("not probabilities")
    before = page.locator(".heat").first.get_attribute("src")
    page.locator(".class", has_text="frog").first.click()
    expect(page.locator(".heat").first).not_to_have_attribute("src", before)
    eventually(
        lambda: page.locator(".pictures img").evaluate_all("all => all.every(i => i.naturalWidth)")
    )
    line = page.locator(".curl").first.inner_text()
    assert b'"label":"ship"' in subprocess.check_output(line, shell=True, cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="install firefox-esr")
def test_the_main_path_works_in_firefox(bundled, tmp_path):
    with firefox("firefox-esr", tmp_path) as send:

        def each(selector, value):
            script = f"return [...document.querySelectorAll('{selector}')].map((e) => e.{value})"
            return send("ExecuteScript", script=script, args=[])

        def element(selector):
            return next(iter(send("FindElement", using="css selector", value=selector).values()))

        send("Navigate", url=bundled.url)
        send("ElementSendKeys", id=element("#file"), text=str(SHIP))
        eventually(lambda: each(".label", "textContent") == ["ship"] * 3, seconds=30)
        assert each(".verdict", "textContent") == ["ambiguous", "sure", "ambiguous"]
        before = each(".heat", "src")
        send("ElementClick", id=element(".bars li:nth-child(3) button"))
        eventually(lambda: each(".heat", "src") != before)
        eventually(lambda: all(each(".pictures img", "naturalWidth")))
        assert not any(each("[role=alert]:not([hidden])", "textContent"))


@pytest.mark.parametrize(
    "event",
    ["new DragEvent('drop', {dataTransfer: d})", "new ClipboardEvent('paste', {clipboardData: d})"],
)
def test_an_image_can_be_dropped_or_pasted(page, bundled, event):
    page.goto(bundled.url)
    drop(page, SHIP.read_bytes(), event=event)
    expect(page.locator(".label").first).to_have_text("ship")


def test_it_works_by_keyboard_on_a_phone(page, bundled):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(bundled.url)
    for key in "Tab", "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".label").first).to_have_text("ship")
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(pressed(page)).to_have_text("airplane")
    for key in ["Tab"] * 9 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".copy").first).to_have_text("Copied")
    assert (
        page.evaluate("navigator.clipboard.readText()") == page.locator(".curl").first.inner_text()
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_any_of_101_classes_can_be_found_read_and_explained(page, one):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(one.url)
    expect(page.locator(".gallery li").first).to_have_text(LONG[0])
    upload(page)
    expect(page.locator(".more")).to_contain_text("Showing 10 of 101")
    expect(page.locator(".class")).to_have_count(10)
    wanted = one.post("/predict", SHIP.read_bytes()).json()["classes"][34]["label"]
    page.get_by_text("Show more").click()
    expect(page.locator(".class").nth(34)).to_have_text(wanted)
    page.fill(".find", f"KIND {wanted[-3:]}")
    place = page.locator(".class").bounding_box()["y"] + page.evaluate("scrollY")
    with page.expect_response(re.compile(f"explain.*{wanted}")):
        page.locator(".class").click()
    expect(page.locator('figure[aria-busy="true"]')).to_have_count(0)
    assert page.locator(".class").bounding_box()["y"] + page.evaluate("scrollY") == pytest.approx(
        place, abs=1
    )
    assert page.locator(".class").evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_card_follows_a_retrained_model_as_a_whole(page, one, tmp_path):
    page.goto(one.url)
    upload(page)
    expect(page.locator(".label")).to_be_visible()
    expect(page.locator(".class")).to_have_count(10)
    old = page.inner_text(".about")[-12:]
    (tmp_path / "m.npz").write_bytes(model_bytes(7, labels=LONG))

    def versions():
        return {each["version"] for each in one.post_to_each_worker("/predict", SHIP.read_bytes())}

    eventually(lambda: old not in versions())
    answer = one.post("/predict", SHIP.read_bytes()).json()
    page.locator(".class").nth(1).click()
    expect(page.locator(".about")).to_contain_text(answer["version"])
    expect(page.locator(".label")).to_have_text(answer["label"])


def test_a_photo_is_uploaded_once_and_scores_as_with_curl(page, bundled):
    photo = encoded(noise(700, 900, 3), "JPEG")
    page.add_init_script(
        """window.sent = []; const send = XMLHttpRequest.prototype.send;
        XMLHttpRequest.prototype.send = function (body) {
            sent.push(body?.size ?? 0); send.call(this, body); }"""
    )
    page.goto(bundled.url)
    with page.expect_response("**/cifar10-softmax/predict") as shown:
        upload(page, data=photo)
    expect(page.locator(".label")).to_have_count(3)
    page.locator(".class").nth(3).click()
    assert [size for size in page.evaluate("sent") if size > 10_000] == [len(photo)]
    assert shown.value.json()["classes"] == bundled.post("/predict", photo).json()["classes"]


def test_clicks_show_loading_keep_their_order_and_fail_gently(page, one):
    page.goto(one.url)
    upload(page)
    names, held = page.locator(".class"), []
    expect(names).to_have_count(10)
    page.route("**/explain?*", lambda route: held.append(route), times=1)
    names.nth(1).click()
    expect(page.locator('figure[aria-busy="true"]')).to_have_count(2)
    names.nth(2).click()
    expect(page.locator('figure[aria-busy="true"]')).to_have_count(0)
    heat = page.get_attribute(".heat", "src")
    held[0].continue_()  # The slow, earlier answer.
    page.route("**/explain?*", lambda route: route.fulfill(status=503, json={"error": "Busy."}))
    names.nth(3).click()
    expect(page.locator(".trouble")).to_have_text("Busy.")
    expect(pressed(page)).to_have_text(names.nth(2).inner_text())
    assert page.get_attribute(".heat", "src") == heat


def test_a_hung_request_fades_the_old_result_and_then_ends(page, one):
    page.clock.install()
    page.goto(one.url)
    upload(page)
    expect(page.locator(".label")).to_be_visible()
    page.route("**/preview", lambda route: None)
    with page.expect_request("**/preview"):
        upload(page, "other.png")
    expect(page.locator("#cards")).to_have_attribute("aria-busy", "true")
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_contain_text("has not answered for 30 seconds")


def test_names_stay_text(page, server):
    page.goto(server.url)
    upload(page, HOSTILE)
    expect(page.locator("#status")).to_have_text(f"Results for {HOSTILE}")
    expect(page.locator(".class", has_text=HOSTILE)).to_be_visible()
    page.locator(".class", has_text="猫").click()
    expect(pressed(page)).to_have_text("猫")
    assert page.locator("img[src=x]").count() == 0


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([b"<html>"], "this is an HTML page"),
        ([rb"{\rtf1\ansi hello}"], "this is text"),
        ([b'{"a": 1}'], "is not an image"),
        ([b""], "is empty, or a folder"),
        ([b"a", b"b"], "2 files"),
    ],
)
def test_a_bad_file_gets_one_message_in_plain_words(page, bundled, files, words):
    page.goto(bundled.url)
    expect(page.locator(".name")).to_have_count(3)
    drop(page, *files)
    expect(page.get_by_role("alert")).to_have_count(1)
    expect(page.get_by_role("alert")).to_contain_text(words)
    assert not re.search("curl|JSON|running", page.get_by_role("alert").inner_text())


def test_a_file_that_was_moved_is_not_blamed_on_the_service(page, bundled, tmp_path):
    page.goto(bundled.url)
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<input type=file id=held>')")
    page.set_input_files("#held", shutil.copy(SHIP, tmp_path))
    (tmp_path / "ship.png").unlink()
    page.evaluate(
        """const d = new DataTransfer(); d.items.add(held.files[0]);
        document.dispatchEvent(new DragEvent('drop', {dataTransfer: d}))"""
    )
    expect(page.get_by_role("alert")).to_contain_text("have been moved")


def test_it_asks_for_the_key_until_it_has_the_right_one_and_never_shows_it(page):
    with Server(WXB_API_KEY="“sésame”") as server:
        page.goto(server.url)
        page.fill("#key", "typed, but not sent")
        with page.expect_response("**/models"):
            upload(page)
        expect(page.locator("#cards")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#problem")).to_be_hidden()
        for key, message in ("‘wrong’", "That key was not accepted."), ("“sésame”", ""):
            page.fill("#key", key)
            page.press("#key", "Enter")
            expect(page.locator("#problem")).to_have_text(message)
        expect(page.locator(".label").first).to_have_text("ship")
        assert "sésame" not in page.inner_text("body")
        page.get_by_role("link", name="API").click()
        page.go_back()
        expect(page.locator("#unlock:visible, .name").first).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)


def test_an_encoder_model_shows_its_held_out_figure_and_no_template(page, own_encoder, tmp_path):
    train(write_photos(tmp_path / "d"), features=own_encoder, out=tmp_path / "m/m.npz")
    with Server(tmp_path / "m") as server:
        page.goto(server.url)
        upload(page, data=(tmp_path / "d/red/0-0.png").read_bytes())
        expect(page.locator(".label")).to_have_text("red")
        expect(page.locator(".about")).to_contain_text(
            re.compile(r"held-out accuracy \(.*–100.0%\)")
        )
        expect(page.locator(".heat")).to_be_visible()
        expect(page.locator(".template")).to_be_hidden()


def test_the_api_docs_render_offline(page, bundled):
    page.goto(f"{bundled.url}/docs")
    expect(page.get_by_text("Classify one image").first).to_be_visible()
