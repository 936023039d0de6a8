import os

import numpy as np
import orjson
from classifier import answers, decode
from mosec import Runtime, Server, Worker

BATCH = int(os.environ["BATCH"])


class Classify(Worker):
    def deserialize(self, data):
        return decode(data)

    def forward(self, pixels):
        return answers(np.array(pixels)) if BATCH > 1 else answers(pixels)[0]

    def serialize(self, answer):
        return orjson.dumps(answer)


if __name__ == "__main__":
    server = Server()
    server.register_runtime({"/predict": [Runtime(Classify, 2, BATCH, max_wait_time=1)]})
    server.run()
