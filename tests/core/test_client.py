import json
import time

import numpy as np
import pytest
from PIL import Image

import wxb
from tests.mock_http import serving
from tests.processes import Server
from tests.samples import RGB, SHIP, noise, scene

ANSWER = b'{"label": "a", "classes": []}'


def test_every_kind_of_source_gets_the_local_models_answer(server, models):
    turned, deep = scene(), Image.fromarray(noise(9, 9).astype(np.uint16) * 257)
    turned.getexif()[274] = 6
    model = wxb.load(models / "soft.npz")
    with wxb.Client(server.url) as client:
        for source in (
            SHIP,
            SHIP.read_bytes(),
            noise(*RGB),
            noise(9, 7),
            scene().convert("CMYK"),
            deep,
        ):
            assert client.predict(source) == model.predict(source)
        assert client.predict(turned).resized_from == (48, 64)
        assert client.explain(SHIP, "猫") == model.explain(SHIP, "猫")
        assert [info.name for info in client.models()] == ["margin", "soft"]


def test_batches_keep_their_order_and_adapt_to_the_services_limits(models):
    images = [noise(*RGB, seed=seed) for seed in range(11)]
    expected = [each.label for each in wxb.load(models / "soft.npz").predict_batch(images)]
    with Server(models, "--max-images", 3, WXB_API_KEY="k") as server:
        client = wxb.Client(server.url, "soft", api_key="k")
        *results, junk, missing = client.predict_batch([*images, b"junk", "no.png"], batch_size=8)
    assert [each.label for each in results] == expected
    assert results[0].model == "soft"
    assert (junk.code, missing.code) == ("unsupported_format", "unreadable_file")


def test_errors_carry_the_services_code(server):
    with pytest.raises(wxb.ServiceError, match="no model 'nope'") as caught:
        wxb.Client(server.url).predict(SHIP, model="nope")
    assert (caught.value.code, caught.value.status) == ("unknown_model", 404)


def test_a_busy_service_is_retried_on_the_same_connection():
    ports = []

    def handle(request):
        ports.append(request.client_address[1])
        request.answer(*((503, b"", {"Retry-After": "0"}) if len(ports) < 3 else (200, ANSWER)))

    with serving(handle) as url:
        assert wxb.Client(url).predict(SHIP).label == "a"
    assert (len(ports), len(set(ports))) == (3, 1)


def test_a_clients_mistake_is_not_retried():
    calls = []
    with (
        serving(lambda r: (calls.append(1), r.answer(400, b"<html>"))) as url,
        pytest.raises(wxb.ServiceError) as caught,
    ):
        wxb.Client(url).predict(SHIP)
    assert (caught.value.code, len(calls)) == ("bad_answer", 1)


def test_silence_ends_in_a_time_out():
    with (
        serving(lambda _: time.sleep(1)) as url,
        pytest.raises(wxb.ServiceError, match="timed out"),
    ):
        wxb.Client(url, timeout=0.1, retries=0).predict(SHIP)


def test_one_path_is_not_a_batch(server):
    for classifier in wxb.Client(server.url), wxb.load("cifar10-svm"):
        with pytest.raises(wxb.ImageError, match="expected a list"):
            classifier.predict_batch("ship.png")


@pytest.mark.parametrize(
    ("code", "later"), [("overloaded", wxb.Prediction), ("unauthorized", wxb.Failure)]
)
def test_a_refused_piece_does_not_cost_the_finished_results(code, later):
    calls = []

    def handle(request):
        calls.append(1)
        if len(calls) == 2:
            request.answer(503, json.dumps({"error": "No.", "code": code}).encode())
        else:
            request.answer(
                200, json.dumps({"predictions": [{"label": "a", "classes": []}] * 2}).encode()
            )

    with serving(handle) as url:
        results = wxb.Client(url, retries=0).predict_batch([SHIP] * 6, batch_size=2)
    assert [type(each) for each in results[::2]] == [wxb.Prediction, wxb.Failure, later]
    assert (len(results), results[3].code) == (6, code)
