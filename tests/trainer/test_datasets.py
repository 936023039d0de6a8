import gzip
import io
import pickle
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings

from tests.damage import damaged
from tests.samples import RGB, SHIP, blobs, noise, write_folder
from wxb import DataError
from wxb.images import Rule
from wxb_trainer import datasets, train
from wxb_trainer.encoding.stream import decode_all


def decoded(data, part="train"):
    with datasets.open_data(data) as parts:
        return decode_all(parts[part](), Rule(RGB))


def read(data, part="train"):
    return decoded(data, part).listing


def counts(data, part="train"):
    images = read(data, part)
    return dict(zip(images.classes, np.bincount(images.labels).tolist(), strict=True))


def archive_of(files, kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    else:
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0) if kind == "tar.gz" else buffer.getvalue()


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


def test_classes_keep_their_names_in_a_persons_order(tmp_path):
    names = ["1", "2", "10", "café", "red panda", "train", "猫"]
    assert read(write_folder(tmp_path, dict.fromkeys(names[::-1], 1))).classes == names


def test_clutter_is_neither_a_class_nor_a_warning(tmp_path):
    write_folder(tmp_path, {"a": 2, "b": 2, ".ipynb_checkpoints": 1, "__MACOSX": 1})
    for name in "README.md", "a/README", "a/.DS_Store", "a/._0.png", "b/Thumbs.db", "b/notes.xml":
        (tmp_path / name).write_text("not an image")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert (counts(tmp_path), read(tmp_path).skipped) == ({"a": 2, "b": 2}, [])


def test_images_count_at_any_depth_and_under_any_name(tmp_path):
    write_folder(tmp_path, {"a": 1, "b": 1})
    (tmp_path / "a/x/y").mkdir(parents=True)
    shutil.copy(SHIP, tmp_path / "a/x/y/scan0001")
    assert counts(tmp_path) == {"a": 2, "b": 1}


def test_unreadable_images_are_named_and_left_alone(tmp_path):
    write_folder(tmp_path, {"a": 2, "b": 2})
    (tmp_path / "a/page.jpg").write_text("<html>")
    (tmp_path / "a/1.png").write_bytes(b"")
    images = read(tmp_path)
    assert [file.filename for file in images.skipped] == ["a/1.png", "a/page.jpg"]
    assert ([images.filename(n) for n in range(3)], images.labels.tolist()) == (
        ["a/0.png", "b/2.png", "b/3.png"],
        [0, 1, 1],
    )
    assert (tmp_path / "a/page.jpg").read_text() == "<html>"


@pytest.mark.parametrize("kind", [None, "zip", "tar", "gztar", "xztar"])
def test_parts_are_found_inside_a_wrapping_folder(tmp_path, kind):
    for number, part in enumerate(["Train", "valid", "test"], 1):
        write_folder(tmp_path / "data/pets" / part, {"猫": number, "dog": 1})
    data = (
        shutil.make_archive(tmp_path / "pets", kind, tmp_path / "data")
        if kind
        else tmp_path / "data"
    )
    assert [counts(data, part)["猫"] for part in ("train", "val", "test")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("classes", "words"),
    [({"a": 3}, "one class only"), ({"a": 3, "b": 0, "c": 2}, "'b' is empty"), ({}, "no images")],
)
def test_too_little_data_is_explained(tmp_path, classes, words):
    with pytest.raises(DataError, match=words):
        train(write_folder(tmp_path, classes))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, kind):
    (tmp_path / "up").write_bytes(archive_of({"a/../../escaped": b"x"}, kind))
    with pytest.raises(DataError, match="leads outside"):
        read(tmp_path / "up")
    (tmp_path / "absolute").write_bytes(archive_of({str(tmp_path / "escaped"): b"x"}, kind))
    with pytest.raises(DataError, match="no images"):
        read(tmp_path / "absolute")
    assert not (tmp_path / "escaped").exists()


