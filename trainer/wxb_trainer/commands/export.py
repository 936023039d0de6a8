"""`wxb export`"""

from pathlib import Path

import click

from wxb_trainer.commands.output import check_suffix, show


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("file", metavar="FILE.onnx", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace an existing file.")
def export(model_name: str, file: Path, force: bool) -> None:
    """Write a model as one ONNX graph.

    The graph takes 'pixels' (uint8, N×H×W×C) and gives 'scores'. Its metadata has the labels, and
    the rule by which to prepare the pixels.
    """
    from wxb import WxbError, files, load, runtime

    check_suffix(file, ".onnx")
    if file.exists() and not force:  # It may be the encoder that the model was trained on.
        raise WxbError(f"{file} already exists. Use --force to replace it, or another name.")
    model = load(model_name)
    runtime.require("onnx")

    from wxb_trainer.export import to_onnx

    with files.atomic_write(file) as stream:
        stream.write(to_onnx(model))
    show([f"Wrote {file}, which takes pixels of N×{'×'.join(map(str, model.shape))}"])
