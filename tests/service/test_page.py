"""The web page, in real Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.processes import Server
from tests.samples import HOSTILE, SHIP


def upload(page, name="ship.png", data=None):
    file = {"name": name, "mimeType": "image/png", "buffer": data or SHIP.read_bytes()}
    page.set_input_files("#file", file)


def test_an_upload_gets_every_models_label_pictures_and_curl_line(page, bundled):
    page.goto(bundled.url)
    upload(page)
    expect(page.locator(".label")).to_have_text(["ship"] * 3)
    expect(page.locator(".scale").last).to_contain_text("not probabilities")
    assert page.locator(".pictures img").evaluate_all("all => all.every(i => i.naturalWidth)")
    line = page.locator(".curl").first.inner_text()
    assert b'"label":"ship"' in subprocess.check_output(line, shell=True, cwd=SHIP.parent)


@pytest.mark.parametrize(
    "event",
    ["new DragEvent('drop', {dataTransfer: d})", "new ClipboardEvent('paste', {clipboardData: d})"],
)
def test_an_image_can_be_dropped_or_pasted(page, bundled, event):
    page.goto(bundled.url)
    script = (
        "const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'a.png'));"
    )
    page.evaluate(
        f"bytes => {{ {script} document.dispatchEvent({event}); }}", list(SHIP.read_bytes())
    )
    expect(page.locator(".label").first).to_have_text("ship")


def test_it_works_by_keyboard_on_a_phone(page, bundled):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(bundled.url)
    for key in "Tab", "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".label").first).to_have_text("ship")
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".template-caption").first).to_have_text("Template: airplane")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_names_stay_text(page, server):
    page.goto(server.url)
    upload(page, HOSTILE)
    expect(page.locator("#status")).to_have_text(f"Results for {HOSTILE}")
    expect(page.locator(".class", has_text=HOSTILE)).to_be_visible()
    page.locator(".class", has_text="猫").click()
    expect(page.locator(".template-caption").first).to_have_text("Template: 猫")
    assert page.locator("img[src=x]").count() == 0


def test_errors_are_in_plain_words(page, bundled):
    page.goto(bundled.url)
    upload(page, data=b"<html>")
    expect(page.get_by_role("alert").first).to_contain_text("this is an HTML page")


def test_it_asks_for_the_key_and_never_shows_it(page):
    with Server(WXB_API_KEY="opensesame") as server:
        page.goto(server.url)
        for key in "wrong", "opensesame":
            page.fill("#key", key)
            page.keyboard.press("Enter")
            expect(page.locator("#problem")).to_have_text(
                "That key was not accepted." * (key == "wrong")
            )
        upload(page)
        expect(page.locator(".label").first).to_have_text("ship")
        assert "opensesame" not in page.inner_text("body")


def test_the_api_docs_render_offline(page, bundled):
    page.goto(f"{bundled.url}/docs")
    expect(page.get_by_text("Classify one image").first).to_be_visible()
