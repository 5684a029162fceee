"""The process that `train_in_background` starts. A federation's run comes before it."""

import logging
import os
import sys
from pathlib import Path

from hyperderm.progress import log

os.nice(10)
log.addHandler(printer := logging.StreamHandler())
printer.setLevel(logging.INFO)
log.setLevel(logging.INFO)

from hyperderm_simulation.alone.baseline import compare_with_alone  # noqa: E402

compare_with_alone(Path(sys.argv[1]))
