"""MobileNetV3-Large (Howard et al., 2019) as an ONNX graph.

The features are the 1,280 that its own classifier reads, and the means of 672 earlier maps, which
still know textures that the later layers have given up.
"""

import numpy as np

from wxb.graphs import Graph
from wxb_trainer.encoders.weights import IMAGENET_MEAN, IMAGENET_SPREAD, Pinned, Weights

WEIGHTS = Pinned(
    "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
)
SIDE = 224
EMPHASIS = np.repeat([1, 0.7], [1280, 672])

# After the first block: each stage's number of blocks, its first block's stride, its activation.
_STAGES = (
    (2, 2, "Relu"),
    (3, 2, "Relu"),
    (4, 2, "HardSwish"),
    (2, 1, "HardSwish"),
    (3, 2, "HardSwish"),
)
_EARLIER, _REDUCTION = "blocks.5.0", 32


def build(weights: Weights, side: int, channels: int) -> bytes:
    graph, expanded = Graph(), {}

    def convolve(x: str, layer: str, norm: str, stride: int = 1) -> str:
        """A convolution, with the batch normalisation that follows it folded in."""
        kernel = weights[f"{layer}.weight"]
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        return graph(
            "Conv",
            x,
            kernel * scale[:, None, None, None],
            bias,
            strides=[stride] * 2,
            pads=[kernel.shape[2] // 2] * 4,
            group=len(kernel) if layer.endswith("_dw") else 1,
        )

    def dense(x: str, layer: str) -> str:
        return graph("Conv", x, weights[f"{layer}.weight"], weights[f"{layer}.bias"])

    def squeeze_and_excite(x: str, name: str) -> str:
        hidden = graph("Relu", dense(graph("GlobalAveragePool", x), f"{name}.conv_reduce"))
        return graph(
            "Mul", x, graph("HardSigmoid", dense(hidden, f"{name}.conv_expand"), alpha=1 / 6)
        )

    def inverted_residual(x: str, name: str, stride: int, activation: str) -> str:
        x = expanded[name] = graph(activation, convolve(x, f"{name}.conv_pw", f"{name}.bn1"))
        x = graph(activation, convolve(x, f"{name}.conv_dw", f"{name}.bn2", stride))
        if f"{name}.se.conv_reduce.weight" in weights:
            x = squeeze_and_excite(x, f"{name}.se")
        return convolve(x, f"{name}.conv_pwl", f"{name}.bn3")

    x = graph.floats(graph.input("pixels", np.uint8, [1, side, side, channels]))
    x = graph("Transpose", x, perm=[0, 3, 1, 2])
    x = graph("Div", graph("Sub", x, IMAGENET_MEAN[:, None, None]), IMAGENET_SPREAD[:, None, None])
    x = graph("HardSwish", convolve(x, "conv_stem", "bn1", stride=2))
    depthwise = graph("Relu", convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = graph("Add", x, convolve(depthwise, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))
    for stage, (blocks, stride, activation) in enumerate(_STAGES, 1):
        x = inverted_residual(x, f"blocks.{stage}.0", stride, activation)
        for block in range(1, blocks):
            x = graph("Add", x, inverted_residual(x, f"blocks.{stage}.{block}", 1, activation))
    x = graph("HardSwish", convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1"))

    # The head is HardSwish(dense(mean of the maps)), and HardSwish(h) = h·HardSigmoid(h). Taking
    # the mean last gives the same features, and also each place's part in them.
    head = dense(x, "conv_head")
    head = graph("Mul", head, graph("HardSigmoid", graph("GlobalAveragePool", head), alpha=1 / 6))
    earlier = graph(
        "AveragePool", expanded[_EARLIER], kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1
    )
    maps, grid = graph("Concat", head, earlier, axis=1), -(-side // _REDUCTION)
    graph.output("features", graph("Flatten", graph("GlobalAveragePool", maps)), [1, len(EMPHASIS)])
    graph.output(
        "maps", graph("Transpose", maps, perm=[0, 2, 3, 1]), [1, grid, grid, len(EMPHASIS)]
    )
    return graph.model()
