"""What real tools write is read, and what cannot be read gets an error that says why."""

import contextlib
import os
import random
import struct
import tarfile
import zipfile

import pytest

import stoker
from tests.archives.writers import labelled, npy, run, write_folder, write_tar, write_zip

FILES = {
    f"{key}.{field}": data
    for number, key in enumerate(["a", "v1.0/b", "grüße/猫", f"{'d' * 90}/{'e' * 120}", "z z"])
    for field, data in [
        ("bin", random.Random(number).randbytes(3**number) * 4**number * number),
        ("cls", b"%d\n" % number),
        ("seg.txt", "é".encode() * 200 * number),
    ]
}


def contents(source):
    """Each member that belongs to a sample, by name."""
    shards = stoker.open_archive(source)
    as_bytes = {"bin": bytes, "cls": b"%d\n".__mod__, "seg.txt": str.encode}
    assert sorted(shards) == ["__key__", *as_bytes]
    return {
        f"{key.removeprefix('./')}.{field}": convert(value)
        for field, convert in as_bytes.items()
        for key, value in zip(shards["__key__"], shards[field], strict=True)
    }


@pytest.mark.parametrize(
    "command",
    [
        "tar -cf ../out .",
        "tar --format=posix --sort=name -cf ../out *",
        "tar --format=oldgnu -b1 -cf ../out .",
        "zip -qr - . > ../out",
        "zip -qr - . | cat > ../out",
        "zip -qr0 -fz ../out.zip . && mv ../out.zip ../out",
        "zip -qr9DX ../out.zip . && echo a comment | zip -qz ../out.zip && mv ../out.zip ../out",
    ],
)
def test_commands(tmp_path, command):
    run(command, write_folder(tmp_path / "in", FILES))
    assert contents(tmp_path / "out") == FILES


@pytest.mark.parametrize("format", ["v7", "ustar"])
def test_tars_with_short_names_only(tmp_path, format):
    files = {name: data for name, data in FILES.items() if len(name) < 90}
    run(f"tar --format={format} -cf ../out .", write_folder(tmp_path / "in", files))
    assert contents(tmp_path / "out") == files


@pytest.mark.parametrize(
    ("write", "option"),
    [
        (write_tar, tarfile.PAX_FORMAT),
        (write_tar, tarfile.GNU_FORMAT),
        (write_zip, zipfile.ZIP_STORED),
        (write_zip, zipfile.ZIP_DEFLATED),
    ],
)
def test_python_with_the_litter_of_macos_and_windows(tmp_path, write, option):
    members = [("README", b"x"), ("__meta__/a.json", b"x"), ("v1.0/Thumbs.db", b"x")]
    for name, data in FILES.items():
        folder, file = os.path.split(name)
        twin = os.path.join(folder, f"._{file}")
        members += [(twin, b"\0\5\26\7"), (name, data), (f"__MACOSX/{twin}", b"\0\5\26\7")]
    assert contents(write(tmp_path / "out", [*members, (".DS_Store", b"x")], option)) == FILES


def test_pax_records_that_are_binary_or_global(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", pax_headers={"comment": "a commit"}) as tar:
        member = tarfile.TarInfo(f"{'k' * 150}.txt")
        member.pax_headers = {"SCHILY.xattr.com.apple.provenance": "\x01\n\0\n9 x=\udcff"}
        tar.addfile(member)
    assert list(stoker.open_archive(tmp_path / "a.tar")["__key__"]) == ["k" * 150]


def test_a_zip_with_over_65535_members(tmp_path):
    path = write_zip(tmp_path / "a.zip", ((f"{n}.cls", b"%d" % n) for n in range(65_540)))
    labels = stoker.open_archive(path)["cls"]
    assert (len(labels), labels[-1]) == (65_540, 65_539)


def test_members_beyond_4_gib_and_the_limit_on_size(tmp_path):
    large, small = tarfile.TarInfo("a.bin"), tarfile.TarInfo("b.bin")
    large.size, small.size = 9 << 30, 12
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(large.tobuf())
        file.seek(large.size, os.SEEK_CUR)
        file.write(small.tobuf() + b"far far away".ljust(1536, b"\0"))
    files = stoker.open_archive(tmp_path / "a.tar")["bin"]
    assert files[1] == b"far far away"
    with pytest.raises(OSError, match=r"a\.tar/a\.bin.*limit of 1 GiB"):
        files[0]


@pytest.mark.parametrize(
    ("stated", "cause"), [(2**31, "limit of 1 GiB"), (2**29, "size"), (1000, "size|CRC")]
)
def test_a_zip_that_misstates_a_size(tmp_path, stated, cause):
    path = write_zip(tmp_path / "a.zip", {"a.bin": bytes(100_000)}, zipfile.ZIP_DEFLATED)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, stated)
    path.write_bytes(data)
    with pytest.raises(OSError, match=f"a.zip/a.bin.*({cause})"):
        stoker.open_archive(path)["bin"][0]


