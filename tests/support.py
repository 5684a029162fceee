"""What many tests share: settings that train in seconds, and the installed command."""

import subprocess
import sysconfig
from pathlib import Path

from hyperderm.settings import Settings, load_settings

SCRIPTS = Path(sysconfig.get_path("scripts"))
CHECKOUT = Path(__file__).parent.parent
TINY = {
    "backbone": "test_resnet",
    "weights": "random",
    "image_size": 32,
    "rounds": 2,
    "local_steps": 4,
    "device": "cpu",
    "mixed_precision": False,  # the same arithmetic, whatever the processor
    "warm_start_steps": 100,
    "own_models": False,
}
# The finetune preset, without its backbone and its length.
FINETUNE = load_settings("finetune").model_dump(
    include={"canonical_pose", "features", "directions", "hidden_units"}
    | {"lr", "backbone_lr", "keep_optimizer", "local_epochs"}
)


def tiny(**changes):
    return Settings(**TINY | changes)


def tiny_options(**changes):
    return [word for key, value in (TINY | changes).items() for word in ("--set", f"{key}={value}")]


def command(*arguments):
    return [str(SCRIPTS / "hyperderm"), *map(str, arguments)]


def hyperderm(*arguments, status=0, **options):
    """Run the real command, and check its exit status."""
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
