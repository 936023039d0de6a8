"""Data sets as they are really shipped. No image is decoded to decide what they are."""

import json
import re
import shlex
import struct
import zipfile
import zlib
from collections import Counter

import pytest
from hypothesis import given, settings

from tests.damage import damaged
from tests.samples import SHIP, noise
from wxb import DataError
from wxb_trainer import datasets, train
from wxb_trainer.options import Labelling

PNG = SHIP.read_bytes()


def images(pattern, count=3):
    """pets/{cat,dog}/#.png gives three images in each folder."""
    if not (choice := re.search("{(.*?)}", pattern)):
        return {pattern.replace("#", str(n)): PNG for n in range(count)}
    each = (pattern.replace(choice[0], option, 1) for option in choice[1].split(","))
    return {name: PNG for one in each for name in images(one, count)}


def table(header, row, count=6):
    """In `row`, # is its number and {a,b} takes turns."""

    def line(n):
        return re.sub("{([^{}]*?,[^{}]*?)}", lambda m: (o := m[1].split(","))[n % len(o)], row)

    return "\n".join([header] * bool(header) + [line(n).replace("#", str(n)) for n in range(count)])


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def listings(data, **labelling):
    with datasets.open_data(data, Labelling(**labelling)) as parts:
        return {name: part() for name, part in parts.items()}


def found(data, **labelling):
    return {
        name: dict(Counter(each.classes[label] for label in each.labels))
        for name, each in listings(data, **labelling).items()
    }


def pets(count=3, *parts):
    return {part: {"cat": count, "dog": count} for part in parts or ["train"]}


def studio_task(n):
    answer = {"result": [{"from_name": "kind", "value": {"choices": [["cat", "dog"][n % 2]]}}]}
    guess = {"result": [{"value": {"choices": ["cat"]}}]}
    image = f"/data/upload/7/0a1b2c3{n}-{n}.jpg"
    return {"id": n, "data": {"image": image}, "annotations": [answer], "predictions": [guess]}