def test_a_changed_byte_of_a_zip_is_noticed(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"a.txt": b"right"})
    path.write_bytes(path.read_bytes().replace(b"right", b"wrong"))
    with pytest.raises(OSError, match="CRC"):
        stoker.open_archive(path)["txt"][0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("zip -q -P secret a.zip a.bin && mv a.zip out", "encrypted"),
        ("tar --sparse -cf out a.bin b.bin", "sparse"),
        ("tar --sparse --format=posix -cf out a.bin b.bin", "sparse"),
    ],
)
def test_members_that_cannot_be_read(tmp_path, command, cause):
    with open(tmp_path / "a.bin", "wb") as file:
        for _ in range(9):
            file.seek(1 << 16, os.SEEK_CUR)
            file.write(b"x")
    run(command, write_folder(tmp_path, {"b.bin": b"plain bytes"}))
    files = stoker.open_archive(tmp_path / "out")["bin"]
    with pytest.raises(OSError, match=f"out/a.bin: the member is .*{cause}"):
        files[0]
    assert cause == "encrypted" or files[1] == b"plain bytes"


def test_other_compression_in_a_zip(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"a.txt": b"x"}, zipfile.ZIP_BZIP2)
    with pytest.raises(OSError, match="other than deflate"):
        stoker.open_archive(path)["txt"][0]


@pytest.mark.parametrize(("kind", "remedy"), [("gz", "gunzip"), ("bz2", "bunzip2"), ("xz", "unxz")])
def test_a_compressed_tar(tmp_path, kind, remedy):
    path = write_tar(tmp_path / "shard.tar", FILES, mode=f"w:{kind}")
    with pytest.raises(ValueError, match=f"shard.tar: .*no random access.*{remedy}"):
        stoker.open_archive(path)


def test_a_first_name_that_looks_like_a_magic_number(tmp_path):
    assert stoker.open_archive(write_tar(tmp_path / "a", {"BZh.cls": b"1"}))["cls"][0] == 1


def test_a_tar_that_is_cut_anywhere(tmp_path):
    members = {"first.txt": b"x" * 700, f"{'n' * 110}.txt": b"y" * 512}
    whole = write_tar(tmp_path / "cut.tar", members).read_bytes()
    for length in [0, *range(128, whole.rindex(b"y") + 512, 128)]:
        (tmp_path / "cut.tar").write_bytes(whole[:length])
        place = "" if length < 512 else "member '(first|nnn)"
        with pytest.raises(OSError, match=f"cut.tar: .*cut short.*{place}.*write it again"):
            stoker.open_archive(tmp_path / "cut.tar")


def test_an_unfinished_download_that_has_its_full_size(tmp_path):
    path = write_tar(tmp_path / "a.tar", {f"{n}.bin": b"x" * 100_000 for n in range(5)})
    size = path.stat().st_size
    for arrived, place in [(150_000, "after the member '1.bin'"), (0, "before its first member")]:
        os.truncate(path, arrived)
        os.truncate(path, size)
        with pytest.raises(OSError, match=f"a.tar: .*cut short {place}, and the rest is zeros"):
            stoker.open_archive(path)


