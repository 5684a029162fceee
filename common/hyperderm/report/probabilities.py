"""What a report says of the probabilities, the threshold for referral and the broader answers."""

from collections.abc import Iterator

from hyperderm.calibration.trust import NodeTrust
from hyperderm.metrics.assessment import Evaluation
from hyperderm.report.figures.trust import draw_referral, draw_reliability
from hyperderm.report.page import Block, Picture, Section
from hyperderm.report.wording import counted, doubt, figure, percent, percent_span, span


def probabilities_section(found: Evaluation) -> Section:
    return Section("Probabilities", list(_blocks(found)) if found.trust.reliability else [])


def _blocks(found: Evaluation) -> Iterator[Block]:
    trust = found.trust
    if trust.node:
        yield _broader_answers(trust.node, found)
    error = figure(trust.calibration_error) + doubt(span(found.intervals.get("calibration_error")))
    caption = (
        "Honest probabilities lie on the diagonal: of the answers given at 80%, four in five are "
        f"right. The mean distance from it, the calibration error, is {error}. A dot's area grows "
        "with its test images."
    )
    yield Picture("reliability", "Are the probabilities honest?", draw_reliability(trust), caption)
    if trust.referral_curve:
        own = "was set on validation images" if trust.referral else "could not be set"
        caption = f"What each threshold would give on the test lesions. The model's own {own}."
        sites = [each.trust for each in found.by.get("site", {}).values()]
        drawing = draw_referral(trust, sites)
        yield Picture("referral", "Other thresholds for referral", drawing, caption)


def _broader_answers(node: NodeTrust, found: Evaluation) -> str:
    interval = doubt(percent_span(found.intervals.get("coverage")))
    rates = f"{percent(node.coverage)} of the test images{interval}"
    if node.urgent_images:
        urgent = counted(node.urgent_images, "image")
        rates += f", and for {percent(node.urgent_coverage)} of the {urgent} that need referral"
    return (
        "Where the model is unsure of the class, it also names a broader group of diagnoses, "
        f"chosen to hold the truth {percent(node.target)} of the time. It did so for {rates}. For "
        f"{percent(node.leaf_share)} of the images, that group was a single class."
    )
