"""Finding a model from what a user typed."""

import os
from pathlib import Path

import wxb_models
from wxb.errors import ModelError
from wxb.model import Model
from wxb.modelfile import name_of, read_model
from wxb.text import listing

LOCAL = Path("models")
BUNDLED = Path(wxb_models.__file__).parent


def load(model: str | os.PathLike[str]) -> Model:
    """Load a file, else a model of that name in ./models, else a bundled one."""
    name = os.fspath(model)
    for path in Path(name), LOCAL / name, LOCAL / f"{name}.npz", BUNDLED / f"{name}.npz":
        if path.is_file():
            return read_model(path)
    known = sorted({name_of(path) for folder in (LOCAL, BUNDLED) for path in model_files(folder)})
    message = f"There is no model {name!r}. Give an .npz file, or one of {listing(known)}."
    raise ModelError(message, "unknown_model", 404)


def model_files(source: Path) -> list[Path]:
    """`source` itself, or the model files directly in it. Hidden ones are still being written."""
    if source.is_dir():
        paths = (path for path in source.iterdir() if path.suffix == ".npz")
        return sorted(path for path in paths if not path.name.startswith(".") and path.is_file())
    return [source] if source.is_file() else []
