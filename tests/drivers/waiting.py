import time


def eventually(condition, timeout_s=20):
    """Wait for something that another process or thread brings about."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
