"""Runs the sides of a comparison in turn, each in a process of its own, so that none tunes or warms another."""

import multiprocessing
import resource
import statistics
import sys
import time

import psutil


class Clock:
    """A side calls ``start`` before each step and ``stop`` after it."""

    def __init__(self, pipe, device):
        self.pipe, self.cuda, self.idle = pipe, device.startswith("cuda"), None

    def start(self):
        self.idle = self.idle or psutil.Process().memory_info().rss
        self.pipe.recv()
        self.began = time.perf_counter()

    def stop(self):
        import torch

        if self.cuda:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - self.began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self.pipe.send((seconds, torch.cuda.max_memory_allocated() if self.cuda else peak - self.idle))

    def repeat(self, step):
        while True:
            self.start()
            step()
            self.stop()


def _serve(side, pipe, device):
    side(Clock(pipe, device), device)


def alternate(sides, device, rounds):
    """For each named side, the median seconds of a step after one to warm up, and the bytes that its steps added."""
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for name, side in sides.items():
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(side, theirs, device)))
        processes[-1].start()
        theirs.close()
    try:
        found = {name: [] for name in sides}
        for _ in range(rounds + 1):
            for name, pipe in pipes.items():
                pipe.send("go")
                found[name].append(pipe.recv())
                time.sleep(0.05)  # until its threads have stopped spinning
        return {
            name: (statistics.median(seconds for seconds, _ in rows[1:]), rows[-1][1]) for name, rows in found.items()
        }
    finally:
        for process in processes:
            process.kill()
