"""The disk cache saves time, and nothing that happens to it changes an answer."""

import ctypes
import errno
import os
import stat

import pytest

from workbench.errors import FuseError
from workbench.runtime import cache, nvrtc, toolchain

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.missing()), reason="NVRTC is not installed")

ROW_SUMS = """
    import os, numpy as np, workbench as wb
    from workbench.runtime import nvrtc, toolchain
    if "FORBID_COMPILING" in os.environ:
        run, nvrtc._compile = toolchain._run, None
        toolchain._run = lambda command: run(command)  # a build would pass its folder too; `--version` does not
    print(wb.fuse(lambda x: (x + 1).sum(1), target="sim")(np.ones((2, 100), np.float32)))
"""
KERNEL = 'extern "C" __global__ void k(float* x) { x[0] = expf(x[0]) / x[1]; }'


class Builder:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return b"a binary" * 100


@pytest.fixture
def build():
    return Builder()


def entries(folder):
    return sorted(folder.iterdir())


def test_each_key_is_built_once(cache_folder, build):
    assert [cache.cached((key,), build) for key in "abab"] == [b"a binary" * 100] * 4
    assert build.calls == len(entries(cache_folder)) == 2


def test_the_default_folder_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("FUSE_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.directory() == tmp_path / "fuse-workbench"


def test_it_is_private_whatever_the_umask(cache_folder, build):
    umask = os.umask(0)
    try:
        cache.cached(("a",), build)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache_folder, *entries(cache_folder))] == [0o700, 0o600]


def test_a_folder_that_anyone_can_write_to_is_neither_read_nor_written(cache_folder, build):
    cache.cached(("a",), build)
    cache_folder.chmod(0o777)
    cache.cached(("a",), build)
    cache.cached(("b",), build)
    assert (build.calls, len(entries(cache_folder))) == (3, 1)


def test_another_users_folder_is_not_read(cache_folder, build, monkeypatch):
    cache.cached(("a",), build)
    monkeypatch.setattr(os, "getuid", lambda: cache_folder.stat().st_uid + 1)
    cache.cached(("a",), build)
    assert build.calls == 2


def test_an_entry_that_others_can_write_to_is_replaced(cache_folder, build):
    cache.cached(("a",), build)
    entries(cache_folder)[0].chmod(0o660)
    cache.cached(("a",), build)
    cache.cached(("a",), build)
    assert build.calls == 2


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:10], lambda b: b[:-1], lambda b: b[:-1] + b"!"], ids=range(4)
)
def test_a_damaged_entry_is_rebuilt_and_mended(cache_folder, build, damage):
    binary = cache.cached(("a",), build)
    (path,) = entries(cache_folder)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.cached(("a",), build) == cache.cached(("a",), build) == binary
    assert build.calls == 2


def test_an_entry_under_the_wrong_name_is_not_used(cache_folder):
    for key in (b"a", b"b"):
        cache.cached((key,), lambda key=key: key)
    first, second = entries(cache_folder)
    first.replace(second)
    assert [cache.cached((key,), lambda key=key: key) for key in (b"a", b"b")] == [b"a", b"b"]


def test_it_is_bounded_and_keeps_what_is_in_use(cache_folder, build, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    cache.cached(("in use",), build)
    (cache_folder / "notes.txt").write_text("not ours")
    for key in range(400):
        cache.cached((key,), lambda: bytes(1000))
        cache.cached(("in use",), build)
    assert len(entries(cache_folder)) < 100  # it is trimmed only now and then
    assert build.calls == 1 and (cache_folder / "notes.txt").exists()


def test_an_entry_appears_only_when_it_is_whole(cache_folder, build, monkeypatch):
    seen, replace = [], os.replace

    def watch(partial, path):
        seen.append((path.exists(), os.path.getsize(partial)))
        replace(partial, path)

    monkeypatch.setattr(os, "replace", watch)
    cache.cached(("a",), build)
    (path,) = entries(cache_folder)
    assert seen == [(False, path.stat().st_size)]


def test_a_failed_build_stores_nothing(cache_folder):
    with pytest.raises(FuseError, match="no_such_name"):
        toolchain.build("int f() { return no_such_name; }", {}, toolchain.compiler(), optimise=False)
    assert not cache_folder.exists()


def test_a_read_only_disk_still_gives_hits_and_answers(cache_folder, build, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")  # permissions would not stop root

    binary = cache.cached(("a",), build)
    monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    assert cache.cached(("a",), build) == binary and build.calls == 1
    assert cache.cached(("b",), build) == binary and build.calls == 2


def test_a_disk_that_fills_during_a_write_keeps_no_part_of_it(cache_folder, python):
    script = """
        import resource
        from workbench.runtime.cache import cached
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(len(cached(("a",), lambda: bytes(100_000))))
    """
    assert python(script) == "100000"
    assert entries(cache_folder) == []


def test_kernels_run_where_the_folder_cannot_be_made(cache_folder, python):
    cache_folder.write_text("a file")
    assert python(ROW_SUMS) == "[200. 200.]"


def test_racing_processes_agree_then_one_compiles_nothing_then_truncation_is_survived(
    cache_folder, start_python, python
):
    racing = [start_python(ROW_SUMS) for _ in range(2)]
    assert [process.communicate(timeout=300) for process in racing] == [("[200. 200.]\n", "")] * 2

    assert python(ROW_SUMS, FORBID_COMPILING="1") == "[200. 200.]"

    for path in entries(cache_folder):
        os.truncate(path, path.stat().st_size // 2)
    assert python(ROW_SUMS) == "[200. 200.]"


@needs_nvrtc
def test_cubins_are_keyed_by_source_options_device_and_version(cache_folder, monkeypatch):
    compile_cuda = nvrtc.compile_cuda.__wrapped__
    variants = [(KERNEL, 90), (KERNEL.replace("expf", "logf"), 90), (KERNEL, 90, True), (KERNEL, 80)]
    assert len({compile_cuda(*variant).ptx for variant in variants * 2}) == len(entries(cache_folder)) == 4
    newer = nvrtc.version()[0], 99
    monkeypatch.setattr(nvrtc, "version", lambda: newer)
    compile_cuda(KERNEL, 90)
    assert len(entries(cache_folder)) == 5


def test_libraries_are_keyed_by_source_headers_options_and_version(cache_folder, monkeypatch):
    def answer(header="1", source="0", flags=(), optimise=False):
        unit = f'#include "a.h"\nextern "C" __attribute__((visibility("default"))) int f() {{ return A + {source}; }}'
        headers = {"a.h": f"#ifndef A\n#define A {header}\n#endif\n"}
        binary = toolchain.build(unit, headers, (*toolchain.compiler(), *flags), optimise)
        return toolchain.Library(binary).function("f", ctypes.c_int)()

    assert [answer(), answer(), answer("2"), answer(source="2"), answer(flags=["-DA=4"])] == [1, 1, 2, 3, 4]
    assert answer(optimise=True) == 1 and len(entries(cache_folder)) == 5
    version = toolchain._version
    monkeypatch.setattr(toolchain, "_version", lambda command: version(command) + "newer")
    assert answer() == 1 and len(entries(cache_folder)) == 6
