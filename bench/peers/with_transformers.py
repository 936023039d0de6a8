"""Given a FOLDER: DINOv2-S and a logistic regression. Prints its test accuracy and time."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from transformers import AutoImageProcessor, AutoModel

NAME = "facebook/dinov2-small"
BATCH = 4  # The quickest of 1, 2, 4, 8 and 32 on two cores.
processor, encoder = AutoImageProcessor.from_pretrained(NAME), AutoModel.from_pretrained(NAME)


@torch.inference_mode()
def encode(images):
    tokens = encoder(**processor(images, return_tensors="pt")).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy()


def read(part):
    paths = sorted(part.glob("*/*.jpg"))
    batches = (paths[start : start + BATCH] for start in range(0, len(paths), BATCH))
    x = [encode([Image.open(path).convert("RGB") for path in batch]) for batch in batches]
    return np.concatenate(x), [path.parent.name for path in paths]


if __name__ == "__main__":
    root = Path(sys.argv[1])
    classifier = LogisticRegressionCV(max_iter=1000).fit(*read(root / "train"))
    start = time.perf_counter()
    print(classifier.score(*read(root / "test")), time.perf_counter() - start)
