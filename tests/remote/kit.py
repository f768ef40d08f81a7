import io
import tarfile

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
                for field, contents in fields.items():
                    member = tarfile.TarInfo(f"{number}.{field}")
                    member.size = len(contents)
                    tar.addfile(member, io.BytesIO(contents))
    return paths
