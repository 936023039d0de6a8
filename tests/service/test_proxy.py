"""Behind the docs' own nginx block, and called from pages of other origins."""

import re
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

import wxb
from tests.mock_http import serving
from tests.processes import Server, eventually
from tests.samples import ROOT, SHIP, encoded, noise
from wxb_service import create_app

PHOTO = encoded(noise(1000, 1000, 3))


@pytest.fixture(scope="module")
def proxy(bundled, tmp_path_factory):
    """/wxb/ is as the docs have it, and /plain/ as nginx has it by default."""
    if not shutil.which("nginx"):
        pytest.skip("install nginx")
    [block] = re.findall(
        r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL
    )
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    scratch = "".join(
        f"{kind}_temp_path {folder};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "conf").write_text(
        f"""daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{ access_log off; {scratch} server {{ listen 127.0.0.1:{port};
        {block.replace("http://127.0.0.1:8000", bundled.url)}
        location /plain/ {{ proxy_pass {bundled.url}/; }}
        location /old/ {{ rewrite ^/old/(.*) /wxb/$1 permanent; }}
        location /kept/predict {{ return 308 /wxb/predict; }} }} }}"""
    )

    def is_up():
        with suppress(OSError):
            return requests.get(f"http://127.0.0.1:{port}/wxb/readyz", timeout=5).ok

    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "conf"]) as nginx:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.terminate()


def test_the_documented_block_passes_photos_and_the_client_names_a_proxys_refusals(proxy):
    assert wxb.Client(f"{proxy}/wxb").predict(PHOTO).resized_from == (1000, 1000)
    assert wxb.Client(f"{proxy}/kept").predict(SHIP).label == "ship"
    for prefix, words in (
        ("plain", "A proxy in front.*too large"),
        ("old", "redirects to .*/wxb/predict"),
    ):
        with pytest.raises(wxb.ServiceError, match=words):
            wxb.Client(f"{proxy}/{prefix}").predict(PHOTO if prefix == "plain" else SHIP)


def test_the_page_and_the_api_docs_work_under_a_prefix(proxy, page):
    page.goto(f"{proxy}/wxb")
    page.get_by_alt_text("A ship").click()
    expect(page.locator(".label").first).to_have_text("ship")
    assert f"{proxy}/wxb/models/" in page.locator(".curl").first.inner_text()
    page.goto(f"{proxy}/wxb/docs/")
    page.locator('[data-path="/models/{name}/predict"]').click()
    expect(page.get_by_text("Give only this many classes")).to_be_visible()
    page.get_by_label("Request content type").select_option("multipart/form-data")
    page.set_input_files("input[type=file]", SHIP)
    with page.expect_response("**/predict") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.json()["label"] == "ship"
    page.get_by_label("Request content type").select_option("application/json")
    expect(page.locator("textarea")).to_have_value(re.compile("iVBOR"))
    with page.expect_response(f"{proxy}/wxb/models/cifar10-softmax/predict") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.json()["label"] == "ship"
    assert "null" not in page.inner_text(".responses-table:not(.live-responses-table)")
    assert page.locator('.opblock:has([data-path="/healthz"]) .authorization__btn').count() == 0


def test_only_the_named_origins_pages_can_read_answers(page):
    script = """([url, key]) =>
        fetch(url, {method: "POST", body: "x", headers: {Authorization: key}})
        .then((answer) => [answer.status, answer.headers.has("X-Request-ID")], () => "blocked")"""

    def blank(request):
        request.answer(200, b"<p>", {"Content-Type": "text/html"})

    with (
        serving(blank) as named,
        serving(blank) as other,
        Server("--cors-origin", f"{named}/", WXB_API_KEY="k") as server,
    ):
        for origin, key, expected in (
            (named, "k", [415, True]),
            (named, "x", [401, True]),
            (other, "k", "blocked"),
        ):
            page.goto(origin)
            assert page.evaluate(script, [f"{server.url}/predict", f"Bearer {key}"]) == expected


def test_by_default_no_origin_may_call(bundled):
    answer = bundled.get("/models", headers={"Origin": "https://example.com"})
    assert not [name for name in answer.headers if name.lower().startswith("access-control")]


@pytest.mark.parametrize(
    "settings", [{"max_images": -1}, {"timeout": 0}, {"cors_origin": "example.com"}]
)
def test_create_app_refuses_what_the_command_refuses(settings):
    with pytest.raises(wxb.WxbError, match=next(iter(settings))):
        create_app(**settings)
