"""Which processes there are, and which of them are left."""

import psutil


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def survivors(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, processes))
