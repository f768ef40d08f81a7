"""The wheel of `make wheel`: what it holds, and that it runs with nothing else at hand."""

import re
import subprocess
import sys
import zipfile

import pytest

import stoker

pytestmark = pytest.mark.timeout(900)


def test_it_is_small_and_holds_types_and_notices(wheel):
    assert wheel.stat().st_size < 10_000_000
    assert "-cp311-abi3-" in wheel.name
    info = f"stoker-{stoker.__version__}.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        notices = archive.read(f"{info}/licenses/THIRD_PARTY_NOTICES.txt").decode()
    others = {name for name in names if not name.endswith(".py") and not name.startswith(info)}
    assert others == {"stoker/py.typed", "stoker/_core.pyi", "stoker/_core.abi3.so"}
    assert f"{info}/licenses/LICENSE" in names
    for library in ("Independent JPEG Group", "libjpeg-turbo", "libwebp", "pyo3", "rayon"):
        assert library in notices


@pytest.mark.skipif(sys.platform != "linux", reason="manylinux")
def test_it_needs_only_an_old_glibc(wheel):
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    tag = re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)_', shown)
    assert tag and int(tag[1]) <= 17, shown
    assert "manylinux_2_17" in wheel.name


def test_it_runs_with_the_locked_dependencies(wheel, environment):
    environment.install(wheel)
    facts, warnings = environment.run_main_job()
    assert int(facts["numpy"].split(".")[0]) >= 2
    # A build without SIMD, or a debug build, would warn.
    assert warnings == ""
    assert stoker.__version__ in environment.run("stoker", "--version").stdout


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26 has no wheels for it")
def test_it_runs_with_the_oldest_dependencies(wheel, environment):
    environment.install(wheel, "numpy==1.26.0", "pillow==10.1.0", "tqdm==4.60.0", locked=False)
    facts, warnings = environment.run_main_job()
    assert (facts["numpy"][:5], facts["pillow"][:5], warnings) == ("1.26.", "10.1.", "")
