"""`app`."""

from typing import Annotated

from typer import Option

from hyperderm.progress import log
from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options


def app(
    model: options.Model,
    port: Annotated[
        int,
        Option(min=0, max=65535, metavar="N", help="By default any free one.", show_default=False),
    ] = 0,
    frequencies: options.Frequencies = None,
    overrides: options.Overrides = None,
) -> None:
    """Serve a page on this machine that answers for photographs. Research use only."""
    from hyperderm.app.listener import listen

    listener = listen(port)
    print(listener.address, flush=True)  # A browser that comes early waits for the model.

    from hyperderm.storage.finding import described, find_model

    model = find_model(model)
    with lasting_imports():
        from hyperderm.app.server import serve
        from hyperderm.prediction import Predictor
        from hyperderm.settings import Machine
        from hyperderm.settings.loading import check, parse_override
        from hyperderm.storage.model_file import read_model
        from hyperderm.system.compute import dedicate_process, usable_cores

    machine = check(Machine, dict(map(parse_override, overrides or ())))
    dedicate_process(usable_cores(machine))
    predictor = Predictor(read_model(model), machine, frequencies)
    log.info("%s", predictor.notice)
    log.info("Open the address above in a browser on this machine. Ctrl-C stops the app.")
    serve(listener, predictor, described(model))