def test_a_link_in_a_tar_is_never_followed_outside(tmp_path):
    with tarfile.open(tmp_path / "d.tar", "w") as archive:
        link = tarfile.TarInfo("a/0.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(SHIP)
        archive.addfile(link)
    with pytest.raises(DataError, match="is a link"):
        read(tmp_path / "d.tar")


FILES = {f"{name}/{n}.png": SHIP.read_bytes() for name in "ab" for n in range(2)}


def test_a_tar_cut_between_two_files_is_not_taken_for_whole(tmp_path):
    data = archive_of(FILES, "tar")
    (tmp_path / "d.tar").write_bytes(data[: data.index(b"b/1.png")])
    with pytest.raises(DataError, match="cut short"):
        read(tmp_path / "d.tar")


@settings(max_examples=300)
@given(data=damaged([archive_of(FILES, kind) for kind in ("zip", "tar", "tar.gz")]))
def test_a_damaged_archive_ends_in_images_or_in_our_own_error(tmp_path, data):
    (tmp_path / "archive").write_bytes(data)
    try:
        assert len(read(tmp_path / "archive").labels) <= 4
    except DataError as error:
        assert "archive" in str(error) or "folder" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "a/0.png,x\nb/1.png,猫",
        "\ufefffile;label\r\na\\0.png;x\r\n;\r\nb\\1.png;猫\r\n",
        'sep=,\nMy pets,\n\nLabel, File\nx , a/0.png\n"猫","./b/1.png"\n',
        ",file,species\n0,a/0.png,x\n1,b/1.png,猫\n",
        ",path,width,class\n0,a/0.png,32,x\n1,b/1.png,32,猫\n",
        "file\tlabel\tsplit\na/0.png\tx\ttrain\nb/1.png\t猫\ttrain\nb/1.png\tx\ttest\n",
    ],
)
def test_a_csv_is_read_as_spreadsheets_save_it(tmp_path, text):
    write_folder(tmp_path, {"a": 1, "b": 1})
    (tmp_path / "labels.csv").write_bytes(text.encode())
    images = read(tmp_path / "labels.csv")
    assert (images.classes, images.labels.tolist(), images.skipped) == (["x", "猫"], [0, 1], [])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("a/0.png,café".encode("cp1252"), "not UTF-8"),
        ("a/0.png,x".encode("utf-16"), "not UTF-8"),
        (b"file,label\na/0.png,x\nb/1.png,\n", "line 3, has no usable label"),
        (b"file,label\na/0.png,x, y\n", "line 2, has more cells"),
        (b"file,one,two\na/0.png,x,y\n", "unclear which"),
        (b"a/0.png,ship\nb/1.png,Ship.\n", "line 2, has the label 'Ship.'"),
        (b"a/0.png,1\nb/1.png,1.0\n", "line 2, has the label '1.0'"),
        (b"a/0.png,1\nTotal,1\n", "line 2, has no usable file"),
        (b"file,label\na/7,x\na/8,x\nb/1.png,y\n", "line 2, has no usable file"),
        (b"id,label\n1,x\n", "no column of image files"),
    ],
)
def test_an_ambiguous_csv_is_explained(tmp_path, data, words):
    (tmp_path / "labels.csv").write_bytes(data)
    with pytest.raises(DataError, match=words):
        read(tmp_path / "labels.csv")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("form", ["binary", "python 2", "python 3"])
def test_cifar_batches_are_read_plane_by_plane(tmp_path, form, packed):
    images, labels = noise(4, *RGB), [1, 0, 1, 1]
    planes = images.transpose(0, 3, 1, 2).reshape(4, -1)
    if form == "binary":
        batch = np.column_stack([labels, planes]).astype(np.uint8).tobytes()
        files = {
            "data_batch_1.bin": batch,
            "test_batch.bin": batch,
            "batches.meta.txt": b"cat\ndog\n\n",
        }
    else:
        batch = pickle.dumps({b"data": planes, b"labels": labels}, 2)
        if form == "python 2":  # The official files' opcodes: byte strings and numpy's old module.
            batch = (
                b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U"
                b"\x01b\x87R(K\x01K\x04M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NN"
                b"NJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x30\x00\x00"
                + planes.tobytes()
                + b"tbU\x06labels](K\x01K\x00K\x01K\x01eu."
            )
        meta = pickle.dumps({"label_names": ["cat", "dog"]}, 2)
        files = {"data_batch_1": batch, "test_batch": batch, "batches.meta": meta}
    (tmp_path / "c.tar.gz").write_bytes(
        archive_of({f"batches/{n}": d for n, d in files.items()}, "tar.gz")
    )
    shutil.unpack_archive(tmp_path / "c.tar.gz", tmp_path / "c")
    found = decoded(tmp_path / ("c.tar.gz" if packed else "c"), "test")
    assert (found.pixels == images).all()
    assert (found.listing.classes, found.labels.tolist()) == (["cat", "dog"], labels)


