import socket
import subprocess
import sys

import requests

from tests.processes import Server, environment
from tests.samples import ROOT, model_bytes


def curl_suite(url, **variables):
    command = [ROOT / "tests/curl/run.sh", url]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True)


def test_the_bundled_service_passes(bundled):
    result = curl_suite(bundled.url)
    assert result.returncode == 0, result.stdout


def test_a_users_model_behind_a_key_passes_and_fails_without_it(tmp_path):
    (tmp_path / "my 猫.npz").write_bytes(model_bytes(loss="svm"))
    with Server(tmp_path, WXB_API_KEY="secret") as server:
        result = curl_suite(server.url, WXB_API_KEY="secret")
        assert result.returncode == 0, result.stdout
        assert curl_suite(server.url).returncode == 1


def test_the_app_passes_under_another_wsgi_server(models):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = "--bind", f"fd://{listener.fileno()}", "--threads", "2", "--no-control-socket"
        with subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "wxb_service:create_app()"],
            env=environment(WXB_MODELS=str(models), WXB_MAX_BODY_MB="1"),
            pass_fds=[listener.fileno()],
        ) as process:
            try:
                assert requests.get(f"{url}/models/soft", timeout=30).ok
                result = curl_suite(url, WXB_MAX_BODY_MB="1")
            finally:
                process.terminate()
    assert result.returncode == 0, result.stdout
