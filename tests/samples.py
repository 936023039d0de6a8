"""Images, data sets and models made for the tests."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parent.parent
SHIP = ROOT / "examples/ship.png"
HOSTILE = "<img src=x onerror=alert(1)>"
RGB = 32, 32, 3


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def scene(width=64, height=48, seed=0):
    """A smooth picture with no symmetry, which lossy formats keep well."""
    return Image.fromarray(noise(4, 4, 3, seed=seed)).resize((width, height), Image.BICUBIC)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def png_declaring(width, height):
    """A tiny PNG whose header claims any size."""
    header = b"IHDR" + struct.pack(">IIBBxxx", width, height, 8, 2)
    return (
        SHIP.read_bytes()[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + SHIP.read_bytes()[33:]
    )


def blobs(counts, shape=(8, 8, 3), spread=40, seed=0):
    """Noisy copies of one random picture for each class."""
    labels = np.repeat(np.arange(len(counts)), counts)
    centres = np.random.default_rng(99).uniform(80, 176, (len(counts), *shape))
    jitter = np.random.default_rng(seed).normal(0, spread, (len(labels), *shape))
    return np.clip(centres[labels] + jitter, 0, 255).astype(np.uint8), labels


def write_folder(root, counts, seed=0):
    """One folder for each name in `counts`."""
    images, labels = blobs(list(counts.values()), RGB, seed=seed)
    for name in counts:
        (root / name).mkdir(parents=True)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(root / list(counts)[label] / f"{index}.png")
    return root


def model_bytes(seed=0, labels=("a", "b", "c"), loss="softmax", shape=RGB, **replaced):
    """A model file written with numpy alone, as the format's page describes it."""
    rng = np.random.default_rng(seed)
    arrays = {
        "weights": rng.normal(0, 3e-4, (len(labels), np.prod(shape) + 1)).astype(np.float32),
        "mean_image": rng.uniform(100, 150, shape).astype(np.float32),
        "labels": np.array(labels),
        "meta": json.dumps({"format_version": 1, "loss": loss, "features": "pixels"}),
    }
    buffer = io.BytesIO()
    np.savez(buffer, **{k: v for k, v in (arrays | replaced).items() if v is not None})
    return buffer.getvalue()


def formula(file, pixels):
    """The scores by the format's one line of numpy, by label."""
    with np.load(io.BytesIO(file) if isinstance(file, bytes) else file) as stored:
        scores = stored["weights"] @ np.append((pixels - stored["mean_image"]).ravel(), 1)
        return dict(zip(stored["labels"].tolist(), scores.tolist(), strict=True))


def scores_in(answer):
    return {each["label"]: each["score"] for each in answer["classes"]}


def encoder_graph(side=16, maps=True, opset=13, seed=0, edit=lambda model: None):
    """A small encoder of the user's own: eight random 4×4 filters, at a stride of 4."""
    from onnx import TensorProto, helper, numpy_helper

    kernels = np.random.default_rng(seed).normal(0, 1, (8, 3, 4, 4)).astype(np.float32)
    nodes = [
        helper.make_node("Conv", ["image", "kernels"], ["z"], strides=[4, 4]),
        helper.make_node("Relu", ["z"], ["maps"]),
        helper.make_node("GlobalAveragePool", ["maps"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["vector"]),
    ]
    name, shape = ("maps", ["N", 8, "h", "w"]) if maps else ("vector", ["N", 8])
    graph = helper.make_graph(
        nodes[: 2 if maps else 4],
        "own",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 3, side, side])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(kernels, "kernels")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    edit(model)
    return model.SerializeToString()


def write_photos(root, count=6, seed=0, side=80):
    """A red or a blue square at a random place on a noisy ground."""
    rng = np.random.default_rng(seed)
    for name, colour in ("red", (255, 0, 0)), ("blue", (0, 0, 255)):
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = Image.fromarray(rng.integers(60, 200, (8, 8, 3), np.uint8)).resize((side, side))
            left, top = rng.integers(0, side // 2, 2).tolist()
            image.paste(colour, (left, top, left + side // 2, top + side // 2))
            image.save(root / name / f"{seed}-{index}.png")
    return root