FLAT = images("images/#.jpg", 6)
WRAPPED = images("images/{cat,dog}/#.png")
IN_WRAPPED = "images/{cat,dog}/{0,0,1,1,2,2}.png"
CASES = {
    "guesses beside class folders": (
        WRAPPED | {"predictions.csv": table("file,label", IN_WRAPPED + ",dog")},
        pets(),
    ),
    "captions beside class folders": (
        WRAPPED | {"notes.csv": table("file,text", IN_WRAPPED + ",my pet #")},
        pets(),
    ),
    "parts beside class folders": (
        WRAPPED
        | {"s.csv": table("file,split", IN_WRAPPED + ",{test,test,train,train,train,train}")},
        pets(2) | pets(1, "test"),
    ),
    "tables that overlap": (
        FLAT
        | {"all.csv": table("file,label", "#.jpg,{cat,dog}")}
        | {"test.csv": table("file,label", "#.jpg,{cat,dog}", 2)},
        pets(2) | pets(1, "test"),
    ),
    "a column that marks the val part": (
        FLAT | {"t.csv": table("file,label,is_valid", "#.jpg,{cat,dog},{1,1,0,0,0,0}")},
        pets(2) | pets(1, "val"),
    ),
    "one-hot classes named like headings": (
        FLAT | {"t.csv": table("file,index,target", "#.jpg,{1,0},{0,1}")},
        {"train": {"index": 3, "target": 3}},
    ),
    "digits in the classes of file names": (
        images("{F16,B52}_#.jpg"),
        {"train": {"F16": 3, "B52": 3}},
    ),
    "folds above the classes": (images("fold_{0,1}/{cat,dog}/#.png"), pets(6)),
    "years below the classes": (images("{cat,dog}/{2023,2024}/#.png"), pets(6)),
    "parts below the classes": (images("{cat,dog}/{train,test}/#.png"), pets(3, "train", "test")),
    "breeds below the classes": (images("{cat/manx,cat/rex,dog/pug,dog/lab}/#.png"), pets(6)),
    "a copy inside": (images("{set,set/set}/{cat,dog}/#.png"), pets()),
    "an unlabelled folder": (images("{train/cat,train/dog,predict}/#.png"), pets()),
    "masks in each class": (images("{cat,dog}/{images,masks}/#.png"), pets()),
    "annotations beside images": (images("{images,annotations/maps}/{cat,dog}_#.png"), pets()),
    "classes named like parts": (
        images("{train,test,images,car}/#.png"),
        {"train": dict.fromkeys(["train", "test", "images", "car"], 3)},
    ),
    "classes named like masks": (
        images("{mask,no_mask}/#.png"),
        {"train": {"mask": 3, "no_mask": 3}},
    ),
    "numbered classes": (images("class_{1,2}/#.png"), {"train": {"class_1": 3, "class_2": 3}}),
    "names in parts": (images("train/{cat,dog}.#.jpg") | images("test/#.jpg"), pets()),
    "names after numbers": (images("00#-{cat,dog}.jpg"), pets()),
    "Tiny ImageNet": (
        images("train/{cat,dog}/images/#.JPEG")
        | {"train/cat/cat_boxes.txt": table("", "#.JPEG\t#\t0\t{8,9}\t9", 3)}
        | images("val/images/v#.JPEG", 6)
        | {"val/val_annotations.txt": table("", "v#.JPEG\t{cat,dog}\t0\t0\t9\t9")},
        pets(3, "train", "val"),
    ),
    "Kaggle": (
        images("{train,test}_images/#.jpg", 6)
        | {"train.csv": table("id,kind", "#,{cat,dog}"), "test.csv": table("id,width", "#,9")}
        | {"sample_submission.csv": table("id,kind", "#,cat")},
        pets(),
    ),
    "row numbers beside numbered images": (
        FLAT
        | {"labels.csv": ",image_id,label\n0,5,cat\n1,4,cat\n2,3,cat\n3,2,dog\n4,1,dog\n5,0,dog"},
        pets(),
    ),
    "shards and a table": (
        {f"images_part_{n // 3}/IMG_{n}.jpg": PNG for n in range(6)}
        | {"metadata.csv": table("image_id,age,label", "IMG_#,3#,{cat,dog}")},
        pets(),
    ),
    "a table for each part": (
        images("images/{a,b}#.jpg", 6)
        | {
            f"{p}.txt": table("", f"images/{s}#.jpg {{cat,dog}}")
            for p, s in [("train", "a"), ("val", "b")]
        },
        pets(3, "train", "val"),
    ),
    "Hugging Face's tables": (
        images("{train,test}/#.png", 6)
        | {
            f"{p}/metadata.csv": table("file_name,label", "#.png,{cat,dog}")
            for p in ("train", "test")
        },
        pets(3, "train", "test"),
    ),
    "JSON Lines": (
        {f"batch{n // 3}/{n}.png": PNG for n in range(6)}
        | {
            "metadata.jsonl": "\n".join(
                json.dumps({"file_name": f"batch{n // 3}/{n}.png", "label": ["cat", "dog"][n % 2]})
                for n in range(6)
            )
        },
        pets(),
    ),
    "Roboflow": (
        images("{train,valid}/#.jpg", 6)
        | {"train/_classes.csv": table("filename, cat, dog, fox", "#.jpg, {1,0}, {0,1}, 0")}
        | {"valid/_classes.csv": table("filename, cat, dog, fox", "#.jpg, {1,0}, {0,1}, 0")},
        pets(3, "train", "val"),
    ),
    "Label Studio's CSV": (
        FLAT
        | {
            "p.csv": table(
                "annotator,id,image,kind,lead_time",
                "1,#,/data/local-files/?d=x%20y/images/#.jpg,{cat,dog},1.5",
            )
        },
        pets(),
    ),
    "Label Studio's JSON": (FLAT | {"p.json": json.dumps([*map(studio_task, range(6))])}, pets()),
    "a table that numbers the folders": (
        images("{cat,dog}/#.png")
        | {"list.csv": table("file,label", "{cat,dog}/{0,0,1,1,2,2}.png,{0,1}")},
        pets(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_layout_gives_its_real_classes_and_parts(tmp_path, case):
    files, expected = CASES[case]
    write(tmp_path, files)
    assert found(tmp_path) == expected


def test_ids_mean_the_named_column_and_the_tables_own_part(tmp_path):
    for case, first in (
        ("row numbers beside numbered images", "images/5.jpg"),
        ("Kaggle", "train_images/0.jpg"),
    ):
        write(tmp_path / case, CASES[case][0])
        [file] = (tmp_path / case).glob("[lt][ar][ba]*.csv")
        assert listings(file)["train"].filename(0) == first


@pytest.mark.parametrize(
    ("pattern", "readings"),
    [
        ("{colour,grey}/{cat,dog}/#.png", [{"colour", "grey"}, {"cat", "dog"}]),
        ("set/{train/cat,train/dog,extra}/#.png", [{"train", "extra"}, {"cat", "dog"}]),
        ("shard_{0,1}/#.png", [{"shard_0", "shard_1"}]),
    ],
)
def test_two_readings_are_refused_with_an_option_for_each_that_works(tmp_path, pattern, readings):
    write(tmp_path, images(pattern))
    with pytest.raises(DataError) as caught:
        found(tmp_path)
    options = [shlex.split(each)[1] for each in re.findall("--label-from '.*?'", str(caught.value))]
    assert [set(found(tmp_path, label_from=each)["train"]) for each in options] == readings


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (images("{IMG,DSC}_000#.jpg"), "no class folders"),
        (images("{F16,F22,B52}_#.jpg"), "--label-from"),
        (WRAPPED | {"c.csv": table("file,author", IN_WRAPPED + ",{a,b,c}")}, "c.csv labels"),
        (
            FLAT | {f"{name}.csv": table("file,label", f"#.jpg,{name}") for name in "ab"},
            "a.csv labels 0.jpg as 'a', and b.csv as 'b'",
        ),
        (FLAT | {"labels.xlsx": "PK"}, "Not used.*labels.xlsx"),
        (
            FLAT | {"m.csv": table("file,dx,sex", "#.jpg,{a,b},{f,m,m}")},
            "--label-column with one of 'dx', 'sex'",
        ),
        (FLAT | {"m.csv": table("file,a,b", "#.jpg,1,{0,1}")}, "line 3, marks 2 classes"),
        (FLAT | {"m.jsonl": '{"file": "0.jpg", "label": ["a", "b"]}'}, "several labels"),
        (images("{a,b}/x#.jpg") | {"m.csv": table("id,label", "x#,{p,q}", 3)}, "could mean any of"),
        (
            images("{cat,dog}/#.png") | {"m.jsonl": '{"file": "cat/0.png", "label": "dog"}'},
            "m.jsonl labels",
        ),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, files, words):
    write(tmp_path, files)
    with pytest.raises(DataError, match=words):
        found(tmp_path)


def test_a_label_file_is_never_passed_over_in_silence(tmp_path):
    write(
        tmp_path,
        images("{cat,dog}/#.png") | {"labels.xlsx": "PK", "README.txt": "cat/0.png is mine"},
    )
    assert listings(tmp_path)["train"].layout[1].endswith(": 'labels.xlsx'.")


def test_a_missing_file_is_not_taken_for_its_namesake(tmp_path):
    write(tmp_path, images("x/dog/#.png") | {"m.csv": "dog/0.png,dog\ncat/1.png,cat"})
    listing = listings(tmp_path / "m.csv")["train"]
    assert [listing.filename(n) for n in (0, 1)] == ["x/dog/0.png", "cat/1.png"]


def test_options_choose_the_column_and_the_path(tmp_path):
    write(tmp_path, images("{train,test}/p#_{cat,dog}_x.png"))
    assert found(tmp_path, label_from="_([a-z]+)_") == pets(3, "train", "test")
    write(tmp_path / "t", FLAT | {"m.csv": table("file,dx,sex,group", "#.jpg,{cat,dog},f,{a,a,b}")})
    assert found(tmp_path / "t", label_column="dx") == pets()
    assert listings(tmp_path / "t", label_column="dx")["train"].groups == list("aabaab")


def test_parquet_files_give_their_images_class_names_and_parts(tmp_path):
    import pyarrow
    import pyarrow.parquet

    (tmp_path / "data").mkdir()
    features = {"info": {"features": {"label": {"names": ["dog", "cat"], "_type": "ClassLabel"}}}}
    shards = {"train-0": [0, 1, 1], "train-1": [0], "validation-0": [0, 1], "test-0": [-1, -1]}
    for name, labels in shards.items():
        columns = {"img": [{"bytes": PNG, "path": None}] * len(labels), "label": labels}
        shard = pyarrow.table(columns, metadata={"huggingface": json.dumps(features)})
        pyarrow.parquet.write_table(shard, tmp_path / f"data/{name}.parquet")
    assert found(tmp_path) == pets(2) | pets(1, "val")
    assert found(tmp_path / "data/train-0.parquet") == {"train": {"dog": 1, "cat": 2}}


@pytest.mark.parametrize(
    "form", ["columns", "label last", "no headings", "bare, label last", "numbered", "one cell"]
)
def test_a_table_of_pixels_is_read_row_by_row(tmp_path, form):
    pixels, names = noise(4, 9, 9), [f"pixel{n}" for n in range(81)]
    rows = [["label", *names], *([n % 2, *image.ravel()] for n, image in enumerate(pixels))]
    rows = {
        "label last": [[*row[1:], row[0]] for row in rows],
        "no headings": rows[1:],
        "bare, label last": [[*row[1:], row[0]] for row in rows[1:]],
        "numbered": [["label", *range(81)], *rows[1:]],
        "one cell": [
            ["emotion", "pixels"],
            *([row[0], " ".join(map(str, row[1:]))] for row in rows[1:]),
        ],
    }.get(form, rows)
    write(tmp_path, {"train.csv": "\r\n".join(",".join(map(str, row)) for row in rows)})
    for data in tmp_path, tmp_path / "train.csv":
        listing = listings(data)["train"]
        assert (listing.images[..., 0] == pixels).all()
        assert listing.labels.tolist() == [0, 1, 0, 1]


@settings(max_examples=300)
@given(
    data=damaged(
        [
            table("id,label,split", "#,{cat,dog},train").encode(),
            table("file,a,b", "#.jpg,{0,1},{1,0}").encode(),
            table("", "{0,1}," + ",".join(["7"] * 64), 2).encode(),
            json.dumps([studio_task(0)]).encode(),
        ]
    )
)
def test_a_damaged_table_ends_in_labels_or_in_our_own_error(tmp_path, data):
    name = "t.json" if data.startswith(b"[") else "t.csv"
    write(tmp_path, FLAT | {name: data})
    try:
        assert sum(found(tmp_path / name).get("train", {}).values()) <= 6
    except DataError as error:
        assert name in str(error) or "label" in str(error)


def zip_without_a_stated_encoding(file, names, encoding, extra=False):
    stand_ins = [
        letter * len(name.encode(encoding)) for letter, name in zip("QZ", names, strict=True)
    ]
    with zipfile.ZipFile(file, "w") as archive:
        for stand_in, name in zip(stand_ins, names, strict=True):
            entry, path = zipfile.ZipInfo(f"d/{stand_in}/0.png"), f"d/{name}/0.png"
            field = struct.pack("<BI", 1, zlib.crc32(path.encode(encoding))) + path.encode()
            entry.extra = struct.pack("<HH", 0x7075, len(field)) + field if extra else b""
            archive.writestr(entry, PNG)
    data = file.read_bytes()
    for stand_in, name in zip(stand_ins, names, strict=True):
        data = data.replace(f"d/{stand_in}/".encode(), f"d/{name}/".encode(encoding))
    file.write_bytes(data)
    return file


@pytest.mark.parametrize(
    ("names", "encoding", "extra"),
    [
        (["café", "Löwe"], "cp437", False),
        (["café", "кошка"], "utf-8", False),
        (["猫", "鹿"], "utf-8", False),
        (["żółw", "20°C"], "utf-8", False),
        (["кот", "ёж"], "utf-8", False),
        (["猫", "鹿"], "gbk", True),
    ],
)
def test_zip_names_are_read_where_their_encoding_is_plain(tmp_path, names, encoding, extra):
    file = zip_without_a_stated_encoding(tmp_path / "d.zip", names, encoding, extra)
    assert set(found(file)["train"]) == set(names)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["猫", "鹿"], "gbk"),
        (["狗", "鸟"], "gbk"),
        (["кот", "пёс"], "cp866"),
        (["café", "thé"], "cp1252"),
        (["kočka", "pes"], "cp852"),
        (["ネコ", "イヌ"], "shift_jis"),
    ],
)
def test_zip_names_in_doubt_are_refused(tmp_path, names, encoding):
    with pytest.raises(DataError, match="does not state the encoding"):
        found(zip_without_a_stated_encoding(tmp_path / "d.zip", names, encoding))


def test_a_link_to_itself_is_skipped_and_named(tmp_path):
    write(tmp_path, images("{cat,dog}/#.png"))
    (tmp_path / "cat/loop.png").symlink_to("loop.png")
    (tmp_path / "loop").symlink_to("loop")
    assert [each.filename for each in train(tmp_path).summary.skipped] == ["cat/loop.png"]
