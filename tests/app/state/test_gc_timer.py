import threading

from evidencelab.app.state.gc_timer import GarbageCollectionTimer


def test_collects_garbage_on_main_thread_only(qapp, qtbot):
    threads = []

    class Cycle:
        def __init__(self):
            self.self_reference = self

        def __del__(self):
            threads.append(threading.current_thread())

    def create_cycles():
        for _ in range(20_000):
            Cycle()

    gc_timer = GarbageCollectionTimer(qapp)
    try:
        thread = threading.Thread(target=create_cycles)
        thread.start()
        thread.join()
        qtbot.waitUntil(lambda: len(threads) == 20_000)
    finally:
        gc_timer.close()
    assert set(threads) == {threading.main_thread()}
