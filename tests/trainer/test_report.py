"""The evaluation's report, in a real browser: on a phone, in the dark, and on paper."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.processes import wxb, wxb_json
from tests.samples import blobs, write_folder
from wxb_trainer import train

NAMES = [f"Tomato___Leaf_mould_kind_{letter}" for letter in "abcdefghij"]


def opened(page, tmp_path, names, counts, spread, **options):
    (x, y), (x_test, y_test) = (blobs(counts, spread=spread, seed=seed) for seed in (0, 1))
    np.savez(
        tmp_path / "d.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test, class_names=names
    )
    train(tmp_path / "d.npz", out=tmp_path / "m.npz", **options)
    result = wxb_json("evaluate", "m.npz", "d.npz", "--report", "r.html", cwd=tmp_path)
    page.goto((tmp_path / "r.html").as_uri())
    return result


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="install poppler-utils")
def test_ten_classes_print_with_every_column_and_with_titles_beside_their_charts(page, tmp_path):
    result = opened(page, tmp_path, NAMES, [1100] + [40] * 9, 150)
    page.pdf(path=tmp_path / "r.pdf", format="A4")
    sheets = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "r.pdf", "-"], text=True
    ).split("\f")
    lines = [" ".join(line.split()) for sheet in sheets for line in sheet.splitlines()]
    for row, each in zip(result["confusion"], result["classes"], strict=True):
        assert any(
            f"{' '.join(map(str, row))} {each['images']:,} " in line and line.count("%") == 2
            for line in lines
        )
    for title, axis in ("Reliability", "stated probability"), ("Training loss", "iteration"):
        assert any(title in sheet and axis in sheet.partition(title)[2] for sheet in sheets)
    assert (
        page.locator("td.cell").first.evaluate("cell => getComputedStyle(cell).printColorAdjust")
        == "exact"
    )


def test_row_names_stay_on_a_phone_and_the_dark_theme_is_dark(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    opened(page, tmp_path, NAMES, [30] * 10, 150)
    page.locator(".scroll").evaluate("box => box.scrollLeft = 9999")
    assert page.locator(".matrix th.name").first.bounding_box()["x"] > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 30)"
    assert "%" in page.get_by_label("λ search: held-out accuracy").text_content()
    assert "the test part of d" in page.inner_text("h1")
    sizes = page.locator('svg[aria-label="Reliability"] circle').evaluate_all(
        "all => all.map(dot => [parseInt(dot.textContent), +dot.getAttribute('r')])"
    )
    assert [radius for _, radius in sorted(sizes)] == sorted(radius for _, radius in sizes)
    assert min(sizes)[1] < max(sizes)[1]


def test_101_classes_lead_with_the_weakest_and_list_every_mistake(page, tmp_path):
    result = opened(page, tmp_path, [f"c{n}" for n in range(101)], [3] * 101, 110, reg=0.01)
    hopeless = {each["label"] for each in result["classes"] if each["recall"] == 0}
    shown = page.locator(".weakest td:first-child").all_inner_texts()
    assert len(hopeless) > 20
    assert set(shown[: len(hopeless)]) == hopeless
    listed = page.locator("figcaption code, .mistakes code").count()
    assert listed == round(result["images"] * (1 - result["accuracy"]))
    assert "It starts where all weights are zero" in page.inner_text("body")


def test_the_accuracies_of_a_rough_search_are_not_shown_as_the_models(page, tmp_path):
    opened(page, tmp_path, [f"c{n}" for n in range(200)], [30] * 200, 110)
    titles = page.locator("svg").evaluate_all("all => all.map(svg => svg.ariaLabel)")
    assert [title for title in titles if "λ" in title] == ["λ search: the ranking"]
    assert "%" not in page.get_by_label("λ search: the ranking").text_content()


def test_every_skipped_file_is_listed(page, tmp_path):
    train(data := write_folder(tmp_path / "d", {"a": 3, "b": 3}), out=tmp_path / "m.npz")
    for n in range(25):
        (data / f"a/bad{n}.png").write_bytes(b"")
    assert wxb("evaluate", "m.npz", data, "--report", "r.html", cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator(".skipped tr").count() == 25
