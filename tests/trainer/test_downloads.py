import hashlib
import shutil

import pytest

from tests.mock_http import serving
from tests.samples import write_folder
from wxb import DataError
from wxb_trainer import downloads, train


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("WXB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("d", "gztar", write_folder(tmp_path / "d", {"a": 3, "b": 3}))
    return (tmp_path / "d.tar.gz").read_bytes()


def point_at(monkeypatch, url, archive):
    checksums = {"d.tar.gz": hashlib.sha256(archive).hexdigest()}
    monkeypatch.setitem(downloads.KNOWN, "cifar10", downloads.Download(f"{url}/", checksums))


def test_a_named_set_is_downloaded_once_through_a_redirect(archive, monkeypatch, tmp_path):
    paths = []

    def handle(request):
        paths.append(request.path)
        if request.path == "/moved":
            request.answer(200, archive, {"Content-Encoding": "gzip"})
        else:
            request.answer(302, b"", {"Location": "/moved"})

    with serving(handle) as url:
        point_at(monkeypatch, url, archive)
        assert train("cifar10").summary.images == train("cifar10").summary.images == 6
        assert paths == ["/d.tar.gz", "/moved"]
        (tmp_path / "cache/cifar10/d.tar.gz").write_bytes(b"rotten")
        assert train("cifar10").summary.images == 6


@pytest.mark.parametrize("fault", ["error page", "page that says 200"])
def test_a_failed_download_leaves_nothing_behind(archive, monkeypatch, tmp_path, fault):
    def handle(request):
        request.close_connection = True
        request.answer(503 if fault == "error page" else 200, b"<html>")

    with serving(handle) as url, pytest.raises(DataError, match="Try again"):
        point_at(monkeypatch, url, archive)
        train("cifar10")
    assert not [path for path in tmp_path.glob("cache/**/*") if path.is_file()]


@pytest.mark.parametrize("host", ["resumes", "starts again", "sent bad bytes"])
def test_a_cut_download_goes_on_where_it_stopped(archive, monkeypatch, tmp_path, host):
    ranges = []

    def handle(request):
        ranges.append(request.headers["Range"])
        request.close_connection = True
        if len(ranges) == 1:
            start = bytes(500) if host == "sent bad bytes" else archive[:500]
            request.answer(200, start, {"Content-Length": len(archive)})
        elif len(ranges) == 2:
            request.answer(503, b"")
        elif ranges[-1] and host != "starts again":
            request.answer(206, archive[500:])
        else:
            request.answer(200, archive)

    with serving(handle) as url:
        point_at(monkeypatch, url, archive)
        with pytest.raises(DataError, match="500 bytes so far are kept"):
            train("cifar10")
        assert not (tmp_path / "cache/cifar10/d.tar.gz").exists()
        assert train("cifar10").summary.images == 6
    assert ranges == [None, "bytes=500-", "bytes=500-"] + [None] * (host == "sent bad bytes")
    assert [path.name for path in tmp_path.glob("cache/cifar10/*")] == ["d.tar.gz"]


def test_fashion_mnist_gets_its_class_names(fashion_mnist, monkeypatch, tmp_path):
    monkeypatch.setenv("WXB_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    known = downloads.KNOWN["fashion-mnist"]
    files = {name: (fashion_mnist / name).read_bytes() for name in known.checksums}
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    with serving(lambda request: request.answer(200, files[request.path[1:]])) as url:
        local = downloads.Download(f"{url}/", checksums, known.class_names)
        monkeypatch.setitem(downloads.KNOWN, "fashion-mnist", local)
        assert train("fashion-mnist", reg=1).model.labels[::9] == ("T-shirt/top", "Ankle boot")
