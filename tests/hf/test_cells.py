"""The pool of cells gives memory back and keeps what its sequences have."""

import torch

from guided.hf.backends.cells import Cells, Places


def test_a_run_of_cells_moves_to_scattered_ones():
    cells = Cells()
    for sequence in 0, 1, 0, 1, 2, 2:
        place = cells.extend({sequence: 1})
        cells.store((0, 0), Places(place), torch.full((1, 1, 1, 2), float(place[0])))
    cells.truncate(0, 0)
    cells.shrink(is_urgent=True)
    assert len(cells) == 4 and cells.of[2].tolist() == [0, 2]
    pool = cells.store((0, 0), Places(cells.of[1][:1]), torch.ones(1, 1, 1, 2))
    assert pool[:, 0, 0].tolist() == [4, 1, 5, 3]
