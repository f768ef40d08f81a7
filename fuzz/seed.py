"""Writes small pictures and archives to fuzz/corpus/<target>/, for the fuzzers to start from."""

import io
import itertools
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

CORPUS = Path(__file__).parent / "corpus"
ORIENTATION = 0x0112
XMP = b'<x tiff:Orientation="6"><tiff:Orientation>3</tiff:Orientation></x>'


def encode(mode, format, **options):
    noise = np.random.default_rng(0).integers(0, 256, (9, 13, 4), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((75, 50)).convert(mode).save(file, format, **options)
    return file.getvalue()


def exif(endian):
    tags = Image.Exif()
    tags.endian = endian
    tags.update({0x010F: "a maker", ORIENTATION: 6})
    return tags.tobytes()


def archives():
    array = io.BytesIO()
    np.save(array, np.eye(2, 3, dtype="<f4").T)
    members = {"a/1.cls": b"7", "a/1.npy": array.getvalue(), f"{'b' * 120}.json": b'{"x": [NaN]}'}
    for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as tar:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
            link = tarfile.TarInfo("a/2.cls")
            link.type, link.linkname = tarfile.LNKTYPE, "a/1.cls"
            tar.addfile(link)
        yield file.getvalue()[: tar.offset]
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        yield file.getvalue()


def main():
    baseline = [
        encode(mode, "JPEG", subsampling=layout, restart_marker_blocks=blocks, optimize=layout == 1)
        for mode, layout, blocks in itertools.product(("RGB", "L", "CMYK"), range(3), (0, 3))
    ]
    others = [
        encode("RGB", "JPEG", progressive=True, exif=exif(">")),
        *(encode(mode, "PNG") for mode in ("1", "P", "LA", "RGB", "RGBA")),
        encode("RGB", "WEBP", xmp=XMP),
        encode("RGBA", "WEBP", exif=exif("<")),
        encode("RGBA", "WEBP", lossless=True),
    ]
    seeds = {
        "any_file": baseline + others,
        "archive": list(archives()),
        "jpeg_scan": baseline,
        "orientation": [XMP, *(exif(endian).removeprefix(b"Exif\0\0") for endian in "<>")],
    }
    for target, files in seeds.items():
        (CORPUS / target).mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(files):
            (CORPUS / target / f"seed-{number}").write_bytes(file)


if __name__ == "__main__":
    main()
