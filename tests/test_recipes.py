"""Each recipe runs on small files of the kind that it describes, and prints what it promises."""

import contextlib
import csv
import importlib
import io
import json
import multiprocessing
import os
import re
import socket
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.remote import conftest as remote
from tests.support import PREFER_FORK, make_folder, picture

RECIPES = Path(__file__).resolve().parents[1] / "docs" / "recipes"
LAST_HEADING = "\n## What `explain()` should print\n"
# The fixtures of the S3 server.
moto_port, uploader = remote.moto_port, remote.uploader


def blocks(language, text):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def run_here(job, ending, folder, variables, output):
    os.chdir(folder)
    for name in filter(remote.concerns_stores, list(os.environ)):
        del os.environ[name]
    os.environ.update(variables, HF_HUB_OFFLINE="1", HF_HOME=str(folder / "hub"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    exec(PREFER_FORK)
    exec(compile(job, "train.py", "exec"), names := {"__name__": "__main__"})
    with output.open("w") as file, contextlib.redirect_stdout(file):
        exec(ending, names)


def run_forked(job, ending, folder, ranks):
    """What each rank's `ending` prints. They are forked, since a recipe may patch for good."""
    (folder / "train.py").write_text(job, "utf-8")
    outputs = [folder / f"output-{rank}" for rank in range(len(ranks))]
    fork = multiprocessing.get_context("fork")
    children = [
        fork.Process(target=run_here, args=(job, ending, folder, *each))
        for each in zip(ranks, outputs, strict=True)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
        child.kill()
    assert [child.exitcode for child in children] == [0] * len(ranks)
    return [output.read_text() for output in outputs]


@pytest.fixture(scope="module")
def parent():
    """A process that imports torch once for all recipes, which is most of their time."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, importlib.import_module, ("torchvision",)) as executor:
        yield executor


@pytest.fixture
def check(parent, tmp_path):
    def check(name, *ranks):
        """Each of the `ranks` is a dict of environment variables."""
        job, ending = (RECIPES / f"{name}.md").read_text("utf-8").split(LAST_HEADING)
        code = blocks("python", job), blocks("python", ending)
        for printed in parent.submit(run_forked, *code, tmp_path, ranks).result():
            assert printed.replace(str(tmp_path), "/data") == blocks("text", ending)

    return check


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def class_folders(root):
    make_folder(root / "train")


def listed_photos(root):
    paths = sorted(make_folder(root / "train").glob("*/*"))
    write_csv(root / "photos.csv", ["path", "label"], zip(paths, [0, 1] * 12, strict=True))


def annotated_photos(root):
    (root / "images").mkdir()
    (root / "masks").mkdir()
    coco = {"images": [], "annotations": []}
    for number in range(8):
        size = 80 + number, 60
        picture(number, *size).save(root / "images" / f"{number}.jpg")
        Image.new("L", size, number).save(root / "masks" / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.jpg"})
        found = {"image_id": number, "bbox": [2.5, 4, 30, 20], "category_id": 1}
        coco["annotations"] += [found] * (number % 3)
    (root / "instances.json").write_text(json.dumps(coco))


def reviews_and_model(root):
    pytest.importorskip("transformers")
    safetensors = pytest.importorskip("safetensors.numpy")
    rows = [("good " * (number + 1), number % 2) for number in range(16)]
    write_csv(root / "reviews.csv", ["text", "label"], rows)
    # `from_pretrained` prefers a folder to the Hub's model, and draws the weights that it lacks.
    (model := root / "distilbert" / "distilbert-base-uncased").mkdir(parents=True)
    sizes = {"vocab_size": 6, "dim": 8, "hidden_dim": 8, "n_heads": 1, "n_layers": 1}
    (model / "config.json").write_text(json.dumps({"model_type": "distilbert", **sizes}))
    (model / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\n")
    safetensors.save_file({"classifier.bias": np.zeros(2, "f4")}, model / "model.safetensors")


def customers(root):
    pandas = pytest.importorskip("pandas")
    columns = {"age": [31, None] * 300, "income": np.arange(600.0), "churned": [0, 1] * 300}
    pandas.DataFrame(columns).to_parquet(root / "customers.parquet", row_group_size=100)


def token_files(root):
    for name in ("web.bin", "code.bin"):
        np.arange(20_000, dtype="uint16").tofile(root / name)
    np.save(root / "web-offsets.npy", np.arange(0, 20_001, 400))


def series_and_scans(root):
    np.save(root / "readings.npy", np.random.default_rng(0).random((400, 7)))
    for name, dtype in [("scans", "int16"), ("labels", "uint8")]:
        (root / name).mkdir()
        for depth in (64, 96):
            np.save(root / name / f"{depth}.npy", np.ones((depth, 64, 64), dtype))


INPUTS = {
    "picture-dataset": listed_photos,
    "timm": class_folders,
    "hugging-face": reviews_and_model,
    "segmentation-and-detection": annotated_photos,
    "views": annotated_photos,
    "tables": customers,
    "token-files": token_files,
    "series-and-volumes": series_and_scans,
}


def test_every_recipe_is_run():
    tested = {*INPUTS, "s3-shards", "several-machines"}
    assert {page.stem for page in RECIPES.glob("*.md")} == tested


@pytest.mark.parametrize("name", INPUTS)
def test_a_recipe(name, check, tmp_path):
    INPUTS[name](tmp_path)
    check(name, {})


def test_shards_in_s3(check, moto_port, uploader, folder, tmp_path):
    uploader.create_bucket(Bucket="photos")
    for shard in range(4):
        (tmp_path / "label").write_text(str(shard))
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
            for path in sorted(folder.glob("*/*.jpg"))[shard::4]:
                tar.add(path, path.name)
                tar.add(tmp_path / "label", f"{path.stem}.cls")
        uploader.put_object(Bucket="photos", Key=f"train-{shard:03}.tar", Body=file.getvalue())
    check("s3-shards", remote.variables_for(f"http://127.0.0.1:{moto_port}"))


def test_two_ranks_train_and_resume(check, tmp_path):
    class_folders(tmp_path)
    # Of the nine steps only the fifth is saved, so the second run does the last four again. If it
    # repeated that step's whole epoch, it would come to a tenth, and save that.
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # What torchrun sets.
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
        shared["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        check("several-machines", *(shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"))
        saved = torch.load(tmp_path / "checkpoint.pt")
        assert (saved["epoch"], saved["step"]) == (1, 5)
