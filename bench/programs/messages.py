"""Times mpi4py as messages.c times C: messages.py RANKS median WORK:SIZE..."""

import statistics
import sys
from array import array
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.rank
BATCHES = 7
BATCH_SECONDS = 0.01

Round = Callable[[int], int]


def check(found: object, expected: object) -> None:
    if found != expected:
        print(f"rank {RANK}: wrong data", file=sys.stderr)
        WORLD.Abort(1)


def pingpong(size: int) -> Round:
    sent, received = array("Q", bytes(size)), array("Q", bytes(size))
    patterns = [array("Q", range(n, n + size // 8)) for n in range(3)]

    def run(number: int) -> int:
        for turn in range(2):
            pattern = patterns[(number + turn) % 3]
            if turn == RANK:
                sent[:] = pattern
                WORLD.Send(sent, 1 - RANK)
            else:
                WORLD.Recv(received, turn)
                check((received[0], received[-1]), (pattern[0], pattern[-1]))
        return 2

    return run


def pickled(size: int) -> Round:
    def run(number: int) -> int:
        for turn in range(2):
            if turn == RANK:
                WORLD.send((number, bytes(size)), 1 - RANK)
            else:
                check(WORLD.recv(source=turn)[0], number)
        return 2

    return run


def allreduce(size: int) -> Round:
    mine, total = array("Q", bytes(size)), array("Q", bytes(size))

    def run(number: int) -> int:
        mine[-1] = number
        WORLD.Allreduce(mine, total)
        check(total[-1], number * WORLD.size)
        return 1

    return run


def batch(run: Round, rounds: int) -> tuple[float, int]:
    """The slowest rank's seconds for `rounds`, and their operations."""
    WORLD.Barrier()
    start = MPI.Wtime()
    operations = sum(run(number) for number in range(rounds))
    return WORLD.allreduce(MPI.Wtime() - start, MPI.MAX), operations


def main() -> None:
    check(WORLD.size, int(sys.argv[1]))
    works = {"pingpong": pingpong, "pickled": pickled, "allreduce": allreduce}
    for argument in sys.argv[3:]:
        name, size = argument.split(":")
        run, rounds = works[name](int(size)), 1
        batch(run, rounds)
        while batch(run, rounds)[0] < BATCH_SECONDS / 2:
            rounds *= 2
        batches = [batch(run, rounds) for _ in range(BATCHES)]
        time = statistics.median(seconds / count for seconds, count in batches)
        if RANK == 0:
            print(f"{argument} {time * 1e6:.4f}")


main()
