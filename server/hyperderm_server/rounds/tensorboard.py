"""A run's curves for TensorBoard, written as the rounds end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from hyperderm.errors import InputError
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import RoundRecord
from hyperderm.settings import Settings


def require_tensorboard(settings: Settings) -> None:
    if settings.tensorboard and not find_spec("tensorboard"):
        raise InputError(
            "tensorboard=true needs TensorBoard; in the checkout, run: pip install '.[tensorboard]'"
        )


@contextmanager
def curve_writer(run: RunFolder) -> Iterator[Callable[[RoundRecord], None]]:
    """Starts anew from the run's rounds so far, so that a resumed run has each round once."""
    if not run.job.settings.tensorboard:
        yield lambda record: None
        return
    require_tensorboard(run.job.settings)
    from torch.utils.tensorboard import SummaryWriter

    for events in run.tensorboard.glob("events.out.tfevents.*"):
        events.unlink()
    with SummaryWriter(str(run.tensorboard)) as writer:

        def write(record: RoundRecord) -> None:
            for part, scores in {"train": record.train, "val": record.val}.items():
                figures = scores.model_dump(exclude={"n", "recall"}, exclude_none=True)
                for name, value in figures.items():
                    writer.add_scalar(f"{part}/{name}", value, record.round, record.unix_time)
            writer.flush()

        for record in run.rounds():
            write(record)
        yield write
