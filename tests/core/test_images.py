import io
import struct
import zlib

import numpy as np
import pillow_heif
import png
import pytest
from hypothesis import given, settings
from PIL import Image, ImageOps

from tests.damage import damaged
from tests.samples import RGB, encoded, noise, png_declaring, scene
from wxb import ImageError
from wxb.images import Rule, plain, read_image

pillow_heif.register_heif_opener()

FORMATS = ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM"]


def pixels(source, shape=RGB):
    return read_image(source, Rule(shape)).pixels.astype(int)


def squashed(image):
    return np.asarray(image.convert("RGB").resize((32, 32), Image.BICUBIC)).astype(int)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM"])
def test_an_image_of_the_models_size_passes_through_unchanged(format):
    picture = read_image(encoded(noise(*RGB), format), Rule(RGB))
    assert (picture.pixels == noise(*RGB)).all()
    assert picture.resized_from is None


@pytest.mark.parametrize("format", FORMATS)
def test_every_listed_format_shows_the_same_picture(format):
    assert abs(pixels(encoded(scene(), format)) - squashed(scene())).mean() < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    stored = scene(400, 240)
    stored.getexif()[274] = orientation
    data = encoded(stored, format, exif=stored.getexif().tobytes())
    upright = ImageOps.exif_transpose(stored)
    picture = read_image(data, Rule((20, 30, 3)))
    assert abs(picture.pixels - np.asarray(upright.resize((30, 20)), int)).mean() < 4
    assert picture.resized_from == upright.size


def test_the_eight_orientation_photos_look_alike(test_data):
    first, *others = map(pixels, sorted(test_data.glob("images/exif-orientation/*.jpg")))
    assert len(others) == 7
    assert max(abs(other - first).mean() for other in others) < 1.5


def test_pngsuite_decodes_as_pypng_does(test_data):
    files = sorted(test_data.glob("images/pngsuite/*.png"))
    assert len(files) == 161
    for file in files:
        width, height, rows, info = png.Reader(bytes=file.read_bytes()).read()
        values = np.array([list(row) for row in rows]).reshape(height, width, -1)
        if info.get("palette") and info["planes"] == 1 and not info["greyscale"]:
            table = np.array([(*entry, 255)[:4] for entry in info["palette"]]) / 255
            colour, alpha = table[values[..., 0], :3], table[values[..., 0], 3:]
        else:
            scaled = values / (2 ** info["bitdepth"] - 1)
            colour, alpha = (scaled[..., :-1], scaled[..., -1:]) if info["alpha"] else (scaled, 1)
            if "transparent" in info:
                alpha = (values != info["transparent"]).any(axis=2, keepdims=True)
        expected = 255 * (colour * alpha + 1 - alpha)
        assert abs(pixels(file, (height, width, 3)) - expected).max() <= 2, file.name


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("L", "PNG"),
        ("1", "PNG"),
        ("P", "PNG"),
        ("P", "BMP"),
        ("CMYK", "TIFF"),
        ("CMYK", "JPEG"),
        ("LA", "PNG"),
    ],
)
def test_other_modes_match_their_rgb_copy(mode, format):
    image = scene().convert(mode)
    assert (
        abs(
            pixels(
                encoded(image, format, quality=98) if format == "JPEG" else encoded(image, format)
            )
            - squashed(image)
        ).mean()
        < 1
    )


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(format):
    grey = noise(32, 32)
    assert (pixels(encoded(grey.astype(np.uint16) * 257, format)) == grey[..., None]).all()


def test_a_float_image_of_unclear_scale_is_refused():
    assert (pixels(encoded(np.full((4, 4), 0.2, np.float32), "TIFF")) == 51).all()
    with pytest.raises(ImageError, match="brightness is unclear"):
        pixels(encoded(np.full((4, 4), 900, np.float32), "TIFF"))


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF"])
def test_colours_under_transparency_have_no_effect(format):
    layer = np.dstack([noise(64, 64, 3), np.zeros((64, 64), np.uint8)])
    layer[:, :20] = 0, 0, 0, 255
    seen = pixels(encoded(layer, format, lossless=True, exact=True))
    assert (seen[:, 14:] == 255).all()
    assert (seen[:, :6] == 0).all()


def test_a_sixteen_bit_colour_key_hides_only_its_exact_colour():
    buffer = io.BytesIO()
    writer = png.Writer(2, 1, greyscale=False, bitdepth=16, transparent=(0x1001, 0, 0))
    writer.write(buffer, [[0x1001, 0, 0, 0x1002, 0, 0]])
    assert pixels(buffer.getvalue(), (1, 2, 3)).tolist() == [[[255, 255, 255], [16, 0, 0]]]


@pytest.mark.parametrize("format", ["GIF", "PNG", "TIFF", "WEBP", "MPO", "AVIF"])
def test_the_first_frame_counts(format):
    data = encoded(scene(), format, save_all=True, append_images=[scene(seed=1)])
    assert abs(pixels(data) - squashed(scene())).mean() < 4


@pytest.mark.parametrize("size", [(1, 1), (16, 64), (2001, 1503)])
def test_any_size_is_squashed_whole(size):
    data = encoded(scene(*size), "JPEG", quality=95)
    picture = read_image(data, Rule(RGB))
    assert picture.resized_from == size
    assert abs(picture.pixels - squashed(Image.open(io.BytesIO(data)))).mean() < 1.5


