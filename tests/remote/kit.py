import io
import tarfile

from PIL import Image

import stoker
from tests.support import seeded


def on_web(url, proxy):
    """The web address at which the proxy serves an `s3://` object."""
    return url.replace("s3:/", proxy.url)


def shuffled(dataset, batch_size=8, **options):
    return stoker.DataLoader(dataset, batch_size, shuffle=True, generator=seeded(), **options)


def epoch(dataset, batch_size=8, **options):
    return list(shuffled(dataset, batch_size, **options))


def tar_shards(pictures, folder):
    """Two shards, in which each picture has a label and a caption."""
    paths = [folder / "0.tar", folder / "1.tar"]
    for shard, path in enumerate(paths):
        with tarfile.open(path, "w") as tar:
            for number in range(shard, len(pictures), 2):
                caption = f"a caption that is too long for the index, number {number}"
                fields = {
                    "jpg": pictures[number].read_bytes(),
                    "cls": b"%d" % number,
                    "txt": caption.encode(),
                }
                add_sample(tar, number, fields)
    return paths


def add_sample(tar, key, fields):
    for field, contents in fields.items():
        member = tarfile.TarInfo(f"{key}.{field}")
        member.size = len(contents)
        tar.addfile(member, io.BytesIO(contents))


def flat_png(shade):
    """A picture of one grey. All such files have the same size."""
    Image.new("L", (32, 32), shade).save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()


def flat_tar(shade, label):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        add_sample(tar, 0, {"png": flat_png(shade), "cls": b"%d" % label})
    return file.getvalue()
