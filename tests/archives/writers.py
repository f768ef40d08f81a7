"""Writes archives with Python's own modules and with the real commands."""

import io
import shutil
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest

from tests.support import picture


def pairs(members):
    return members.items() if isinstance(members, dict) else members


def write_tar(path, members, format=tarfile.PAX_FORMAT, mode="w"):
    """A member's data is bytes, or a type and a link's target."""
    with tarfile.open(path, mode, format=format) as tar:
        for name, data in pairs(members):
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def write_zip(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in pairs(members):
            archive.writestr(name, data)
    return path


def write_folder(root, members):
    for name, data in pairs(members):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def run(command, folder):
    """Runs a shell command whose first word is `tar` or `zip`."""
    program = command.split()[0]
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    if program == "tar" and b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("the options are those of GNU tar")
    subprocess.run(command, shell=True, cwd=folder, check=True)


def encoded(seed, format="JPEG", **options):
    file = io.BytesIO()
    picture(seed, 40 + seed % 9, 36).save(file, format, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def labelled(numbers):
    """A picture and a label for each number."""
    return {
        f"{number:04}.{field}": data
        for number in numbers
        for field, data in (("jpg", encoded(number)), ("cls", b"%d" % number))
    }
