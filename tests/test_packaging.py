"""Installing outside the checkout. The dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.processes import Server, wxb_json
from tests.samples import ROOT, SHIP, model_bytes, write_folder


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the project, in which a user has trained a model."""
    copy = tmp_path_factory.mktemp("packaging") / "wxb"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache"))
    (copy / "models/private.npz").write_bytes(model_bytes())
    return copy


@pytest.fixture(scope="module")
def wheel(checkout):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", checkout, "-w", checkout.parent)
    return next(checkout.parent.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(checkout):
    if not shutil.which("git"):
        pytest.skip("install git")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in ("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Test"):
        run("git", *step, cwd=checkout)
    return f"git+{checkout.as_uri()}"


def test_the_wheel_has_the_bundled_models_and_no_others(wheel):
    models = [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".npz")]
    assert sorted(models) == [f"wxb_models/cifar10-{n}.npz" for n in ("patches", "softmax", "svm")]


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_copy_serves_and_trains(request, tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "-q", "--no-deps", request.getfixturevalue(source))
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    installed = {"command": tmp_path / "env/bin/wxb", "cwd": tmp_path}
    assert not list(packages.rglob("private.npz"))
    with Server(**installed) as server:
        assert str(packages) in server.banner
        assert server.post("/predict", SHIP.read_bytes()).json()["label"] == "ship"
        for path in "/", "/docs", "/static/page.js", "/models/cifar10-svm/templates.png":
            assert server.get(path).ok
    data = write_folder(tmp_path / "pets", {"a": 5, "b": 5})
    assert wxb_json("train", data, **installed)["images"] == 10
    assert (
        wxb_json("evaluate", "pets-softmax", data, "--report", "r.html", **installed)["images"]
        == 10
    )


def test_the_short_cuts_are_optional(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(deflate=None, pyspng=None, simplejpeg=None)"
    )
    expected = wxb_json("predict", "cifar10-svm", SHIP)
    assert wxb_json("predict", "cifar10-svm", SHIP, PYTHONPATH=tmp_path) == expected
