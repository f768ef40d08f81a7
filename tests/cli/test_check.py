from pathlib import Path

from tests.support import make_folder, picture


def test_a_good_folder(command, folder):
    result = command("check", folder, "--json")
    assert (result.code, result.err) == (0, "")
    lengths = sorted(path.stat().st_size for path in folder.glob("*/*"))
    assert result.json == {
        "folder": str(folder),
        "files": 24,
        "classes": {"ant": 8, "bee": 8, "cat": 8},
        "empty_classes": [],
        "formats": {"JPEG": 20, "PNG": 4},
        "sizes": {
            "width": {"min": 60, "median": 144, "max": 221},
            "height": {"min": 81, "median": 117, "max": 150},
            "bytes": {"min": lengths[0], "median": lengths[12], "max": lengths[-1]},
        },
        "bad_files": [],
        "warnings": [],
    }
    text = command("check", folder).out
    assert all(part in text for part in ("24 files in 3 classes", "JPEG 20, PNG 4", "no bad files"))


def test_each_bad_file_has_its_cause_and_nothing_changes(command, damaged):
    def state():
        return {path: path.lstat().st_ctime_ns for path in [damaged, *damaged.rglob("*")]}

    before = state()
    result = command("check", damaged, "--json")
    causes = {Path(each["path"]).name: each["cause"] for each in result.json["bad_files"]}
    expected = {
        "cut.jpg": "truncated",
        "empty.png": "empty",
        "gone.jpg": "No such file",
        "page.jpg": "not a picture",
        "pipe.jpg": "not a regular file",
    }
    assert (result.code, list(causes)) == (1, list(expected))
    assert all(cause in causes[name] for name, cause in expected.items())
    assert state() == before


def test_all_of_many_bad_files_and_classes_are_listed(command, tmp_path):
    paths = [tmp_path / f"{number // 10:02}" / f"{number % 10}.jpg" for number in range(400)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    facts = command("check", tmp_path, "--json", "-j", 3).json
    assert [each["path"] for each in facts["bad_files"]] == list(map(str, paths))
    assert len(facts["classes"]) == 40
    text = command("check", tmp_path).out
    assert (text.count("the file is empty"), "30 more" in text) == (400, True)


def test_formats_go_by_content(command, tmp_path):
    (tmp_path / "a").mkdir()
    for kind in ("BMP", "PNG", "TIFF", "WEBP"):
        picture(0, 20, 10).save(tmp_path / "a" / f"{kind}.jpg", kind)
    formats = command("check", tmp_path, "--json").json["formats"]
    assert formats == {"BMP": 1, "PNG": 1, "TIFF": 1, "WEBP": 1}


def test_empty_and_hidden_classes(command, tmp_path):
    make_folder(tmp_path, 2, ("a", ".ipynb_checkpoints"))
    assert "--skip-hidden" in command("check", tmp_path, "--json").json["warnings"][0]
    (tmp_path / "b").mkdir()
    result = command("check", tmp_path, "--json", "--skip-hidden")
    assert (result.code, result.json["empty_classes"]) == (1, ["b"])
    assert result.json["classes"] == {"a": 1, "b": 0}


def test_odd_names(command, odd_names):
    paths = sorted(map(str, odd_names.glob("*/*")))
    for path in paths:
        Path(path).write_bytes(b"")
    assert [
        each["path"] for each in command("check", odd_names, "--json").json["bad_files"]
    ] == paths
    text = command("check", odd_names).out
    assert all(line.isprintable() for line in text.split("\n"))
    assert all(name in text for name in (r"caf\xe9.png", r"two\nlines\x1b[2J.png", "猫.png"))
