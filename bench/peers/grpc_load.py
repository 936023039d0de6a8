"""grpc_load.py PORT SECONDS: raw tensors to MLServer, four at a time. Prints images/s."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from classifier import probabilities
from mlserver.grpc import dataplane_pb2 as messages

pixels = np.random.default_rng(0).integers(0, 256, (64, 32, 32, 3), dtype=np.uint8)
request = messages.ModelInferRequest(model_name="cifar10-softmax", id="1")
request.inputs.add(name="pixels", datatype="UINT8", shape=pixels.shape)
request.raw_input_contents.append(pixels.tobytes())
body = request.SerializeToString()
channel = grpc.insecure_channel(f"127.0.0.1:{sys.argv[1]}")
call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

right = call(body)
[raw] = messages.ModelInferResponse.FromString(right).raw_output_contents
np.testing.assert_allclose(np.frombuffer(raw, "<f4"), probabilities(pixels).ravel(), atol=1e-4)


def load(seconds):
    count, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        assert call(body, timeout=30) == right
        count += len(pixels)
    return count / seconds


with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(load, [float(sys.argv[2])] * 4)))
