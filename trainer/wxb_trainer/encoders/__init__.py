"""Making an encoder's graph, from pretrained weights or from the user's own ONNX file."""

from importlib import import_module
from pathlib import Path

from wxb import runtime
from wxb.arrays import Floats
from wxb.errors import WxbError
from wxb.kinds import OWN_ENCODER
from wxb.network import Network
from wxb_trainer.options import Options


def network_for(kind: str, options: Options) -> tuple[Network, Floats | float]:
    """The network, and how much each of its features counts once they are standardised.

    A pretrained kind has a module of its name here, with `WEIGHTS`, `SIDE`, `EMPHASIS` and `build`.
    """
    runtime.require("onnx", "onnxruntime", "safetensors")  # The imports below need them.
    channels = 1 if options.gray else 3
    if kind != OWN_ENCODER:
        from wxb_trainer.encoders.weights import find_weights

        module = import_module(f"{__name__}.{kind}")
        weights = find_weights(kind, module.WEIGHTS, options.weights)
        graph = module.build(weights, options.size or module.SIDE, channels)
        return Network.of(graph), module.EMPHASIS.astype("f4")

    from wxb_trainer.encoders.own import adapt

    try:
        return Network.of(adapt(Path(options.features), options.size, channels)), 1.0
    except ValueError as error:
        raise WxbError(
            f"Cannot use {options.features}: {error}. docs/features.md says what an encoder must "
            "take and give, and how to export one."
        ) from error