@pytest.mark.parametrize(
    "command", ["tar -b 1 -cf", "tar -b 126 -cf", "tar -b 4096 -cf", "zip -q -s 1m"]
)
def test_record_sizes_and_a_split_zip_of_one_part(tmp_path, command):
    run(f"{command} out.zip a.txt", write_folder(tmp_path, {"a.txt": b"a caption"}))
    assert list(stoker.open_archive(tmp_path / "out.zip")["txt"]) == ["a caption"]


def test_a_split_zip_and_its_remedy(tmp_path):
    members = {"a.bin": b"x" * 100_000}
    run("zip -q0 -s 64k parts.zip a.bin", write_folder(tmp_path, members))
    for opener in (stoker.open_archive, stoker.ImageFolder):
        with pytest.raises(ValueError, match=r"parts\.zip: .*split zip.*zip -s 0"):
            opener(tmp_path / "parts.zip")
    run("zip -q -s 0 parts.zip --out whole.zip", tmp_path)
    assert stoker.open_archive(tmp_path / "whole.zip")["bin"][0] == members["a.bin"]


def test_a_zip_that_is_cut_anywhere_even_after_a_zip_inside_it(tmp_path):
    inner = write_zip(tmp_path / "inner.zip", {"x.npy": b"x"}).read_bytes()
    whole = write_zip(tmp_path / "cut.zip", {"a.npz": inner, "b.npz": inner}).read_bytes()
    for length in range(4, len(whole)):
        (tmp_path / "cut.zip").write_bytes(whole[:length])
        with pytest.raises(OSError, match=r"cut\.zip: .*cut short"):
            stoker.open_archive(tmp_path / "cut.zip")


def test_the_earliest_bad_shard_is_named(tmp_path):
    for number in range(8):
        data = write_tar(path := tmp_path / f"{number}.tar", labelled([0, 1])).read_bytes()
        path.write_bytes(data if number < 3 else data.replace(b"0001.jpg", b"0002.jpg"))
    with pytest.raises(OSError, match=r"3\.tar: .*damaged after the member '0000\.cls'"):
        stoker.open_archive(tmp_path / "*.tar")


def test_tars_joined_end_to_end(tmp_path):
    parts = [write_tar(tmp_path / "part", labelled([n])).read_bytes() for n in range(3)]
    (tmp_path / "all.tar").write_bytes(b"".join(parts))
    assert list(stoker.open_archive(tmp_path / "all.tar")["cls"]) == [0, 1, 2]


def test_hard_links_are_files_and_symbolic_ones_are_not(tmp_path):
    write_folder(tmp_path, {"a.txt": b"the same caption"})
    os.link(tmp_path / "a.txt", tmp_path / "b.txt")
    os.symlink("a.txt", tmp_path / "c.txt")
    run("tar -cf out a.txt b.txt c.txt", tmp_path)
    assert list(stoker.open_archive(tmp_path / "out")["txt"]) == ["the same caption"] * 2


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_names_are_only_text(tmp_path, monkeypatch, write):
    keys = ["../up", f"{tmp_path}/absolute", "new\nline"]
    monkeypatch.chdir(write_folder(tmp_path / "in", {"a": b""}))
    shards = stoker.open_archive(write("a", {f"{key}.txt": b"x" for key in keys}))
    assert (list(shards["__key__"]), list(shards["txt"])) == (keys, ["x"] * 3)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "in"]


def test_a_name_that_is_not_utf8(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"caf\udce9.cls": b"1"}, tarfile.GNU_FORMAT)
    assert stoker.open_archive(path)["__key__"][0] == "caf\\xe9"


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_damage_gives_errors_and_never_a_panic(tmp_path, write):
    members = {"a.npy": npy([[1.0, 2.0]]), "a.json": b"[1]", f"{'b' * 101}.cls": b"1"}
    whole, draw = write(tmp_path / "a", members).read_bytes(), random.Random(0)
    opened, used = 0, len(whole.rstrip(b"\0"))
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(draw.randint(1, 3)):
            data[draw.randrange(used)] = draw.choice([0, 255, draw.randrange(256)])
        (tmp_path / "a").write_bytes(data)
        for field in ("npy", "json", "cls"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                opened += len(list(stoker.open_archive(tmp_path / "a", require=field)[field]))
    assert 0 < opened < 900
