from pathlib import Path

import pytest

from evidencelab.errors import InputError
from evidencelab.memory import require_memory

V1_FILES = {
    "/proc/self/cgroup": "5:cpu:/\n4:memory:/docker/abc\n0::/\n",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes": "900000000\n",
    "/sys/fs/cgroup/memory/memory.usage_in_bytes": "800000000\n",
    "/sys/fs/cgroup/memory/memory.stat": "total_inactive_file 200000000\n",
}
V2_FILES = {
    "/proc/self/cgroup": "0::/job/step\n",
    "/sys/fs/cgroup/job/step/memory.max": "max\n",
    "/sys/fs/cgroup/job/step/memory.current": "1000\n",
    "/sys/fs/cgroup/job/memory.max": "900000000\n",
    "/sys/fs/cgroup/job/memory.current": "800000000\n",
    "/sys/fs/cgroup/job/memory.stat": "anon 5\nactive_file 50000000\ninactive_file 150000000\n",
}


@pytest.fixture
def mock_system_files(monkeypatch):
    def install_files(files):
        def read_text(path, **options):
            if path.as_posix() not in files:
                raise FileNotFoundError(path)
            return files[path.as_posix()]

        monkeypatch.setattr(Path, "read_text", read_text)

    return install_files


@pytest.mark.parametrize("files", [V1_FILES, V2_FILES], ids=["v1", "v2"])
def test_a_cgroup_limit_applies_without_counting_the_page_cache(mock_system_files, files):
    mock_system_files(files)
    require_memory(299e6, "The model", "use fewer rows")
    with pytest.raises(InputError, match=r"0\.3 GB is free"):
        require_memory(301e6, "The model", "use fewer rows")


def test_without_cgroups_only_the_host_memory_applies(mock_system_files):
    mock_system_files({})
    require_memory(301e6, "The model", "use fewer rows")
    with pytest.raises(InputError, match="use fewer rows"):
        require_memory(1e18, "The model", "use fewer rows")
