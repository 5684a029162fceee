"""What reports say of a site's own model, beside the federation's and one trained alone."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from hyperderm.metrics.assessment import Assessment
from hyperderm.metrics.paired import Judgement
from hyperderm.report.page import Block, Cell, Row, Table
from hyperderm.report.referral import rates_table
from hyperderm.report.wording import TOO_FEW, counted, doubt, figure, span
from hyperderm.run.own_models import OwnModelRecord

if TYPE_CHECKING:
    from hyperderm.adaptation.joining import Joining

OWN_MODEL_EXPLAINED = (
    "A site's own model is the federation's, adapted to that site's camera and patients with its "
    "own images, and with its own threshold for referral."
)


def own_models_table(records: Mapping[str, OwnModelRecord]) -> Table:
    found = {site: record.test for site, record in records.items()}
    table = rates_table("Each site with its own model", "Site", found)
    return table._replace(caption=f"{OWN_MODEL_EXPLAINED} {table.caption}")


def adapted_table(own: Assessment, given: Assessment) -> Table:
    models = {"Adapted": own, "As given": given}
    return rates_table("On images that it was not fitted on, with 95% intervals", "Model", models)


def gain_in_words(gain: Judgement, first: str, second: str) -> str:
    """A sentence that begins with `first`."""
    if gain.verdict == "untested":
        return "There was no image to compare the models on."
    scores = f"a balanced accuracy of {figure(gain.first)} against {figure(gain.second)}"
    if gain.verdict == TOO_FEW:
        images = counted(gain.images, "image")
        return f"{first} has {scores} for {second}, on {images}: {TOO_FEW} which is better."
    how = {
        "yes": "is clearly better than",
        "unclear, ahead": "is ahead, perhaps by chance, of",
        "tie": "ties with",
        "unclear, behind": "is, perhaps by chance, behind",
        "no": "is clearly worse than",
    }[gain.verdict]
    gap = figure(gain.difference.value, "+z.3f") + doubt(span(gain.difference.interval, "+z.3f"))
    return f"{first} {how} {second} at naming the class, with {scores}: a difference of {gap}."


def joining_blocks(joining: "Joining") -> Iterator[Block]:
    own, federation, alone = "This site's own model", "The federation's model", "Trained alone"
    models = {own: joining.own, federation: joining.federation, alone: joining.alone}
    if gain := joining.own_against_alone or joining.federation_against_alone:
        told = gain_in_words(gain, own if joining.own else federation, "one trained here alone")
        yield f"Did joining help? {told}"
    yield from filter(None, [joining.why_no_alone])
    table = rates_table(
        "On this site's test images", "Model", {k: v for k, v in models.items() if v}
    )
    yield table._replace(caption=f"{OWN_MODEL_EXPLAINED * bool(joining.own)} {table.caption}")
    pairs = {
        "Own model against training alone": joining.own_against_alone,
        "The federation's model against training alone": joining.federation_against_alone,
        "Own model against the federation's": joining.own_against_federation,
    }
    rows = [
        Row(
            name,
            [
                Cell(
                    figure(gain.difference.value, "+z.3f"), span(gain.difference.interval, "+z.3f")
                ),
                Cell(gain.verdict, is_prose=True),
            ],
        )
        for name, gain in pairs.items()
        if gain
    ]
    caption = "In balanced accuracy, with paired 95% intervals." + bool(joining.alone) * (
        " The model trained alone had the same recipe and the same first weights, and only this "
        "site's images. It gets wrong every class that it never saw."
    )
    if rows:
        yield Table("Differences", ["Models", "Difference", "The first is better"], rows, caption)
