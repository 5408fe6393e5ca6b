"""The default budget, under control groups and on a GPU that others use too."""

import ctypes
import sys
from types import SimpleNamespace

import jax
import pytest

from jsoftmax._runtime.memory import cgroups
from jsoftmax._runtime.memory.free import free_memory

MB = 10**6


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out /proc/self and a mounted hierarchy, and returns what its limits leave."""

    def lay_out(membership, source, files, root="/"):
        top = tmp_path / "the groups"
        mounted = str(top).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/other\n{membership}\n")
        (tmp_path / "mountinfo").write_text(
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"21 20 0:1 / {mounted} rw - cgroup cgroup rw,cpu,cpuacct\n"
            f"22 20 0:2 {root} {mounted} rw shared:9 - {source}\n"
        )
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")
        monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
        return list(cgroups.headrooms())

    return lay_out


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize("limit", ["memory.max", "memory.high"])
def test_version_2_counts_every_ancestor_and_its_use_but_not_the_cache(system, limit):
    files = {
        "slice/job/step/memory.max": "max",
        "slice/job/step/memory.current": 5 * MB,
        "slice/job/memory.max": 90 * MB,
        "slice/job/memory.current": 10 * MB,
        f"slice/{limit}": 100 * MB,
        "slice/memory.current": 95 * MB,
        "slice/memory.stat": f"shmem {9 * MB}\nactive_file {15 * MB}\ninactive_file {30 * MB}",
        "slice/neighbour/memory.max": 1,
    }
    assert system("0::/slice/job/step", V2, files) == [80 * MB, 50 * MB]
    if sys.platform == "linux":
        assert free_memory(jax.devices("cpu")[:1]) == 40 * MB


def test_version_1_under_slurm(system):
    files = {
        "memory.limit_in_bytes": 9223372036854771712,
        "slurm/job_7/memory.limit_in_bytes": 100 * MB,
        "slurm/job_7/memory.usage_in_bytes": 70 * MB,
        "slurm/job_7/memory.stat": f"inactive_file 0\ntotal_inactive_file {20 * MB}",
        "slurm/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
    }
    assert system("4:memory:/slurm/job_7/step_0\n0::/", V1, files) == [50 * MB]


def test_a_container_that_sees_only_its_own_group(system):
    files = {
        "memory.limit_in_bytes": 9223372036854771712,
        "memory.usage_in_bytes": 10 * MB,
        "memory.stat": f"hierarchical_memory_limit {100 * MB}",
    }
    assert system(r"4:memory:/pod/a\x2db", V1, files, root=r"/pod/a\134x2db") == [90 * MB]
    assert system("4:memory:/elsewhere", V1, files, root="/pod") == []


def test_no_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert list(cgroups.headrooms()) == []


class Driver:
    """The calls of libcuda that tell what is free, for cards with these amounts."""

    def __init__(self, *free):
        self.free, self.contexts, self.retained = free, [], 0

    def cuDeviceGet(self, device, ordinal):
        device[0] = ordinal
        return 0 if ordinal < len(self.free) else 101

    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = device.value + 1
        self.retained += 1

    def cuDevicePrimaryCtxRelease_v2(self, device):
        self.retained -= 1

    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context.value)

    def cuCtxPopCurrent_v2(self, context):
        context[0] = self.contexts.pop()

    def cuMemGetInfo_v2(self, free, total):
        free[0] = self.free[self.contexts[-1] - 1]


def card(number, account, maker="cuda"):
    client = SimpleNamespace(platform_version=f"PJRT C API\n{maker} 13000")
    return SimpleNamespace(memory_stats=lambda: account, client=client, local_hardware_id=number)


@pytest.mark.parametrize(
    ("cards", "free"),
    [
        ([card(0, {"bytes_limit": 750, "bytes_in_use": 50, "pool_bytes": 750})], 700),
        ([card(1, {"bytes_limit": 750, "bytes_in_use": 0, "pool_bytes": 0})], 100),
        ([card(1, {"bytes_limit": 750, "bytes_in_use": 50, "pool_bytes": 250})], 300),
        ([card(0, None), card(1, None)], 100),
        ([card(1, {"bytes_limit": 750, "bytes_in_use": 50}, "rocm")], 700),
    ],
)
def test_a_gpu_has_only_what_others_have_left(cards, free, monkeypatch):
    driver = Driver(240, 100)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    assert free_memory(cards) == 0.8 * free
    assert (driver.contexts, driver.retained) == ([], 0)


def test_an_error_of_the_driver_names_the_remedy(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: Driver())
    with pytest.raises(OSError, match="cuDeviceGet gave error 101; set memory"):
        free_memory([card(0, None)])
