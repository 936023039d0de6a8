import asyncio

import numpy as np
from expected import LABELS, MODEL, PIXELS, SCORES, URL
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(URL)
    assert await client.is_server_ready(URL)
    assert await client.is_model_ready(URL, MODEL)
    for binary in False, True:
        pixels = InferInput("pixels", list(PIXELS.shape), "UINT8")
        pixels.set_data_from_numpy(PIXELS, binary_data=binary)
        request = InferRequest(MODEL, [pixels], parameters={"binary_data_output": binary})
        response = await client.infer(URL, request, MODEL)
        scores, labels = (response.get_output_by_name(n).as_numpy() for n in ("scores", "label"))
        np.testing.assert_allclose(scores, SCORES, atol=1e-4)
        assert [each.decode() if isinstance(each, bytes) else each for each in labels] == LABELS
    with np.testing.assert_raises_regex(Exception, "no model 'nothing'"):
        await client.infer(URL, request, "nothing")


asyncio.run(main())
