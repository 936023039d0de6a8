"""Export a timm model as an encoder for `wxb train --features FILE.onnx`.

pip install timm onnxscript
python examples/export_encoder.py resnet18.a1_in1k resnet18.onnx
"""

import sys

import timm
import torch


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """Takes N×3×H×W pixels from 0 to 1, and gives N×D×h×w maps."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=True, num_classes=0)
        settings = timm.data.resolve_model_data_config(self.network)
        self.example = torch.zeros(1, *settings["input_size"])
        self.mean, self.std = (
            torch.tensor(settings[key])[:, None, None] for key in ("mean", "std")
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        normalised = (pixels - self.mean) / self.std
        # For transformers too, this lays the last layer's tokens out as maps.
        [maps] = self.network.forward_intermediates(
            normalised, indices=1, norm=True, intermediates_only=True
        )
        return maps


def main(name: str, file: str) -> None:
    encoder = Encoder(name).eval()
    torch.onnx.export(encoder, (encoder.example,), file, external_data=False, verbose=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
