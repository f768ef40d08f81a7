"""Outages, changed objects, forks, waits and secrets."""

import copy
import os
import pickle
import signal
import ssl
import subprocess
import traceback

import numpy as np
import pytest

import stoker
from tests.remote.kit import epoch, flat_tar, on_web, shuffled
from tests.remote.servers import KEY_ID, SECRET, TOKEN, Proxy, Trouble
from tests.support import assert_same, python_command, validation_recipe

ROWS = np.random.default_rng(0).integers(0, 256, (8, 60_000), np.uint8)


def unchanged(sample):
    return sample


class Wrapper:
    """A dataset of the user's own, whose errors Python judges."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        self.last = index
        return self.dataset[index]


@pytest.fixture(params=["array", "pictures"])
def remote_and_local(request, bucket, pictures, picture_paths):
    if request.param == "array":
        return stoker.open_array(bucket.put("rows.npy", ROWS)), ROWS
    return tuple(stoker.Images(each[:8], validation_recipe()) for each in (pictures, picture_paths))


@pytest.mark.parametrize(
    "trouble",
    [Trouble(status=503), Trouble(status=429), Trouble(cuts_body=True)],
    ids=["503", "429", "cut"],
)
def test_passing_trouble_changes_no_batch(remote_and_local, proxy, trouble):
    remote, local = remote_and_local
    proxy.reset(lambda request: trouble if request is proxy.requests[0] else None)
    assert_same(epoch(remote, num_workers=2), epoch(local))
    assert [request.path for request in proxy.requests].count(proxy.requests[0].path) == 2


def test_a_cut_body_without_a_tag_is_fetched_again(pictures, picture_paths, proxy):
    proxy.reset(lambda request: Trouble(cuts_body=request.repeats < 2, dropped_headers=("etag",)))
    assert_same(
        np.asarray(stoker.Images([on_web(pictures[0], proxy)])[0]),
        np.asarray(stoker.Images(picture_paths)[0]),
    )
    assert len(proxy.requests) == 3


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("wrap", [unchanged, Wrapper])
@pytest.mark.parametrize(
    ("trouble", "error", "attempts"),
    [
        (Trouble(status=503), ConnectionError, 3),
        (Trouble(status=403), PermissionError, 1),
        (Trouble(status=404, body=b"<Code>NoSuchBucket</Code>"), FileNotFoundError, 1),
    ],
    ids=["503", "403", "no-bucket"],
)
def test_an_outage_is_never_a_bad_sample(pictures, proxy, trouble, error, attempts, wrap, workers):
    proxy.reset(lambda request: trouble)
    dataset = wrap(stoker.Images(pictures[:1], validation_recipe()))
    with pytest.raises(error, match=f"{pictures[0]}: the server answered {trouble.status}"):
        epoch(dataset, on_error="skip", num_workers=workers)
    assert len(proxy.requests) == attempts


def test_bodies_that_always_break_are_an_outage(remote_and_local, proxy, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    remote = pickle.loads(pickle.dumps(remote_and_local[0]))
    proxy.reset(lambda request: Trouble(cuts_body=True))
    with pytest.raises(ConnectionError, match="the request failed"):
        epoch(remote, on_error="replace")
    assert max(request.repeats for request in proxy.requests) == 2


def test_a_server_that_is_gone_is_an_outage(pictures, proxy):
    dataset = stoker.Images(pictures[:2], validation_recipe())
    proxy.close()
    with pytest.raises(ConnectionError, match="Connection refused"):
        epoch(dataset, on_error="skip")


def test_a_stalled_server_times_out(pictures, proxy, monkeypatch):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "100ms")
    proxy.reset(lambda request: Trouble(hangs=True))
    with pytest.raises(TimeoutError):
        epoch(stoker.Images(pictures[:1], validation_recipe()), on_error="skip")


def test_a_missing_or_damaged_picture_is_a_bad_sample(pictures, bucket):
    urls = [*pictures[:2], f"{bucket.url}/none.jpg", bucket.put("bad.jpg", b"no picture")]
    dataset = stoker.Images(urls, validation_recipe())
    with pytest.warns(UserWarning):
        assert [len(batch) for batch in epoch(dataset, on_error="skip")] == [2]
    with pytest.raises(FileNotFoundError, match=f"sample 2: {urls[2]}"):
        list(stoker.DataLoader(dataset, 4))


@pytest.mark.parametrize("web", [False, True])
@pytest.mark.parametrize("contents", [ROWS[::-1], ROWS[:1], None], ids=["edited", "cut", "gone"])
def test_an_array_that_changes_is_an_error(bucket, proxy, contents, web):
    url = bucket.put("rows.npy", ROWS)
    array = stoker.open_array(on_web(url, proxy) if web else url)
    bucket.delete("rows.npy") if contents is None else bucket.put("rows.npy", contents)
    for dataset in array[4:], pickle.loads(pickle.dumps(array)):
        with pytest.raises(OSError, match=r"rows\.npy: the object was changed or deleted"):
            epoch(dataset, on_error="skip")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_picture_that_changes_between_epochs_is_an_error(bucket, picture_paths, is_deleted):
    """The worker that saw it first has ended by then."""
    dataset = stoker.Images(
        [bucket.put("a.jpg", picture_paths[0].read_bytes())], lambda x: np.array(x)
    )
    loader = stoker.DataLoader(
        dataset, on_error="skip", num_workers=1, multiprocessing_context="fork"
    )
    assert len(list(loader)) == 1
    bucket.delete("a.jpg") if is_deleted else bucket.put("a.jpg", picture_paths[1].read_bytes())
    with pytest.raises(OSError, match=r"a\.jpg: the object was changed or deleted"):
        list(loader)


def test_a_pickled_archive_keeps_its_version(bucket, proxy):
    """That is how spawned workers get it. The new archive has the same index."""
    shard = stoker.open_archive(bucket.put("a.tar", flat_tar(1, label=0)))
    pickled = pickle.dumps(stoker.Images(shard["png"]))
    bucket.put("a.tar", flat_tar(2, label=0))
    proxy.reset()
    images = pickle.loads(pickled)
    assert proxy.requests == []
    with pytest.raises(OSError, match="changed or deleted"):
        images[0]


@pytest.mark.parametrize("web", [False, True])
def test_a_server_that_ignores_ranges_is_named(bucket, proxy, web):
    url = bucket.put("rows.npy", ROWS)
    array = stoker.open_array(on_web(url, proxy) if web else url)
    proxy.reset(lambda request: Trouble(ignores_range=True))
    with pytest.raises(OSError, match="does not serve ranges"):
        epoch(array[4:], on_error="skip")


def test_a_web_server_need_not_answer_head(bucket, proxy):
    proxy.reset(lambda request: Trouble(status=405) if request.method == "HEAD" else None)
    assert_same(epoch(stoker.open_array(on_web(bucket.put("rows.npy", ROWS), proxy))), epoch(ROWS))


def test_a_bucket_is_no_object(bucket):
    with pytest.raises(ValueError, match="names a bucket, not an object"):
        stoker.open_archive(bucket.url)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_start_while_the_parent_has_reads_in_flight(pictures, picture_paths, proxy, method):
    remote, local = (stoker.Images(each, validation_recipe()) for each in (pictures, picture_paths))
    proxy.reset(lambda request: Trouble(delay=0.05))
    unfinished = iter(shuffled(remote, 4, num_workers=2))
    first = next(unfinished)
    subset = stoker.ArrayDataset(remote, transform=unchanged)
    options = {"sampler": range(8), "num_workers": 1}
    assert_same(
        list(stoker.DataLoader(subset, 8, multiprocessing_context=method, **options)),
        list(stoker.DataLoader(stoker.ArrayDataset(local), 8, **options)),
    )
    assert_same([first, *unfinished], epoch(local, 4))


def test_timeout_ends_the_wait_and_the_next_epoch_works(remote_and_local, proxy):
    remote, local = remote_and_local
    loader = stoker.DataLoader(remote, 8, num_workers=2, timeout=0.2)
    proxy.reset(lambda request: Trouble(hangs=True))
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader)
    proxy.trouble, loader.timeout = lambda request: None, 0
    assert_same(list(loader), list(stoker.DataLoader(local, 8)))


def test_ctrl_c_ends_every_kind_of_wait(bucket, pictures, proxy):
    code = """
        import sys, stoker
        url, picture = sys.argv[1:]
        array = stoker.open_array(url)
        images = stoker.Images([picture], stoker.transforms.ToTensor())
        print(flush=True)
        input()
        for wait in (
            lambda: stoker.open_array(url),
            lambda: stoker.ImageFolder(picture.rsplit("/", 2)[0]),
            lambda: array[5],
            lambda: array[[5]],
            lambda: images[0],
            lambda: list(stoker.DataLoader(array, 8)),
            lambda: list(stoker.DataLoader(array, 8, num_workers=2)),
            lambda: list(stoker.DataLoader(images, num_workers=2)),
        ):
            try:
                wait()
            except KeyboardInterrupt:
                print("interrupted", flush=True)
    """
    command = python_command(code, bucket.put("rows.npy", ROWS), pictures[0])
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            process.stdout.readline()
            proxy.reset(lambda request: process.send_signal(signal.SIGINT) or Trouble(hangs=True))
            assert process.communicate("\n", timeout=25)[0].split() == ["interrupted"] * 8
        finally:
            process.kill()
    assert process.returncode == 0


def test_no_secret_is_printed_or_pickled(bucket, pictures, proxy):
    array, images = stoker.open_array(bucket.put("rows.npy", ROWS)), stoker.Images(pictures)
    folder = stoker.ImageFolder(pictures[0].rsplit("/", 2)[0])
    assert proxy.requests[0].headers["x-amz-security-token"] == TOKEN
    assert KEY_ID in proxy.requests[0].headers["authorization"]
    texts = [str(stoker.DataLoader(each).explain()) for each in (array, images, folder)]
    texts += [repr(each) + str(pickle.dumps(each)) for each in (array, images, folder)]
    # S3 repeats the request in its answer to a wrong signature.
    echo = f"<Code>SignatureDoesNotMatch</Code><Id>{KEY_ID}</Id><Request>{TOKEN}</Request>"
    proxy.reset(lambda request: Trouble(status=403, body=echo.encode()))
    for dataset in array, images, folder:
        with pytest.raises(PermissionError, match="SignatureDoesNotMatch") as caught:
            dataset[0]
        texts += traceback.format_exception(caught.value)
    assert not [text for text in texts if KEY_ID in text or SECRET in text or TOKEN in text]


def test_a_signed_address_works_and_stays_secret(bucket, proxy):
    public = on_web(bucket.put("rows.npy", ROWS), proxy)
    url = f"{public}?signature=very%2Fsecret"
    array, images = stoker.open_array(url), stoker.Images([url])
    assert_same(epoch(copy.deepcopy(array)), epoch(ROWS))
    sent = {(each.method, each.path.partition("?")[2]) for each in proxy.requests}
    assert sent == {("GET", "signature=very/secret")}
    with pytest.raises(ValueError, match=f"^{public}: a user name or a password"):
        stoker.open_array(public.replace("://", "://me:very-private@"))
    proxy.reset(lambda request: Trouble(status=403))
    for dataset in array, images:
        for use, error in (pickle.dumps, TypeError), (epoch, PermissionError):
            with pytest.raises(error, match=public) as caught:
                use(dataset)
            assert "very" not in f"{caught.value} {dataset!r}"


@pytest.mark.parametrize("opener", [stoker.open_array, stoker.open_archive, stoker.ImageFolder])
def test_a_password_with_a_slash_is_not_shown(bucket, proxy, opener):
    for root in bucket.url, proxy.url:
        with pytest.raises(ValueError, match=f"^{root}/a.tar: a user name or a password"):
            opener(f"{root}/a.tar".replace("://", "://me:very/private@"))
    assert proxy.requests == []


def test_a_table_refuses_a_url_without_showing_its_query(proxy):
    with pytest.raises(ValueError, match=f"^{proxy.url}/a.parquet: a local file is needed"):
        stoker.open_table(f"{proxy.url}/a.parquet?signature=secret")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SESSION_TOKEN", f"{TOKEN}\n"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:1"),
        ("AWS_MAX_ATTEMPTS", "0"),
        ("AWS_CA_BUNDLE", "none.pem"),
    ],
)
def test_a_bad_variable_is_named(bucket, proxy, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} should be"):
        stoker.open_array(f"{bucket.url}/rows.npy")
    assert proxy.requests == []


def test_tls_needs_a_trusted_certificate(bucket, moto_port, monkeypatch, tmp_path):
    trustme = pytest.importorskip("trustme")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(bundle := tmp_path / "authority.pem")
    url, secure = bucket.put("rows.npy", ROWS), Proxy(moto_port, context)
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        with pytest.raises(ConnectionError, match="certificate"):
            stoker.open_array(url)
        monkeypatch.setenv("AWS_CA_BUNDLE", os.fspath(bundle))
        assert_same(np.asarray(stoker.open_array(url)), ROWS)
        monkeypatch.setenv("SSL_CERT_FILE", os.fspath(bundle))
        assert_same(np.asarray(stoker.open_array(on_web(url, secure))), ROWS)
    finally:
        secure.close()
