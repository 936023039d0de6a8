import numpy as np
from classifier import probabilities
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Classify(MLModel):
    async def predict(self, payload):
        pixels = np.frombuffer(bytes(payload.inputs[0].data.root), np.uint8)
        output = NumpyCodec.encode_output("probabilities", probabilities(pixels))
        return InferenceResponse(model_name=self.name, outputs=[output])
