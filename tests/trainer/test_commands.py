import csv
import io
import json
import resource
import shutil
import signal
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.processes import WXB, environment, refusal, wxb, wxb_json
from tests.samples import SHIP, model_bytes, png_declaring, write_folder


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_folder(tmp_path / "pets", {"cat": 8, "dog": 8, "猫": 4})


def test_from_a_folder_to_a_prediction(pets):
    (pets / "cat/bad.png").write_bytes(b"")
    trained = wxb("train", "pets/")
    for words in (
        "20 used, 1 skipped; 20 distinct",
        "5-fold",
        "largest class gives 40.0%",
        "Weakest",
        "wxb serve models/pets-softmax.npz",
    ):
        assert words in trained.stdout
    assert "Skipped cat/bad.png: The image is empty" in trained.stderr
    assert "21 train images, labelled by their folders: cat (9), dog (8), 猫 (4)" in trained.stderr
    assert "Fitting" in trained.stderr
    assert "own training data" in wxb("evaluate", "pets-softmax", "pets").stdout
    assert wxb_json("evaluate", "pets-softmax", "pets")["accuracy"] == 1
    assert wxb_json("predict", "pets-softmax", "pets/猫/19.png")["label"] == "猫"
    assert wxb_json("inspect", "pets-softmax", "--templates", "t.png")["labels"] == [
        "cat",
        "dog",
        "猫",
    ]
    assert Image.open("t.png").width > 3 * 128
    assert "20 images of pets" in wxb("inspect", "pets-softmax").stdout


def test_a_given_lambda_means_one_fit_and_no_held_out_figure(pets):
    summary = wxb_json("train", pets, "--reg", 0.5, "--loss", "svm", "--features", "patches")
    assert (summary["reg"], summary["search"], summary["validation"]) == (0.5, [], None)
    assert summary["out"] == "models/pets-svm-patches.npz"


def test_a_fit_that_was_stopped_early_says_so(pets):
    assert "had not converged" in wxb("train", pets, "--reg", 1e-4, "--max-iterations", 1).stderr


def test_an_existing_model_is_checked_before_any_work(pets, tmp_path):
    (tmp_path / "m.npz").write_text("mine")
    assert "--force" in refusal(wxb("train", "no-such-data", "--out", "m.npz"))
    assert "data set itself" in refusal(wxb("train", "m.npz", "--out", "m.npz", "--force"))
    assert (tmp_path / "m.npz").read_text() == "mine"
    assert wxb("train", pets, "--out", "m.npz", "--force").returncode == 0


def test_a_full_disk_leaves_the_earlier_model_whole(pets, tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes())
    result = wxb("train", pets, "--out", "m.npz", "--force", limits={resource.RLIMIT_FSIZE: 10_000})
    assert "m.npz" in refusal(result)
    assert (tmp_path / "m.npz").read_bytes() == model_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.npz", "pets"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_interrupted_while_writing_leaves_the_earlier_model_whole(pets, tmp_path, number):
    """The signal comes when the new file's bytes have been written, and before it is in place."""
    steps = f"print('written', flush=True), os.kill(os.getpid(), {int(number)})"
    hook = f"import os; os.fsync = lambda file: ({steps})"
    (tmp_path / "sitecustomize.py").write_text(hook)
    (tmp_path / "m.npz").write_bytes(model_bytes())
    result = subprocess.run(
        [WXB, "train", pets, "--out", "m.npz", "--force"],
        env=environment(PYTHONPATH=tmp_path),
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (result.stdout, "Traceback" in result.stderr) == ("written\n", False)
    assert result.returncode != 0
    assert (tmp_path / "m.npz").read_bytes() == model_bytes()
    assert len(list(tmp_path.glob(".*.partial"))) == (number == signal.SIGKILL)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "nowhere"], "no file or folder 'nowhere'"),
        (["train", "pets", "--loss", "l2"], "'l2' is not one of"),
        (["train", "pets", "--out", "pets/cat/0.png/m.npz"], "Cannot write"),
        (["train", "pets/cat/0.png"], "not a data set"),
        (["evaluate", "nothing", "pets"], "no model 'nothing'"),
        (["evaluate", "cifar10-svm", "pets", "--report", "m.npz"], "should end in .html"),
        (["inspect", "pets/cat/0.png"], "not a usable model"),
        (["serve", "pets"], "no model file"),
        (["serve", "--default", "nothing"], "not among"),
        (["fit"], "No such command"),
    ],
)
def test_a_mistake_is_one_line(pets, arguments, words):
    result = wxb(*arguments)
    assert words in refusal(result)
    assert not result.stdout


def test_predict_goes_on_past_a_bad_file(pets):
    (pets / "cat/1.png").write_bytes(b"junk")
    result = wxb("predict", "cifar10-svm", pets, "missing.png", "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, len(lines)) == (1, 21)
    assert [line["code"] for line in lines if "error" in line] == [
        "unsupported_format",
        "unreadable_file",
    ]
    assert lines[0]["filename"] == str(pets / "cat/0.png")


def test_names_stay_text_in_a_csv_and_in_a_terminal(tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes(labels=["=1+1", "-1", "\x1b[2J"]))
    shutil.copy(SHIP, tmp_path / '@a,"b".png')
    arguments = "predict", "m.npz", '@a,"b".png', "--top-k", 3
    rows = list(csv.DictReader(io.StringIO(wxb(*arguments, "--csv", cwd=tmp_path).stdout)))
    assert {row["filename"] for row in rows} == {'\'@a,"b".png'}
    assert {row["label"] for row in rows} == {"'=1+1", "-1", "\x1b[2J"}
    assert r"\x1b[2J" in wxb(*arguments, cwd=tmp_path).stdout


def test_tiny_files_that_declare_huge_contents_are_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "huge.png").write_bytes(png_declaring(13_000, 13_000))
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in "images.npy", "labels.npy":
            with archive.open(name, "w") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": (10**7, 32, 32, 3)}
                np.lib.format.write_array_header_1_0(file, header)
    (tmp_path / "idx").mkdir()
    (tmp_path / "idx/train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 10**9, 28, 28))
    (tmp_path / "idx/train-labels-idx1-ubyte").write_bytes(b"")
    capped = {"cwd": tmp_path, "limits": {resource.RLIMIT_AS: 500 * 2**20}}
    assert "13000×13000" in wxb("predict", "cifar10-svm", "huge.png", **capped).stdout
    for arguments in ("train", "huge.npz"), ("inspect", "huge.npz"), ("train", "idx"):
        assert "declares the shape" in refusal(wxb(*arguments, **capped))


def test_help_loads_no_heavy_library():
    imported = wxb("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "click" in imported
    assert not any(name in imported for name in ("numpy", "flask", "PIL"))
