"""Photos over HTTP, from an nginx on the PATH that holds each request back for 30 ms."""

import multiprocessing.util
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from functools import partial
from pathlib import Path

import archives
import stoker
from contest import Turn, Workload
from images import recipe
from inputs import Inputs

DELAY = 0.030

# nginx cannot sleep, but it can pace. Each request asks the server itself for permission, under the
# same key. That is the key's second use, which a rate of 33 a second lets through 30 ms later.
_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    sendfile on;
    keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    map $http_x_key $key {{ "" $request_id; default $http_x_key; }}
    limit_req_zone $key zone=pace:16m rate=33r/s;
    limit_req_log_level info;
    upstream itself {{ server unix:pace.socket; keepalive 512; keepalive_requests 1000000; }}
    server {{
        listen 127.0.0.1:{port} backlog=1024;
        root "{root}";
        limit_req zone=pace burst=2;
        auth_request /wait;
        location = /wait {{
            proxy_pass http://itself;
            proxy_http_version 1.1;
            proxy_pass_request_headers off;
            proxy_set_header Connection "";
            proxy_set_header X-Key $key;
        }}
    }}
    server {{
        listen unix:pace.socket backlog=1024;
        limit_req zone=pace burst=2;
        location / {{ empty_gif; }}
    }}
}}
"""


def serve(root: Path, sample: Path) -> str:
    """Starts nginx for as long as this process lasts, and returns the address of `root`."""
    if shutil.which("nginx") is None:
        raise SystemExit("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home = Path(tempfile.mkdtemp())
    (home / "nginx.conf").write_text(_CONFIGURATION.format(port=port, root=root.resolve()))
    command = ["nginx", "-p", home, "-c", home / "nginx.conf", "-e", "stderr"]
    if os.geteuid() == 0:
        # It would look for the group "nobody", which some systems lack.
        command += ["-g", "user root;"]
    server = subprocess.Popen(command, cwd=home)

    def stop() -> None:
        server.terminate()
        server.wait()
        shutil.rmtree(home)

    # A contestant's process ends without running the hooks of `atexit`.
    multiprocessing.util.Finalize(None, stop, exitpriority=0)
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    address = f"http://127.0.0.1:{port}"
    _check_delay(f"{address}/{sample.relative_to(root)}")
    return address


def _check_delay(url: str) -> None:
    def seconds() -> float:
        started = time.perf_counter()
        urllib.request.urlopen(urllib.request.Request(url, method="HEAD")).close()
        return time.perf_counter() - started

    for _ in range(100):
        try:
            quickest = min(seconds() for _ in range(10))
        except OSError:
            time.sleep(0.05)
        else:
            if quickest < DELAY:
                raise SystemExit(f"nginx answered within {1000 * quickest:.1f} ms")
            return
    raise SystemExit(f"nginx does not serve {url}")


def _photos(inputs: Inputs) -> list[Path]:
    return sorted(Path(inputs.image_folder()).glob("*/*.jpg"))


def _sources(inputs: Inputs, files: list[Path], is_remote: bool) -> list[str]:
    root = serve(inputs.scratch, files[0]) if is_remote else inputs.scratch
    return [f"{root}/{file.relative_to(inputs.scratch)}" for file in files]


def from_shards(inputs: Inputs, is_remote: bool) -> Turn:
    shards = stoker.open_archive(
        _sources(inputs, list(map(Path, archives.shards(inputs))), is_remote)
    )
    pictures = stoker.Images(shards["jpg"], recipe(stoker.transforms, "train"))
    return archives.shuffled(stoker.ArrayDataset(pictures, shards["cls"]))


def from_files(inputs: Inputs, is_remote: bool) -> Turn:
    photos = _photos(inputs)
    pictures = stoker.Images(
        _sources(inputs, photos, is_remote), recipe(stoker.transforms, "train")
    )
    labels = [int(photo.parent.name.removeprefix("class")) for photo in photos]
    return archives.shuffled(stoker.ArrayDataset(pictures, labels))


WORKLOADS = {
    f"http-{name}": Workload(
        f"The ImageNet recipe on {what}, fully shuffled, with 30 ms added to each request",
        "images/s",
        {"local": partial(setup, is_remote=False), "over HTTP": partial(setup, is_remote=True)},
    )
    for name, what, setup in [
        ("shards", "tar shards", from_shards),
        ("files", "one object for each photo", from_files),
    ]
}
