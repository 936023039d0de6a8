import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.processes import Server
from tests.samples import HOSTILE, encoder_graph, model_bytes

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def given_by(setting, what):
    if not os.environ.get(setting):
        pytest.skip(f"set {setting} to {what}")
    return Path(os.environ[setting]).absolute()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["WXB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def weights():
    """A folder with both pretrained encoders' weights, which are downloaded if it lacks them."""
    folder = given_by("WXB_TEST_WEIGHTS", "a folder into which 110 MB may be downloaded")
    from wxb_trainer.encoders import dinov2, mobilenet
    from wxb_trainer.encoders.weights import find_weights

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WXB_CACHE", str(folder))
        find_weights("dinov2", dinov2.WEIGHTS, None)
        find_weights("mobilenet", mobilenet.WEIGHTS, None)
    return folder


@pytest.fixture(scope="session")
def photo_sets(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in "flowers", "waste", "steel":
        subprocess.run(["tar", "xf", test_data / f"data/{name}.tar", "-C", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def torch_python():
    return (
        given_by("WXB_TEST_TORCH", "a virtual environment with timm and onnxscript") / "bin/python"
    )


@pytest.fixture
def own_encoder(tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "own.onnx").write_bytes(encoder_graph())
    return tmp_path / "own.onnx"


@pytest.fixture(scope="session")
def test_data():
    return given_by("WXB_TEST_DATA", "a folder of reference data (docs/development.md)")


@pytest.fixture(scope="session")
def fashion_mnist():
    return given_by("WXB_TEST_FASHION_MNIST", "the folder of Debian's dataset-fashion-mnist")


@pytest.fixture(scope="session")
def clients():
    return given_by("WXB_TEST_CLIENTS", "a virtual environment with tests/clients/requirements.txt")


@pytest.fixture(scope="session")
def cifar10(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    subprocess.run(["tar", "xf", test_data / "data/cifar10-jpeg.tar.xz", "-C", folder], check=True)
    yield folder / "cifar10"
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def bundled():
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "soft.npz").write_bytes(model_bytes(1, [HOSTILE, "猫", 'café "x"\n']))
    (folder / "margin.npz").write_bytes(model_bytes(2, loss="svm", shape=(28, 20, 1)))
    return folder


@pytest.fixture(scope="session")
def server(models):
    with Server(models, "--default", "soft") as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = os.environ.get("WXB_TEST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("install Chromium, or set WXB_TEST_CHROMIUM to it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that fails its test on a dialog, a script error or a request to another host."""
    page, faults = browser.new_page(), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    local = "http://127.0.0.1:", "blob:", "data:", "file:"
    page.on("request", lambda r: None if r.url.startswith(local) else faults.append(r.url))
    yield page
    page.close()
    assert not faults
