import numpy as np
import tritonclient.http as triton
from expected import LABELS, MODEL, PIXELS, SCORES, URL

client = triton.InferenceServerClient(URL.removeprefix("http://"))
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(MODEL)
assert not client.is_model_ready("nothing")
assert client.get_server_metadata()["name"] == "wxb"
[version] = client.get_model_metadata(MODEL)["versions"]


def tensor(name, values, datatype, **options):
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(
        values, **options
    )


pixels = tensor("pixels", PIXELS, "UINT8")
files = np.array([b"P6 32 32 255\n" + image.tobytes() for image in PIXELS], object)
for given in (
    pixels,
    tensor("pixels", PIXELS, "UINT8", binary_data=False),
    tensor("image", files, "BYTES"),
):
    for compression in None, "gzip", "deflate":
        result = client.infer(MODEL, [given], version, request_compression_algorithm=compression)
        np.testing.assert_allclose(result.as_numpy("scores"), SCORES, atol=1e-4)
        assert [label.decode() for label in result.as_numpy("label")] == LABELS

ranked = client.infer(
    MODEL, [pixels], outputs=[triton.InferRequestedOutput("scores", class_count=3)]
)
assert ranked.as_numpy("scores").shape == (5, 3)
assert [row[0].decode().split(":")[2] for row in ranked.as_numpy("scores")] == LABELS

with np.testing.assert_raises_regex(triton.InferenceServerException, "no model 'nothing'"):
    client.infer("nothing", [pixels])
