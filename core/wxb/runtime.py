"""onnx and onnxruntime, which only encoders and `wxb export` need, and some platforms lack."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from wxb.errors import ModelError


def require(*packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise ModelError(
            f"This needs {' and '.join(missing)}, which may have no wheel for this platform. Try "
            f"'pip install {' '.join(missing)}', or use --features pixels or patches.",
            "missing_dependency",
        )


def session(graph: bytes) -> Any:
    """A session that runs in its caller's thread. Several threads may call it at once."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library loads.
    onnxruntime = import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # An image for each core is quicker than all cores on one.
    options.log_severity_level = 4  # Its errors are raised too, and we report those.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
