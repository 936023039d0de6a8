import subprocess
import sys

from PIL import Image

from tests.samples import ROOT, write_folder
from wxb_trainer import train


def run(script, *arguments):
    command = [sys.executable, ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, text=True)


def test_the_margins_are_drawn(tmp_path):
    run("margins.py", tmp_path / "margins.png")
    assert len(Image.open(tmp_path / "margins.png").getcolors(10**6)) > 100


def test_nearest_neighbour_finds_easy_classes(tmp_path):
    for seed, part in enumerate(["train", "test"]):
        write_folder(tmp_path / part, {"a": 3, "b": 3}, seed)
    lines = run("nearest_neighbour.py", tmp_path).splitlines()
    assert ["100.0%" in line for line in lines if line.startswith("nearest")] == [True, True]


def test_a_timm_model_is_exported_and_trained_on(torch_python, photo_sets, tmp_path):
    script = ROOT / "examples/export_encoder.py"
    subprocess.run([torch_python, script, "resnet18.a1_in1k", tmp_path / "r.onnx"], check=True)
    training = train(photo_sets / "steel/train", features=tmp_path / "r.onnx")
    assert training.summary.validation.accuracy > 0.9
    assert training.model.features.network.outputs["maps"].shape == (1, 7, 7, 512)
