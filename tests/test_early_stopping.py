import math
import subprocess
import sys

import pytest

from fastcls import nn
from fastcls.training import EarlyStopping


@pytest.mark.parametrize("several", [False, True])
def test_keeps_and_restores_the_weights_of_the_lowest_loss(several):
    first, second = nn.Sequential(nn.Linear(1, 1)), nn.Linear(1, 1)
    stopping, seen = EarlyStopping([first, second] if several else first, patience=3), []
    stopping.restore()
    for epoch, loss in enumerate([3, 2, math.nan, 2, 5]):
        nn.init.constant_(first[0].weight, epoch)
        nn.init.constant_(second.weight, epoch)
        seen.append((stopping.update(loss), stopping.should_stop))
    assert seen == [(True, False), (True, False), (False, False), (False, False), (False, True)]
    assert (stopping.best_loss, stopping.epochs_since_best) == (2, 3)
    stopping.restore()
    assert (first[0].weight.item(), second.weight.item()) == (1, 1 if several else 4)


def test_importing_the_history_loads_no_bar_and_no_plots():
    code = "import sys, fastcls.training.history; print({'tqdm', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