def test_no_code_in_a_pickle_runs(tmp_path):
    (tmp_path / "batches.meta").write_bytes(pickle.dumps({"label_names": ["a"]}))
    (tmp_path / "data_batch_1").write_bytes(f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    with pytest.raises(DataError, match=r"asks to run os\.mkdir"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("pack", "suffix"), [(bytes, ""), (gzip.compress, ".gz")])
def test_idx_files_keep_their_shape(tmp_path, pack, suffix):
    images, labels = blobs([5, 5], (6, 7))
    for stem in "train", "t10k":
        (tmp_path / f"{stem}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(images)))
        (tmp_path / f"{stem}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(labels.astype("u1"))))
    training = train(tmp_path)
    assert training.model.features.mean_image[..., 0] == pytest.approx(images.mean(axis=0))
    assert training.summary.test.images == 10


@settings(max_examples=200)
@given(data=damaged([idx(noise(4, 3, 3)), gzip.compress(idx(noise(4, 3, 3)), mtime=0)]))
def test_a_damaged_idx_file_ends_in_images_or_in_our_own_error(tmp_path, data):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(data)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(np.uint8([0, 1, 0, 1])))
    try:
        assert len(read(tmp_path).labels) == 4
    except DataError as error:
        assert "IDX" in str(error) or "images" in str(error)


@pytest.mark.parametrize(
    ("more", "classes"),
    [
        ({"labels": [10, 2, 10]}, ["2", "10"]),
        ({"labels": [[10.0], [2.0], [10.0]]}, ["2", "10"]),
        ({"labels": ["猫", "a", "猫"]}, ["a", "猫"]),
        ({"labels": [[0, 1], [1, 0], [0, 1]]}, ["0", "1"]),
        ({"labels": [2, 0, 2], "class_names": ["z", "unused", "a"]}, ["z", "a"]),
    ],
)
def test_npz_labels_come_in_several_forms(tmp_path, more, classes):
    np.savez(tmp_path / "d.npz", images=noise(3, *RGB), **more)
    images = read(tmp_path / "d.npz")
    assert (images.classes, images.labels.tolist()) == (classes, [1, 0, 1])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"images": np.zeros((2, 4, 4)), "labels": [0, 1]}, "scale is unclear"),
        ({"images": noise(2, 16), "labels": [0, 1]}, "N×H×W"),
        ({"images": noise(2, 4, 4), "labels": [0, 1, 1]}, "2 images but 3 labels"),
        ({"images": noise(2, 4, 4), "labels": [0.5, 1]}, "whole number"),
        ({"images": noise(2, 4, 4), "labels": np.array([0, None])}, "pickled"),
        ({"images": noise(2, 4, 4)}, "no 'labels'"),
        ({"x": noise(2, 4, 4)}, "holds 'x'"),
    ],
)
def test_a_bad_npz_is_explained(tmp_path, arrays, words):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(DataError, match=words):
        read(tmp_path / "d.npz")


@pytest.mark.parametrize(
    ("train_part", "test_part"),
    [("seg_train", "seg_test"), ("TrainingSet", "eval"), ("train/train", "test/test")],
)
def test_parts_are_never_taken_for_classes(tmp_path, train_part, test_part):
    write_folder(tmp_path / train_part, {"a": 2, "b": 2})
    write_folder(tmp_path / test_part, {"a": 1})
    assert (counts(tmp_path), counts(tmp_path, "test")) == ({"a": 2, "b": 2}, {"a": 1})


def test_an_unlabelled_test_folder_is_named_and_left_out(tmp_path):
    write_folder(tmp_path / "train", {"a": 2, "b": 2})
    write_folder(tmp_path, {"test": 2})
    summary = train(tmp_path).summary
    assert (summary.test, [each.filename for each in summary.skipped]) == (None, ["test/"])


def test_a_folder_of_one_class_can_be_measured_on(tmp_path):
    assert counts(write_folder(tmp_path, {"a": 2})) == {"a": 2}


def test_a_csv_that_contradicts_the_folders_is_not_ignored(tmp_path):
    write_folder(tmp_path, {"monday": 1, "tuesday": 1})
    (tmp_path / "prices.csv").write_text("1,2")
    assert read(tmp_path).classes == ["monday", "tuesday"]
    (tmp_path / "labels.csv").write_text("monday/0.png,cat\ntuesday/1.png,dog")
    with pytest.raises(DataError, match=r"labels\.csv labels the images differently"):
        read(tmp_path)


def test_an_empty_class_in_an_archive_is_noticed(tmp_path):
    folder = write_folder(tmp_path / "d", {"a": 2, "b": 0, "c": 2})
    with pytest.raises(DataError, match="'b' is empty"):
        train(shutil.make_archive(folder, "zip", folder))
