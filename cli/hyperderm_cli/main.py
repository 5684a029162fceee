"""The entry point: the list of commands, and failures as one line with a true exit status."""

import sys
from typing import Annotated, NoReturn

import typer

from hyperderm.errors import InputError, RunError, is_out_of_memory
from hyperderm_cli.commands import (
    adapt,
    client,
    compare,
    evaluate,
    export,
    inspect,
    predict,
    provision,
    report,
    server,
    submit,
    training,
)
from hyperderm_cli.commands.app import app as local_app
from hyperderm_cli.terminal import outlive_the_log, showing_progress, stderr

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for command in (training.simulate, training.train, compare.compare, training.resume, report.report):
    app.command(rich_help_panel="Train on this machine")(command)
app.command(rich_help_panel="Train on this machine")(inspect.inspect)
for use in (local_app, adapt.adapt, evaluate.evaluate, predict.predict, export.export):
    app.command(rich_help_panel="Use a model")(use)
for step in (provision.provision, server.server, client.client, submit.submit):
    app.command(rich_help_panel="A real federation")(step)
for chore in (
    server.status,
    submit.stop,
    provision.add_site,
    provision.revoke_site,
    provision.make_key,
    provision.renew,
    provision.demo_data,
):
    app.command(rich_help_panel="Look after a federation")(chore)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("hyperderm"))
        raise typer.Exit


@app.callback()
def _hyperderm(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Clinics train one skin-lesion classifier together, and no image leaves its clinic.

    Research software, not a medical device.
    """


def main() -> None:
    outlive_the_log()
    try:
        with showing_progress():
            app()
    except (InputError, PermissionError, FileNotFoundError, NotADirectoryError) as error:
        _fail(error, 2)
    except RunError as error:
        _fail(error, 1)
    except Exception as error:
        if is_out_of_memory(error):
            _fail(
                RunError(
                    "out of memory; close other programs, or use fewer cores with --set cores=1"
                ),
                1,
            )
        if not isinstance(error, OSError):
            raise
        _fail(error, 1)


def _fail(error: Exception, status: int) -> NoReturn:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    stderr.print(f"Error: {message}", style="red")
    sys.exit(status)
