"""Writes core/stored/encoders.npz with torch, transformers and timm, which the tests do without."""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from transformers import AutoModel

STORED = Path(__file__).parent / "core/stored"


def normalised(side):
    image = Image.open(STORED / "photo.jpg").convert("RGB").resize((side, side), Image.BICUBIC)
    x = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(x, dtype=torch.float32).permute(2, 0, 1)[None]


def dinov2(side):
    model = AutoModel.from_pretrained("facebook/dinov2-small")
    result = model(normalised(side), output_hidden_states=True)
    last, middle = result.last_hidden_state[0], model.layernorm(result.hidden_states[6])[0]
    return {f"dinov2-{side}": torch.cat([last[0], last[1:].mean(0), middle[1:].mean(0)])}


def mobilenet():
    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=0)
    earlier = []
    model.blocks[5][0].bn1.register_forward_hook(lambda _, __, maps: earlier.append(maps[0]))
    head = model.eval()(normalised(224))[0]
    return {"mobilenet-224": torch.cat([head, earlier[0].mean((1, 2))])}


if __name__ == "__main__":
    with torch.inference_mode():
        outputs = dinov2(168) | dinov2(224) | mobilenet()
    np.savez(STORED / "encoders.npz", **{name: each.numpy() for name, each in outputs.items()})
