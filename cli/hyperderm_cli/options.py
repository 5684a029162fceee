"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path | None,
    Argument(help="A folder or a table. With none, a small synthetic set.", show_default=False),
]
Run = Annotated[Path, Argument(help="A run folder.", show_default=False)]
Model = Annotated[
    Path, Argument(help="A model file, a run folder, or a site's kit or state.", show_default=False)
]
Frequencies = Annotated[
    Path | None, Option(metavar="FILE", help="Your clinic's count of each class, as YAML.")
]
ServerKitFolder = Annotated[
    Path, Argument(metavar="KITS/server", help="The server's kit.", show_default=False)
]
Out = Annotated[
    Path | None,
    Option("--out", metavar="RUN", help="The folder to make. By default a new one under runs/."),
]
Taxonomy = Annotated[
    Path | None,
    Option("--taxonomy", metavar="FILE", help="The tree of diagnoses: YAML, or one path a row."),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The same seed, the same model.")]
Rounds = Annotated[int | None, Option("--rounds", metavar="N", help="Rounds after the warm start.")]
Config = Annotated[
    str | None,
    Option("--config", metavar="FILE_OR_PRESET", help="A settings file, or the name of a preset."),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
