"""The toolkit builder's cache and time limit, with real ninja and a script in place of nvcc."""

import contextlib
import dataclasses
import os
import select
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guided.kernels.cuda import cache, compile_with_toolkit, toolkit
from guided.kernels.kernel import KernelUnavailable
from guided.kernels.probe import Tool
from required_tools import toolchain_with

# An ELF header that promises one section header at byte 64, and that section header.
CUBIN = (
    b"\x7fELF\x02".ljust(0x28, b"\0")
    + (64).to_bytes(8, "little").ljust(0x12, b"\0")
    + bytes([64, 0, 1, 0, 0, 0])
    + b"s" * 64
)
SUCCEED = 'cp "$STAGE/cubin" mask.cubin'
# Writes half a file, reports its process group, and hangs in a child that holds the pipe open.
HANG = """
printf half > mask.cubin
exec 3> "$STAGE/pipe"
echo $PPID >&3
sleep 60 &
wait
"""
BUILD = """
import dataclasses, sys
from guided.kernels.cuda import compile_with_toolkit
from guided.kernels.probe import Tool, probe_toolchain
tool = Tool(sys.argv[1])
toolchain = dataclasses.replace(probe_toolchain(), nvcc=tool, host_compiler=tool)
sys.stdout.buffer.write(compile_with_toolkit("sm_80", toolchain))
"""


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.scratch = folder / "scratch"
        self.nvcc = folder / "nvcc"
        self.scratch.mkdir()
        (folder / "cubin").write_bytes(CUBIN)
        (folder / "runs").touch()
        # What it does is kept in another file, because changing the compiler changes the entry.
        self.nvcc.write_text('#!/bin/sh\necho run >> "$STAGE/runs"\n. "$STAGE/behaviour"\n')
        self.nvcc.chmod(0o755)
        self.behave(SUCCEED)

    def behave(self, script):
        (self.folder / "behaviour").write_text(script)

    def build(self, architecture="sm_80", **tools):
        tools = {"nvcc": self.nvcc, "host_compiler": self.nvcc} | tools
        tools = {name: Tool(str(path)) for name, path in tools.items()}
        return compile_with_toolkit(
            architecture, dataclasses.replace(toolchain_with("ninja"), **tools)
        )

    def start_build(self):
        toolchain_with("ninja")
        return subprocess.Popen([sys.executable, "-c", BUILD, self.nvcc], stdout=subprocess.PIPE)

    @property
    def runs(self):
        return len((self.folder / "runs").read_text().split())

    @property
    def entry(self):
        (entry,) = self.cache.iterdir()
        return entry


@pytest.fixture
def stage(tmp_path, monkeypatch):
    stage = Stage(tmp_path)
    monkeypatch.setenv("STAGE", str(tmp_path))
    monkeypatch.setenv("GUIDED_CACHE_DIR", str(stage.cache))
    monkeypatch.setenv("TMPDIR", str(stage.scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(stage.scratch))
    monkeypatch.delenv("GUIDED_BUILD_TIMEOUT", raising=False)
    return stage


@pytest.fixture
def read_pipe(stage):
    """Reads what a hanging compiler wrote; an empty answer means that all its processes ended."""
    os.mkfifo(stage.folder / "pipe")
    pipe = os.open(stage.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def read():
        assert select.select([pipe], [], [], 30)[0], "the compiler neither wrote nor ended"
        return os.read(pipe, 100)

    yield read
    os.close(pipe)


def test_the_second_build_is_read_from_the_cache(stage):
    assert [stage.build(), stage.build()] == [CUBIN, CUBIN]
    assert stage.runs == 1
    assert list(stage.scratch.iterdir()) == []


def test_another_gpu_compiler_or_source_gets_another_entry(stage, monkeypatch):
    stage.build()
    stage.build("sm_90")
    stage.build(host_compiler=sys.executable)
    stage.nvcc.write_text(stage.nvcc.read_text() + "# A new release.\n")
    stage.build()
    monkeypatch.setattr(toolkit, "read_source", lambda: b"// A new kernel.")
    stage.build()
    assert stage.runs == len(list(stage.cache.iterdir())) == 5


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda entry: b"", id="empty"),
        pytest.param(lambda entry: entry[:-1], id="truncated"),
        pytest.param(lambda entry: entry[:-1] + b"t", id="one wrong byte"),
        pytest.param(lambda entry: bytes(len(entry)), id="zeros, as after a power cut"),
    ],
)
def test_a_damaged_entry_is_built_again_and_repaired(stage, damage):
    stage.build()
    stage.entry.write_bytes(damage(stage.entry.read_bytes()))
    assert [stage.build(), stage.build()] == [CUBIN, CUBIN]
    assert stage.runs == 2


def test_a_folder_in_place_of_the_entry(stage):
    stage.build()
    entry = stage.entry
    entry.unlink()
    entry.mkdir()
    assert stage.build() == CUBIN
    assert stage.entry == entry  # No draft is left beside it.


def test_leftover_locks_and_drafts_do_not_matter(stage):
    stage.build()
    name = stage.entry.name
    stage.entry.rename(stage.cache / f"{name}.0.part")
    for lock in ("lock", ".ninja_lock", f"{name}.lock"):
        (stage.cache / lock).touch()
    assert [stage.build(), stage.build()] == [CUBIN, CUBIN]
    assert stage.runs == 2


