"""Pictures that the usual preprocessing would erase, and a machine that runs out of something."""

import os
import resource

import numpy as np
import png
import pytest
from PIL import Image

import wxb as library
from tests.processes import Server, refusal, wxb
from tests.samples import encoded, noise, write_folder
from wxb_trainer import train


def shape(label, seed):
    """A bar, upright or lying, somewhere near the middle."""
    mask, at = np.zeros((32, 32), bool), 10 + seed % 6
    mask[4 + seed // 6 : 28, at : at + 6] = True
    return mask.T if label == "lying" else mask


def on_transparency(*levels):
    def save(mask, seed, file):
        layers = np.dstack(
            [np.full_like(mask, levels[seed % len(levels)], np.uint8)] * 3 + [mask * 255]
        )
        Image.fromarray(layers.astype(np.uint8)).save(file.with_suffix(".png"))

    return save


def deep(low, high, dtype, suffix):
    def save(mask, seed, file):
        Image.fromarray(np.where(mask, high, low).astype(dtype)).save(file.with_suffix(suffix))

    return save


def deep_colour(mask, seed, file):
    png.from_array(np.repeat(np.where(mask, 250, 20), 3, axis=1).tolist(), "RGB;16").save(
        file.with_suffix(".png")
    )


@pytest.mark.parametrize(
    ("save", "background", "is_rescaled"),
    [
        (on_transparency(0), "on white", False),
        (on_transparency(255), "on black", False),
        (on_transparency(0, 255), "on gray", False),
        (deep(200, 350, np.uint16, ".png"), "on white", True),
        (deep(0, 60_000, np.uint16, ".png"), "on white", False),
        (deep(-1000, -900, np.int32, ".tif"), "on white", True),
        (deep(0.5, 0.501, np.float32, ".tif"), "on white", True),
        (deep_colour, "on white", True),
    ],
)
def test_the_rule_keeps_the_pictures_and_the_model_records_it(
    tmp_path, save, background, is_rescaled
):
    for label in "upright", "lying":
        (tmp_path / "d" / label).mkdir(parents=True)
        for seed in range(12):
            save(shape(label, seed), seed, tmp_path / "d" / label / str(seed))
    summary = train(
        tmp_path / "d", features="patches", filters=16, reg=1e-3, out=tmp_path / "m.npz"
    ).summary
    model = library.load(tmp_path / "m.npz")
    assert (summary.training_accuracy, summary.blank) == (1, [])
    assert (model.rule.transparency, bool(model.rule.deep_range)) == (background, is_rescaled)
    file = next((tmp_path / "d/lying").iterdir())
    assert model.predict(Image.open(file)).classes == model.predict(file).classes
    if save is not deep_colour:
        with (
            Server(tmp_path / "m.npz", WXB_WORKERS="1") as server,
            library.Client(server.url) as client,
        ):
            served = client.predict(Image.open(file)).classes[0].score
        assert served == pytest.approx(model.predict(file).classes[0].score, abs=1e-4)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "JPEG"])
def test_a_lack_of_memory_stops_training_and_blames_no_file(tmp_path, format):
    data = write_folder(tmp_path / "d", {"a": 3, "b": 3})
    options = {"progressive": True, "subsampling": 0, "method": 0}
    mode = "RGB" if format == "JPEG" else "RGBA"
    (data / "a/large").write_bytes(encoded(Image.new(mode, (8000, 7900)), format, **options))
    capped = {"limits": {resource.RLIMIT_AS: 420 * 2**20}, "MALLOC_ARENA_MAX": 1}
    assert "memory" in refusal(wxb("train", data, cwd=tmp_path, **capped))
    assert not (tmp_path / "models").exists()


def test_a_lack_of_descriptors_is_not_a_bad_image(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(noise(9, 9)))
    model, usual = library.load("cifar10-svm"), resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, usual[1]))
    try:
        with pytest.raises(library.ResourceError, match="file descriptors"):
            model.predict(tmp_path / "a.png")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_lack_of_memory_in_the_service_is_a_503():
    large = encoded(Image.new("RGB", (8000, 7900)))
    with Server(WXB_WORKERS="1") as server:
        assert server.post("/predict", large).ok
        [worker] = server.workers()
        resource.prlimit(worker.pid, resource.RLIMIT_AS, (worker.memory_info().vms + 2**26,) * 2)
        answer = server.post("/predict", large)
    assert (answer.status_code, answer.json()["code"]) == (503, "out_of_resources")
