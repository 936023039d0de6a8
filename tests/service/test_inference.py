import base64
import json
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings

from tests.damage import damaged
from tests.samples import RGB, ROOT, encoded, formula, noise
from wxb.locate import BUNDLED
from wxb_service import create_app

PIXELS = noise(2, *RGB)
FILES = [encoded(image) for image in PIXELS]
INFER = "/v2/models/soft/infer"


def message(raw=None, outputs=None, **changes):
    """The body and headers of a request, with `raw` as its binary tensor."""
    tensor = {"name": "pixels", "datatype": "UINT8", "shape": [2, *RGB]}
    tensor |= (
        {"data": PIXELS.ravel().tolist()}
        if raw is None
        else {"parameters": {"binary_data_size": len(raw)}}
    )
    head = json.dumps(
        {"id": "7", "inputs": [tensor | changes], "outputs": outputs, "extra": 1}
    ).encode()
    headers = {} if raw is None else {"Inference-Header-Content-Length": str(len(head))}
    return {"data": head + (raw or b""), "headers": headers}


IMAGE = {"name": "image", "datatype": "BYTES", "shape": [2]}
PACKED = b"".join(struct.pack("<I", len(file)) + file for file in FILES)


@pytest.mark.parametrize(
    "form",
    [
        message(),
        message(data=PIXELS.tolist()),
        message(PIXELS.tobytes()),
        message(PACKED, **IMAGE),
        message(data=[base64.b64encode(file).decode() for file in FILES], **IMAGE),
    ],
    ids=["flat", "nested", "binary", "binary files", "base64 files"],
)
def test_every_input_form_gets_the_formulas_scores(server, models, form):
    answer = server.post(INFER, **form).json()
    scores, label, probabilities = answer["outputs"]
    expected = [formula(models / "soft.npz", image) for image in PIXELS]
    assert (answer["id"], answer["model_name"], scores["shape"]) == ("7", "soft", [2, 3])
    assert scores["data"] == pytest.approx(
        [s for each in expected for s in each.values()], abs=1e-5
    )
    assert label["data"] == [max(each, key=each.get) for each in expected]
    assert sum(probabilities["data"]) == pytest.approx(2)


def test_one_output_can_be_binary_and_another_ranked(server):
    outputs = [
        {"name": "scores", "parameters": {"binary_data": True}},
        {"name": "probabilities", "parameters": {"classification": 9}},
    ]
    response = server.post(INFER, **message(outputs=outputs))
    split = int(response.headers["Inference-Header-Content-Length"])
    scores = np.frombuffer(response.content[split:], "<f4").reshape(2, 3)
    ranked = json.loads(response.content[:split])["outputs"][1]
    assert (ranked["datatype"], ranked["shape"]) == ("BYTES", [2, 3])
    assert [int(text.split(":")[1]) for text in ranked["data"]] == np.argsort(
        -scores
    ).ravel().tolist()


def test_metadata_versions_and_health(server):
    metadata = server.get("/v2/models/margin").json()
    assert metadata["inputs"][0] == {
        "name": "pixels",
        "datatype": "UINT8",
        "shape": [-1, 28, 20, 1],
    }
    assert [output["name"] for output in metadata["outputs"]] == ["scores", "label"]
    assert server.get(f"/v2/models/margin/versions/{metadata['versions'][0]}/ready").json()["ready"]
    assert server.get("/v2/models/margin/versions/1").status_code == 404
    assert server.get("/v2/health/ready").json() == {"live": True, "ready": True}
    assert {server.get(path, allow_redirects=False).json()["name"] for path in ("/v2", "/v2/")} == {
        "wxb"
    }


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (message(datatype="FP32"), "takes UINT8"),
        (message(shape=[2, 3, 32, 32]), "takes UINT8"),
        (message(data=PIXELS.transpose(0, 3, 1, 2).tolist()), "nested as"),
        (message(data=[256] * PIXELS.size), "0 to 255"),
        (message(data=[0.5] * PIXELS.size), "Expected `int`"),
        (message(data=[["a" * 9000, 0]]), "only whole numbers"),
        (message(data=[1]), "has 1 values"),
        (message(shape=[10**30, *RGB]), "more than 1,024"),
        (message(name="x"), "no input 'x'"),
        (message(outputs=[{"name": "x"}]), "no output 'x'"),
        (message(PACKED[:-1], **IMAGE), "exactly the 2 elements"),
        (message(data=["AAAA", "AAAA"], **IMAGE), "Image 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tensor_is_explained(server, form, words):
    response = server.post(INFER, **form)
    assert 400 <= response.status_code < 500
    assert words in response.json()["error"]


@pytest.fixture(scope="module")
def client(models):
    return create_app(models).test_client()


@settings(max_examples=400)
@given(
    body=damaged(
        [message(PACKED, **IMAGE)["data"], message()["data"], message(data=PIXELS.tolist())["data"]]
    )
)
def test_a_damaged_message_is_never_a_server_error(client, body):
    headers = message(PACKED, **IMAGE)["headers"] if b"PNG" in body else {}
    assert client.post(INFER, data=body, headers=headers).status_code in (200, 400, 413, 415)


@pytest.mark.parametrize("script", ["with_triton.py", "with_kserve.py"])
def test_unmodified_clients_get_right_answers(bundled, clients, script):
    arguments = ROOT / "tests/clients" / script, bundled.url, BUNDLED / "cifar10-softmax.npz"
    subprocess.run([clients / "bin/python", *arguments], check=True, timeout=120)


def test_schemathesis_finds_no_server_error_and_no_breach(bundled, clients, tmp_path):
    command = [
        clients / "bin/schemathesis",
        "--config-file",
        ROOT / "tests/clients/schemathesis.toml",
    ]
    subprocess.run(
        [*command, "run", f"{bundled.url}/openapi.json"], cwd=tmp_path, check=True, timeout=600
    )