def test_shrinking_is_antialiased():
    chequers = (np.indices((256, 256)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert abs(pixels(encoded(chequers)) - 127.5).max() < 2


def test_grey_models_use_the_601_formula():
    expected = noise(*RGB) @ [0.299, 0.587, 0.114]
    assert abs(pixels(noise(*RGB), (32, 32, 1))[..., 0] - expected).max() <= 0.51


def test_a_callers_own_image_is_left_as_it_was():
    image = Image.open(io.BytesIO(encoded(scene(800, 800), "JPEG")))
    pixels(image)
    assert image.size == (800, 800)


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (b"", "empty_image", "empty"),
        (encoded(scene())[:200], "corrupt_image", "cut short"),
        (encoded(scene(), "JPEG")[:-100], "corrupt_image", "cut short"),
        (encoded(scene(), "JPEG")[:-100] + bytes(9000), "corrupt_image", "cut short"),
        (scene().convert("I"), "unsupported_format", "no known scale"),
        (b"<!DOCTYPE html><html>", "unsupported_format", "HTML"),
        (b"%PDF-1.7", "unsupported_format", "PDF"),
        (encoded(scene(), "EPS"), "unsupported_format", "EPS"),
        (b'<?xml version="1.0"?><svg/>', "unsupported_format", "SVG"),
        (encoded(scene(), "TGA"), "unsupported_format", "no format that we read"),
        (png_declaring(9000, 9000), "image_too_large", "9000×9000"),
        (png_declaring(1, 60_000_000), "image_too_large", "a side"),
        (np.zeros(RGB), "invalid_array", "uint8"),
        (noise(3, 32, 32), "invalid_array", "H×W×C"),
        ("no/such/file.png", "unreadable_file", "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(source, code, words):
    with pytest.raises(ImageError, match=words) as caught:
        pixels(source)
    assert caught.value.code == code


def outcome(data, shape=RGB):
    try:
        return read_image(data, Rule(shape), max_pixels=10**6).pixels.tobytes()
    except ImageError as error:
        return error.code, str(error)


@settings(max_examples=1000)
@given(damaged([encoded(scene(), format) for format in FORMATS]))
def test_damage_ends_in_pixels_or_in_our_own_error(data):
    result = outcome(data)
    assert len(result) == (3072 if isinstance(result, bytes) else 2)


PLAIN = [
    encoded(noise(*RGB)),
    encoded(scene(32, 32)),
    *(encoded(noise(*RGB), "JPEG", subsampling=n, optimize=n == 1) for n in range(3)),
]


def without_the_short_cut(data, shape=RGB):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain, "decoder", lambda *_: None)
        return outcome(data, shape)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("shape", [RGB, (28, 28, 1), (17, 3, 3), (1, 1, 3), (9, 33, 3)])
def test_the_short_cut_gives_pillows_pixels(format, shape):
    data = encoded(noise(*shape) if shape[2] == 3 else noise(*shape[:2]), format)
    assert plain.decoder(data, shape, 10**6)(data, shape).tobytes() == without_the_short_cut(
        data, shape
    )


@settings(max_examples=2000)
@given(damaged(PLAIN))
def test_the_short_cut_gives_pillows_errors(data):
    assert outcome(data) == without_the_short_cut(data)


@settings(max_examples=500)
@given(rows=damaged([b"\4" * 32 * 97]))
def test_the_short_cut_agrees_on_bad_rows_under_good_checksums(rows):
    chunk = b"IDAT" + zlib.compress(rows)
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    data = PLAIN[0][:33] + framed + PLAIN[0][-12:]
    assert outcome(data) == without_the_short_cut(data)


def test_a_heic_is_its_primary_image_and_not_its_thumbnail():
    stripes = np.tile(np.repeat([0, 255], 8).astype(np.uint8), (1024, 64))
    image = Image.fromarray(stripes).convert("RGB")
    plain, with_thumbnail = (encoded(image, "HEIF", thumbnails=sizes) for sizes in ([], [128]))
    assert len(with_thumbnail) > len(plain)
    assert (pixels(with_thumbnail) == pixels(plain)).all()


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "trailer", [b"SEFH\x01\0\0\0data SEFT", b"\xff\xe9\0\x04..", bytes(99) + b"!"]
)
def test_a_jpeg_may_have_a_trailer_for_an_end_marker_but_not_be_cut(progressive, trailer):
    data = encoded(noise(96, 96, 3), "JPEG", progressive=progressive)
    assert (pixels(data[:-2] + trailer) == pixels(data)).all()
    for length in range(700, len(data) - 400, 97):
        for ending in b"", bytes(len(data)), trailer[:20]:
            with pytest.raises(ImageError, match="cut short"):
                pixels(data[:length] + ending)


def test_a_108_megapixel_jpeg_is_read_at_a_reduced_size():
    picture = read_image(encoded(Image.new("L", (12_000, 9_000), 77), "JPEG"), Rule(RGB))
    assert (picture.resized_from, picture.pixels.min(), picture.pixels.max()) == (
        (12_000, 9_000),
        77,
        77,
    )


def test_a_bmp_with_unusual_bit_masks_is_not_called_damaged():
    header = struct.pack("<IiiHHIIiiII", 40, 1, 1, 1, 32, 3, 4, 0, 0, 0, 0)
    masks = struct.pack("<3I", 0x3FF00000, 0xFFC00, 0x3FF)
    with pytest.raises(ImageError, match="not supported") as caught:
        pixels(b"BM" + struct.pack("<IHHI", 70, 0, 0, 66) + header + masks + bytes(4))
    assert caught.value.code == "unsupported_format"
