"""Given a FOLDER: fine-tunes a ResNet-18. Prints its test accuracy and time."""

import sys
import time
from pathlib import Path

from fastai.vision.all import (
    ImageDataLoaders,
    Resize,
    accuracy,
    get_image_files,
    parent_label,
    set_seed,
    vision_learner,
)

# The best on held-out training images, of two sets of weights, two rates and two lengths.
SETTINGS = "resnet18.tv_in1k", 4, 1e-2, 16


def fine_tune(train, weights, epochs, rate, batch, held_out=0.0):
    set_seed(0)
    options = {"valid_pct": held_out, "seed": 0, "bs": batch, "num_workers": 0}
    data = ImageDataLoaders.from_path_func(
        train, get_image_files(train), parent_label, item_tfms=Resize(224), **options
    )
    learner = vision_learner(data, weights, metrics=accuracy)
    with learner.no_bar(), learner.no_logging():
        learner.fine_tune(epochs, rate)
    return learner


if __name__ == "__main__":
    root = Path(sys.argv[1])
    learner = fine_tune(root / "train", *SETTINGS)
    start = time.perf_counter()
    test = learner.dls.test_dl(get_image_files(root / "test"), with_labels=True)
    with learner.no_bar():
        print(learner.validate(dl=test)[1], time.perf_counter() - start)
