"""What a report says of the probabilities, the referral and the answers at a node."""

from collections.abc import Iterator

from hyperderm.calibration import Trust
from hyperderm_server.report.figures.trust import draw_referral, draw_reliability
from hyperderm_server.report.page import Block, Picture, Section
from hyperderm_server.report.wording import counted, figure


def measured_sensitivity(trust: Trust | None) -> str:
    if not trust or not (referral := trust.referral):
        return "The model has no referral threshold, so no sensitivity was measured."
    if referral.sensitivity is None:
        return f"No test lesion is {referral.branch}, so no sensitivity was measured."
    urgent = counted(referral.urgent_lesions, f"{referral.branch} test lesion")
    return (
        f"The referral's measured sensitivity is {referral.sensitivity:.3f} on {urgent}, and its "
        f"specificity is {figure(referral.specificity)} on {counted(referral.other_lesions, 'other')}."
    )


def trust_section(trust: Trust | None) -> Section:
    return Section("Trust", list(_blocks(trust)) if trust and trust.images else [])


def _blocks(trust: Trust) -> Iterator[Block]:
    if node := trust.node:
        urgent = (
            f", and for {figure(node.urgent_coverage, '.1%')} of {node.urgent_images:,} urgent ones"
        )
        yield (
            f"The node given as the answer holds the truth for {figure(node.coverage, '.1%')} of "
            f"the test images (the aim is {node.target:.0%}){urgent if node.urgent_images else ''}. "
            f"It is a single class for {figure(node.leaf_share, '.1%')}, and its mean depth in "
            f"the tree is {figure(node.mean_depth, '.2f')}."
        )
    caption = (
        f"The calibration error is {figure(trust.calibration_error)}. Honest probabilities lie on "
        "the diagonal. A dot's area grows with its test images."
    )
    yield Picture("reliability", "Reliability", draw_reliability(trust), caption)
    if trust.referral_curve:
        caption = f"Every threshold, counted by test lesion. {measured_sensitivity(trust)}"
        yield Picture("referral", "Referral", draw_referral(trust), caption)
