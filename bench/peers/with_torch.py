"""The script's encoder, or timm's MobileNetV3, behind FastAPI or mosec. One thread a worker."""

import io
import os

import numpy as np
import orjson
import torch
from fastapi import FastAPI, Request, Response
from mosec import Runtime, Server, Worker
from PIL import Image

torch.set_num_threads(1)
CLASSES = 5


def load():
    if os.environ["ENCODER"] == "dinov2":
        from with_transformers import encode

        return encode, np.random.default_rng(0).normal(size=(768, CLASSES))

    import timm

    network = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=0)
    network = network.eval().to(memory_format=torch.channels_last)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    @torch.inference_mode()
    def encode(images):
        return network(torch.stack([prepare(image) for image in images])).numpy()

    return encode, np.random.default_rng(0).normal(size=(1280, CLASSES))


def answers(classifier, files):
    encode, weights = classifier
    scores = encode([Image.open(io.BytesIO(file)).convert("RGB") for file in files]) @ weights
    return [orjson.dumps({"label": int(row.argmax()), "scores": row.tolist()}) for row in scores]


class Classify(Worker):
    def __init__(self):
        self.classifier = load()

    def deserialize(self, data):
        return data

    def forward(self, files):
        return answers(self.classifier, files)

    def serialize(self, answer):
        return answer


if __name__ == "__main__":
    server = Server()
    server.register_runtime({"/predict": [Runtime(Classify, 2, 4, max_wait_time=1)]})
    server.run()
elif __name__ == "with_torch":
    app, classifier = FastAPI(), load()

    @app.post("/predict")
    async def predict(request: Request):
        [answer] = answers(classifier, [await request.body()])
        return Response(answer, media_type="application/json")
