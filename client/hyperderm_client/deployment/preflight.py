"""`client --check`: try the data and the connection, and say what would leave. Nothing does."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from hyperderm.data import Frame, Sample
from hyperderm.settings import Architecture
from hyperderm.settings.schema import Detail
from hyperderm.system.compute import choose_device, usable_cores
from hyperderm.taxonomy import dermoscopy, read_taxonomy
from hyperderm.wire.requests import FEWEST_IMAGES_FOR_PUBLIC_SCORES
from hyperderm_client.deployment.holdings import Holdings, describe_withheld
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.deployment.supernode import check_connection
from hyperderm_client.policy import Policy

_WAIVERS = {
    "allow_unmasked": "a server with masking off sees all of these for this site alone",
    "allow_repeated_exchange": "two sums of one update over different sites may reveal a site",
    "allow_repeated_survey": "two sums of the statistics over different sites may reveal a site",
}


def preflight(kit: SiteKit, settings: SiteSettings, state: Path) -> list[str]:
    """The lines of the verdict. Raises what would stop this site from taking part."""
    device = choose_device(settings)
    # A run reads the labels against the server's tree, never against one made from the data.
    tree = read_taxonomy(settings.taxonomy) if settings.taxonomy else dermoscopy()
    data, withheld, _ = Holdings(state, settings).select(tree, Frame.of(Architecture()))
    name = check_connection(kit)
    splits = Counter(sample.split for sample in data.samples)
    given = splits["train"] - len(withheld)
    return [
        f"Data: {len(data.samples):,} usable images, {len(data.left_out):,} left out.",
        *[describe_withheld(withheld, settings.fewest_patients)] * bool(withheld),
        f"Labels: read against {settings.taxonomy or 'the built-in dermoscopy tree'}.",
        f"Machine: {device.type}, {usable_cores(settings)} cores.",
        f"Connection: {kit.address} is verified, and knows this site as {name}.",
        "",
        "Would leave in the clear:",
        f"  the name {name}, and its number of training images: {given:,}",
        f"  {_scores('validation', splits['val'])}",
        f"  {_scores('test', splits['test'])}",
        f"Would leave masked, to be read only in a sum over {settings.fewest_sites} sites or more:",
        "  class counts, and the sums and second moment of the images' features",
        *_details(data.samples),
        "  each round's change to the model, with its training loss",
        "  confusion matrices and histograms of the model's scores",
        *_waived(settings),
        "Never leaves: images, file names, patient or lesion ids, the text of errors.",
    ]


def _details(samples: Sequence[Sample]) -> list[str]:
    known = {sample.details for sample in samples}
    held = [name for name in get_args(Detail) if any(getattr(d, name) is not None for d in known)]
    names = ", ".join(name.replace("_", " ") for name in held)
    return [f"  if the run asks for them, each class's counts by {names}"] if held else []


def _scores(split: str, images: int) -> str:
    if images < FEWEST_IMAGES_FOR_PUBLIC_SCORES:
        return f"no {split} score: {images} images are fewer than {FEWEST_IMAGES_FOR_PUBLIC_SCORES}"
    return f"accuracy and balanced accuracy on its {split} images"


def _waived(policy: Policy) -> list[str]:
    waived = {key: risk for key, risk in _WAIVERS.items() if getattr(policy, key)}
    if policy.fewest_patients < Policy().fewest_patients:
        waived["fewest_patients"] = "two models may describe the few patients that they differ by"
    return [f"Waived by {key}: {risk}." for key, risk in waived.items()]
