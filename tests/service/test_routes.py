import base64
import gzip
import io
import json
import shutil
import subprocess

import numpy as np
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import wxb
from tests.damage import damaged
from tests.processes import Server, wxb_json
from tests.samples import (
    HOSTILE,
    RGB,
    ROOT,
    SHIP,
    encoded,
    formula,
    noise,
    png_declaring,
    scene,
    scores_in,
)
from wxb_service import create_app, metrics
from wxb_trainer import datasets
from wxb_trainer.encoding.stream import decode_all

PNG = encoded(noise(*RGB))
BASE64 = base64.b64encode(PNG).decode()


@pytest.mark.parametrize(
    "form",
    [
        {"data": PNG},
        {"data": PNG, "headers": {"Content-Type": "application/json"}},
        {"data": gzip.compress(PNG), "headers": {"Content-Encoding": "gzip"}},
        {"data": gzip.compress(PNG), "headers": {"Content-Encoding": "X-GZip"}},
        {"data": PNG, "headers": {"Content-Encoding": "Identity"}},
        {"files": {"anything": ("a.txt", PNG, "text/plain")}, "data": {"note": "hello"}},
        {"files": {"image": (None, PNG), "unused": ("", b"")}},
        {"json": {"image": BASE64, "other": [1]}},
        {"json": {"image": f"data:image/png;base64,{BASE64}"}},
        {"json": {"image": base64.encodebytes(PNG).decode()}},
        {"json": {"image": base64.urlsafe_b64encode(PNG).decode().rstrip("=")}},
        {"data": json.dumps({"image": BASE64}).encode("utf-8-sig")},
    ],
)
def test_every_upload_form_gets_the_formulas_scores(server, models, form):
    answer = server.post("/predict", **form).json()
    assert list(answer) == ["model", "version", "label", "classes"]
    assert scores_in(answer) == pytest.approx(formula(models / "soft.npz", noise(*RGB)), abs=1e-5)
    assert sum(each["probability"] for each in answer["classes"]) == pytest.approx(1)


def test_an_svm_answers_without_probabilities_and_notes_the_resize(server):
    answer = server.post("/models/margin/predict?top_k=2", encoded(scene(64, 48))).json()
    assert [list(each) for each in answer["classes"]] == [["label", "score"]] * 2
    assert answer["resized_from"] == [64, 48]


def test_a_top_k_above_the_classes_gives_them_all(server):
    assert len(server.post(f"/predict?top_k={'9' * 5000}", PNG).json()["classes"]) == 3


@pytest.mark.parametrize(
    ("name", "rounding"), [("cifar10-softmax", 1e-5), ("cifar10-patches", 3e-4)]
)
def test_a_photo_scores_the_same_through_every_interface(bundled, tmp_path, name, rounding):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        scene(640, 480).save(photo := tmp_path / folder / "photo.jpg")
    model = wxb.load(name)
    with datasets.open_data(tmp_path) as parts:
        loaded = model.scores(decode_all(parts["train"](), model.rule).pixels)[0]
    expected = pytest.approx(dict(zip(model.labels, loaded, strict=True)), abs=rounding)
    assert {each.label: each.score for each in model.predict(photo).classes} == expected
    assert scores_in(wxb_json("predict", name, photo)) == expected
    assert scores_in(bundled.post(f"/models/{name}/predict", photo.read_bytes()).json()) == expected


def test_a_full_batch_keeps_its_order_names_and_errors(server, models):
    files = [("f", (f"猫 {n}.png", encoded(noise(*RGB, seed=n)))) for n in range(1024)]
    files[70] = "f", (HOSTILE, b"")
    answer = server.post("/predict/batch", {"note": "x"}, files=files).json()
    assert [each["filename"] for each in answer["predictions"]] == [name for _, (name, _) in files]
    assert list(answer["predictions"][70]) == ["filename", "error", "code"]
    for n in 0, 69, 71, 1023:
        expected = formula(models / "soft.npz", noise(*RGB, seed=n))
        assert scores_in(answer["predictions"][n]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("path", "form", "status", "code"),
    [
        ("/predict", {"data": png_declaring(9000, 9000)}, 413, "image_too_large"),
        ("/predict", {"data": bytes(33 * 2**20)}, 413, "request_too_large"),
        ("/predict", {"data": iter([bytes(2**20)] * 33)}, 413, "request_too_large"),
        (
            "/predict",
            {"data": gzip.compress(bytes(33 * 2**20)), "headers": {"Content-Encoding": "gzip"}},
            413,
            "request_too_large",
        ),
        (
            "/predict",
            {"data": PNG, "headers": {"Content-Encoding": "br"}},
            415,
            "unsupported_encoding",
        ),
        ("/predict", {"json": {"image": "http://127.0.0.1/a.png"}}, 400, "invalid_base64"),
        ("/predict", {"json": {"image": 1}}, 400, "invalid_json"),
        ("/predict", {"json": {"url": "x"}}, 400, "no_image"),
        (
            "/predict",
            {"data": b"x", "headers": {"Content-Type": "multipart/form-data"}},
            400,
            "invalid_multipart",
        ),
        ("/predict?top_k=0", {"data": PNG}, 400, "invalid_parameter"),
        ("/predict?top_k=²", {"data": PNG}, 400, "invalid_parameter"),
        ("/predict/batch", {"json": {"images": []}}, 400, "no_image"),
        ("/predict/batch", {"json": {"images": [""] * 1025}}, 413, "too_many_images"),
        (
            "/predict/batch",
            {"files": [("f", png_declaring(8000, 8000))] * 5},
            413,
            "request_too_large",
        ),
        ("/explain?label=nothing", {"data": PNG}, 400, "unknown_label"),
        ("/models/nothing/predict", {"data": PNG}, 404, "unknown_model"),
        ("//predict/", {"data": PNG}, 404, "not_found"),
        ("/healthz", {}, 405, "method_not_allowed"),
    ],
)
def test_mistakes_get_json_errors(server, path, form, status, code):
    response = server.post(path, **form)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert response.headers["Content-Type"] == "application/json"
    assert list(response.json()) == ["error", "code"]


