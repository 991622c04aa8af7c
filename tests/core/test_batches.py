"""Work in batches goes on from those that are whole."""

import os

from pydantic import BaseModel

from whentoask.core.batches import resumable


class Number(BaseModel):
    value: int


def test_a_batch_cut_short_anywhere_is_made_again(tmp_path):
    asked = []

    def work(batch):
        asked.append(batch)
        return [Number(value=value) for value in batch]

    def run():
        resumable("Counting", range(5), 2, work, tmp_path, tmp_path / "all")
        return (tmp_path / "all").read_bytes()

    whole = run()
    for size in range((tmp_path / "batch-2").stat().st_size):
        asked.clear()
        os.truncate(tmp_path / "batch-2", size)
        assert (run(), asked) == (whole, [[2, 3]])