def test_concurrent_builders_all_succeed_and_leave_one_good_entry(stage):
    # No compiler finishes before all three have started, so they really do overlap.
    stage.behave(f'until [ $(wc -l < "$STAGE/runs") -ge 3 ]; do sleep 0.01; done\n{SUCCEED}')
    builders = [stage.start_build() for _ in range(3)]
    assert [builder.communicate(timeout=90)[0] for builder in builders] == [CUBIN] * 3
    assert cache.load(stage.entry.name) == CUBIN


def test_a_reader_never_sees_half_an_entry(stage):
    images = [bytes([number]) * 100_000 for number in range(4)]

    def store_and_load(image):
        cache.store("entry", image)
        return cache.load("entry")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(store_and_load, images * 25)) <= set(images)


def test_a_killed_builder_holds_up_nobody(stage, read_pipe):
    stage.behave(HANG)
    with stage.start_build() as builder:
        group = os.getpgid(int(read_pipe()))
        builder.kill()
    assert group != os.getpgrp()
    try:
        # The dead builder's compiler is still running, and has written half a file.
        stage.behave(SUCCEED)
        assert stage.build() == CUBIN
    finally:
        os.killpg(group, signal.SIGKILL)
    assert cache.load(stage.entry.name) == CUBIN


def test_the_time_limit_stops_a_hanging_compiler_and_its_children(stage, read_pipe, monkeypatch):
    stage.behave(HANG)
    monkeypatch.setenv("GUIDED_BUILD_TIMEOUT", "1.5")
    with pytest.raises(KernelUnavailable, match=r"timed out after 1\.5 s.*GUIDED_BUILD_TIMEOUT"):
        stage.build()
    assert read_pipe() != b""
    assert read_pipe() == b""
    assert list(stage.scratch.iterdir()) == []
    assert not stage.cache.exists()


@pytest.mark.parametrize("limit", ["soon", "0", "-1", "nan", "inf"])
def test_a_malformed_time_limit(stage, monkeypatch, limit):
    monkeypatch.setenv("GUIDED_BUILD_TIMEOUT", limit)
    with pytest.raises(KernelUnavailable, match="must be a positive number"):
        stage.build()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo unsupported GNU version >&2; exit 1", r"failed .*: unsupported GNU version \(fix"),
        (r"printf '\377 not text'; exit 1", "not text"),
        ("kill -KILL $$", "failed"),
        ("true", "did not write a whole cubin"),
        ("echo hello > mask.cubin", "did not write a whole cubin"),
        ('head -c 127 "$STAGE/cubin" > mask.cubin', "did not write a whole cubin"),
    ],
)
def test_a_failed_build_says_why_and_is_not_recorded(stage, script, reason):
    stage.behave(script)
    with pytest.raises(KernelUnavailable, match=reason):
        stage.build()
    stage.behave(SUCCEED)
    assert stage.build() == CUBIN


def test_a_ninja_that_cannot_run(stage):
    with pytest.raises(KernelUnavailable, match=r"could not run.*cubin"):
        stage.build(ninja=stage.folder / "cubin")


@pytest.mark.parametrize("path", ["$HOME/g++", 'a"b/g++', "`a`/g++", "bin/g++;a"])
def test_a_path_that_nvcc_would_give_to_a_shell_is_refused(stage, path):
    compiler = stage.folder / path
    compiler.parent.mkdir()
    compiler.touch()
    with pytest.raises(KernelUnavailable, match="let a shell interpret"):
        stage.build(host_compiler=compiler)
    assert stage.runs == 0


def test_a_home_that_cannot_be_written_costs_only_the_cache(stage, monkeypatch):
    monkeypatch.delenv("GUIDED_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(stage.nvcc))  # Not even root can make a folder inside a file.
    assert [stage.build(), stage.build()] == [CUBIN, CUBIN]
    assert stage.runs == 2


@contextlib.contextmanager
def bound_by_permissions():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_cache_is_read_and_left_alone(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter pytest's folders.
        monkeypatch.setenv("GUIDED_CACHE_DIR", folder)
        cache.store("old", CUBIN)
        os.chmod(folder, 0o555)
        with bound_by_permissions():
            cache.store("new", CUBIN)
            assert (cache.load("old"), cache.load("new")) == (CUBIN, None)
        assert os.listdir(folder) == ["old"]


def test_without_a_temporary_folder_the_build_runs_in_the_cache(stage, monkeypatch):
    stage.scratch.rmdir()
    assert stage.build() == cache.load(stage.entry.name) == CUBIN
    monkeypatch.setenv("GUIDED_CACHE_DIR", str(stage.nvcc / "cache"))
    with pytest.raises(KernelUnavailable, match=r"no writable folder.*TMPDIR"):
        stage.build()


@pytest.mark.parametrize(
    ("chosen", "xdg", "expected"),
    [
        ("/chosen", "/xdg", "/chosen"),
        ("~/chosen", "", "/home/user/chosen"),
        ("", "/xdg", "/xdg/guided"),
        ("", "relative", "/home/user/.cache/guided"),
        ("", "", "/home/user/.cache/guided"),
    ],
)
def test_where_the_cache_is(monkeypatch, chosen, xdg, expected):
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("GUIDED_CACHE_DIR", chosen)
    monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert cache.cache_folder() == Path(expected)
