"""Every test here gets an endpoint and keys, so that no client looks for either elsewhere."""

import io
import itertools
import os

import numpy as np
import pytest

from tests.remote.servers import KEY_ID, SECRET, TOKEN, Proxy, running_moto, uploader_for

_BUCKET_NUMBERS = itertools.count()


def concerns_stores(name):
    return name.startswith(("AWS_", "GOOGLE_", "AZURE_")) or name.upper().endswith("_PROXY")


def variables_for(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
        "AWS_REGION": "us-east-1",
        "AWS_MAX_ATTEMPTS": "3",
        "NO_PROXY": "*",
    }


@pytest.fixture(scope="session")
def moto_port():
    pytest.importorskip("moto")
    environment = {name: value for name, value in os.environ.items() if not concerns_stores(name)}
    with running_moto(environment | variables_for("http://127.0.0.1")) as port:
        yield port


@pytest.fixture(scope="session")
def uploader(moto_port):
    return uploader_for(moto_port)


@pytest.fixture(autouse=True)
def proxy(moto_port, monkeypatch):
    """What stoker talks to, as S3 and as a web server."""
    proxy = Proxy(moto_port)
    for name in filter(concerns_stores, list(os.environ)):
        monkeypatch.delenv(name)
    for name, value in variables_for(proxy.url).items():
        monkeypatch.setenv(name, value)
    yield proxy
    proxy.close()


class Bucket:
    def __init__(self, uploader):
        self.name, self._uploader = f"bucket-{next(_BUCKET_NUMBERS)}", uploader
        self.url = f"s3://{self.name}"
        uploader.create_bucket(Bucket=self.name)

    def put(self, key, contents):
        """Upload bytes, or an array as `.npy`, and return the URL."""
        if isinstance(contents, np.ndarray):
            np.save(file := io.BytesIO(), contents)
            contents = file.getvalue()
        self._uploader.put_object(Bucket=self.name, Key=key, Body=contents)
        return f"{self.url}/{key}"

    def put_folder(self, prefix, root):
        files = sorted(path for path in root.rglob("*") if path.is_file())
        return [self.put(f"{prefix}/{path.relative_to(root)}", path.read_bytes()) for path in files]

    def delete(self, key):
        self._uploader.delete_object(Bucket=self.name, Key=key)


@pytest.fixture
def bucket(uploader):
    return Bucket(uploader)


@pytest.fixture(scope="session")
def pictures(uploader, folder):
    """The URLs of the files of `folder`, below `train/` in a bucket. Tests must not change them."""
    return Bucket(uploader).put_folder("train", folder)


@pytest.fixture(scope="session")
def picture_paths(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
