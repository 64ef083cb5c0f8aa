import errno
import os
import time
from multiprocessing.context import SpawnProcess

import pytest

from evidencelab.errors import InputError
from evidencelab.workers.pool import Pool, SharedArgument


@pytest.fixture
def pool():
    with Pool(1, spare_count=1) as pool:
        yield pool


def test_shared_argument_is_cached_and_resent_after_eviction():
    values = [SharedArgument([index]) for index in range(6)]
    with Pool(1) as pool:
        assert len({pool.submit(id, values[0]).result(60) for _ in range(3)}) == 1
        assert [pool.submit(sum, value).result(60) for value in values * 2] == [*range(6)] * 2


def test_urgent_job_bypasses_queue_and_running_job_is_cancellable(pool):
    long_job, queued_job = pool.submit(time.sleep, 600), pool.submit(abs, -2)
    assert pool.submit_urgent(abs, -1).result(60) == 1
    assert not queued_job.done()
    long_job.request_cancellation(grace_seconds=0)
    assert queued_job.result(60) == 2


def test_crash_fails_only_the_running_job(pool):
    with pytest.raises(InputError, match="replaced"):
        pool.submit(os._exit, 1).result(60)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        pool.submit(divmod, 1, 0).result(60)
    assert pool.submit(abs, -1).result(60) == 1


def test_pool_recovers_from_process_start_failure(monkeypatch):
    def raise_out_of_memory(process):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr(SpawnProcess, "start", raise_out_of_memory)
        pool = Pool(1)
        failure = pool.submit(abs, -1).exception(60)
    with pool:
        assert "lack of memory" in str(failure)
        assert pool.submit(abs, -2).result(60) == 2
