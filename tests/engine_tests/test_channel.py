"""A message arrives whole, wherever it ends in the memory that two processes share."""

import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.connection import Pipe
from random import Random

import pytest

from opconform.conformance.worker.channel import Channel, SharedMemory


@pytest.fixture
def shared():
    with tempfile.TemporaryFile() as file:
        ours, theirs = SharedMemory.made_in(file), SharedMemory(file.fileno())
    with closing(ours), closing(theirs):
        yield ours, theirs


@pytest.fixture
def ends(shared):
    first, second = map(Channel, Pipe(), shared)
    with ThreadPoolExecutor(1) as other_process, closing(first), closing(second):
        yield first, second, other_process


@pytest.mark.parametrize("pieces", [1, 2, 3])
@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_a_message_that_ends_near_the_end_of_a_piece_goes_there_and_back(
    shared, ends, pieces, spare
):
    first, second, other_process = ends
    size = pieces * len(shared[0].piece) + spare
    framing = len(pickle.dumps(bytes(size), protocol=5)) - size
    content = Random(size).randbytes(size - framing)
    other_process.submit(lambda: [second.send(second.recv()) for _ in range(2)])
    for message in (content, "and the next one"):
        first.send(message)
        assert first.recv() == message
    assert shared[0].progress[0] == 0


def test_a_closed_end_leaves_the_message_of_another_alone(shared, ends):
    first, second, _ = ends
    inherited = Channel(Pipe()[0], shared[0])  # as in a fork that returns from a kernel
    inherited.close()
    first.send("the worker's answer")
    with pytest.raises(OSError, match="closed"):
        inherited.send("the answer of its fork")
    assert second.recv() == "the worker's answer"


def test_a_sender_notices_that_the_other_end_has_gone(shared, ends):
    first, second, other_process = ends
    other_process.submit(lambda: second.poll(None) and second.close())
    with pytest.raises((EOFError, OSError)):
        first.send(bytes(2 * len(shared[0].piece)))