def bodies():
    forms = (
        {"data": PNG},
        {"json": {"images": [BASE64]}},
        {"files": {"a": ("a.png", PNG), "b": (None, "x")}},
    )
    prepared = [requests.Request("POST", "http://x", **form).prepare() for form in forms]
    boundary = prepared[2].headers["Content-Type"].partition("=")[2].encode()
    return [each.body.replace(boundary, b"edge") for each in prepared]


@pytest.fixture(scope="module")
def app(models):
    return create_app(models, default="soft")


@settings(max_examples=600)
@given(
    body=damaged(bodies()),
    kind=st.sampled_from(["multipart/form-data; boundary=edge", "application/json"]),
    path=st.sampled_from(["/predict", "/predict/batch", "/explain"]),
)
def test_a_damaged_body_is_never_a_server_error(app, body, kind, path):
    response = app.test_client().post(path, data=body, content_type=kind)
    assert response.status_code in (200, 400, 413, 415)
    assert ("code" in response.json) == (response.status_code != 200)


def test_a_bad_part_without_a_file_name_keeps_its_place(server):
    answer = server.post(
        "/predict/batch", files=[("f", (None, data)) for data in (PNG, b"<html>", PNG)]
    )
    assert ["error" in each for each in answer.json()["predictions"]] == [False, True, False]


def test_a_file_name_may_come_in_the_extended_form(server):
    head = (
        b"--e\r\nContent-Disposition: form-data; name=f; filename=x; filename*=UTF-8''%E7%8C%AB.png"
    )
    kind = {"Content-Type": "multipart/form-data; boundary=e"}
    answer = server.post("/predict/batch", head + b"\r\n\r\n" + PNG + b"\r\n--e--", headers=kind)
    assert answer.json()["predictions"][0]["filename"] == "猫.png"


def test_every_route_gives_the_verdict_and_counts_it():
    black = encoded(np.zeros(RGB, np.uint8))
    files = [base64.b64encode(each).decode() for each in (SHIP.read_bytes(), black)]
    tensor = {"name": "image", "datatype": "BYTES", "shape": [2], "data": files}
    with Server("--default", "cifar10-patches") as server, wxb.Client(server.url) as client:
        batch = client.predict_batch([SHIP, black])
        inferred = server.post("/v2/models/cifar10-patches/infer", json={"inputs": [tensor]}).json()
        for verdicts in (
            [client.predict(each).verdict for each in (SHIP, black)],
            [each.verdict for each in batch],
            inferred["outputs"][-1]["data"],
        ):
            assert verdicts == ["sure", "unfamiliar"]
        for verdict in "sure", "unfamiliar":
            assert (
                server.metric("wxb_verdicts_total", model="cifar10-patches", verdict=verdict) == 3
            )


@pytest.mark.skipif(not shutil.which("promtool"), reason="install Prometheus's promtool")
def test_the_alert_rule_fires_for_a_rising_share_of_unfamiliar_images_only():
    subprocess.run(
        ["promtool", "test", "rules", ROOT / "deploy/prometheus/alerts.test.yaml"], check=True
    )


def test_explanations_add_up_and_come_as_heat_maps(server):
    answer = server.post("/models/soft/explain", PNG, params={"label": "猫"}).json()
    assert answer["score"] == pytest.approx(scores_in(server.post("/predict", PNG).json())["猫"])
    assert np.sum(answer["contributions"]) + answer["bias"] == pytest.approx(
        answer["score"], abs=1e-5
    )
    picture = server.post("/explain", PNG, params={"label": "猫"}, headers={"Accept": "image/png"})
    heat = np.asarray(Image.open(io.BytesIO(picture.content)), int)[::8, ::8]
    assert ((heat[..., 0] - heat[..., 2]) * answer["contributions"] >= 0).all()


