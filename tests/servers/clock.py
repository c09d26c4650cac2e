"""A clock on which sleeping takes no time, shared by a server and any number of client processes."""

import time

import numpy as np


class Clock:
    """Real time plus all that was slept. Install it as `hwqnn.backends.clock.source`."""

    def __init__(self, path=None):
        self.path = path
        self.slept = (
            np.zeros(1) if path is None else np.memmap(path, float, "r+" if path.exists() else "w+", shape=1)
        )

    def time(self):
        return time.time() + float(self.slept[0])

    def sleep(self, seconds):
        self.slept[0] += seconds