def test_the_preview_is_what_the_model_sees(server):
    seen = Image.open(io.BytesIO(server.post("/models/soft/preview", PNG).content))
    assert (np.asarray(seen) == noise(*RGB)).all()


def test_predict_never_guesses_between_models(models):
    response = create_app(models).test_client().post("/predict", data=PNG)
    assert response.status_code == 400
    assert "'margin', 'soft'" in response.json["error"]


def test_the_key_guards_every_route_that_is_not_meant_to_be_open(models):
    app = create_app(models, default="soft", api_key="sécret")
    client, unguarded = app.test_client(), set()
    for rule in app.url_map.iter_rules():
        path = rule.build(dict.fromkeys(rule.arguments, "soft"))[1]
        method = "POST" if "POST" in rule.methods else "GET"
        for wrong in "", "Bearer wrong", "Basic x":
            if (
                client.open(path, method=method, headers={"Authorization": wrong}).status_code
                != 401
            ):
                unguarded.add(rule.rule)
    probes = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
    assert unguarded == probes | {
        "/",
        "/docs",
        "/docs/",
        "/openapi.json",
        "/static/<path:name>",
        "/swagger/<name>",
    }
    right = {"Authorization": "bearer sécret".encode().decode("latin-1")}
    assert client.get("/metrics", headers=right).status_code == 200


def test_the_description_is_valid_and_covers_the_routes(app):
    document = app.test_client().get("/openapi.json").json
    validate(document)
    assert "data" in document["components"]["schemas"]["Result"]["properties"]
    rules = (rule for rule in app.url_map.iter_rules() if not rule.endpoint.startswith("pages."))
    assert {r.rule.replace("<", "{").replace(">", "}").rstrip("/") for r in rules} == set(
        document["paths"]
    )


def test_a_fault_of_ours_is_a_json_500_that_reveals_nothing(models, monkeypatch):
    monkeypatch.setattr(wxb.Model, "classify", lambda *_: 1 / 0)
    response = create_app(models).test_client().post("/models/soft/predict", data=PNG)
    assert (response.status_code, response.json["code"]) == (500, "internal_error")
    assert response.headers["X-Request-ID"] in response.json["error"]
    assert "zero" not in response.text


def test_class_series_are_capped(models, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_CLASS_SERIES", 1)
    client = create_app(models).test_client()
    for name in "soft", "margin":
        client.post(f"/models/{name}/predict", data=PNG)
    assert 'wxb_predictions_total{label="(other)",model="(other)"} 1' in client.get("/metrics").text


def test_every_metric_counts_each_request_and_image_once(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_CLASS_SERIES", 1)
    client, ship = create_app().test_client(), SHIP.read_bytes()
    for name, body in ("softmax", ship), ("softmax", ship), ("patches", ship), ("svm", b"junk"):
        client.post(f"/models/cifar10-{name}/predict", data=body)
    samples = {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    route = "/models/<name>/predict"
    assert {key: value for key, value in samples.items() if key[0].endswith("_total")} == {
        ("wxb_requests_total", route, "200"): 3,
        ("wxb_requests_total", route, "415"): 1,
        ("wxb_predictions_total", "ship", "cifar10-softmax"): 2,
        ("wxb_predictions_total", "(other)", "(other)"): 1,
        ("wxb_verdicts_total", "cifar10-softmax", "ambiguous"): 2,
        ("wxb_verdicts_total", "cifar10-patches", "sure"): 1,
        ("wxb_errors_total", "unsupported_format"): 1,
        ("wxb_model_load_failures_total",): 0,
    }
    assert samples["wxb_request_duration_seconds_bucket", "10.0", route] == 4
    assert samples["wxb_request_duration_seconds_count", route] == 4
    assert 0 < samples["wxb_request_duration_seconds_sum", route] < 40


def test_the_access_log_is_json_with_the_request_id(models):
    with Server(models, WXB_ACCESS_LOG="true") as server:
        own = server.get("/a%0A%22b", headers={"X-Request-ID": "trace-1"}).headers["X-Request-ID"]
        made = server.post("/predict", SHIP.read_bytes(), headers={"X-Request-ID": "<b>"}).headers[
            "X-Request-ID"
        ]
        entries = {entry.get("request_id"): entry for entry in server.log()}
    assert (own, entries[own]["path"], entries[own]["status"]) == ("trace-1", '/a\n"b', 404)
    assert made != "<b>"
    assert entries[made]["status"] == 400
