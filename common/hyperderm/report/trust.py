"""What a report says of the probabilities, the referral and the answers at a node."""

from collections.abc import Iterator

from hyperderm.calibration.trust import NodeTrust, Trust
from hyperderm.report.figures.trust import draw_referral, draw_reliability
from hyperderm.report.page import Block, Picture, Section
from hyperderm.report.wording import counted, figure


def trust_section(trust: Trust | None) -> Section:
    return Section("Trust", list(_blocks(trust)) if trust and trust.images else [])


def _blocks(trust: Trust) -> Iterator[Block]:
    if trust.node:
        yield _node(trust.node)
    caption = (
        f"The calibration error is {figure(trust.calibration_error)}. Honest probabilities lie on "
        "the diagonal. A dot's area grows with its test images."
    )
    yield Picture("reliability", "Reliability", draw_reliability(trust), caption)
    if trust.referral_curve:
        chosen = (
            "The model's own was set on validation." if trust.referral else "The model has none."
        )
        caption = f"What each threshold for referral would give, counted by test lesion. {chosen}"
        yield Picture("referral", "Referral", draw_referral(trust), caption)


def _node(node: NodeTrust) -> str:
    rates = f"{figure(node.coverage, '.1%')} of the test images (the aim is {node.target:.0%})"
    if node.urgent_images:
        urgent = counted(node.urgent_images, "urgent one")
        rates += f", and for {figure(node.urgent_coverage, '.1%')} of the {urgent}"
    return (
        f"The node of the tree that the model answers with holds the truth for {rates}. It is a "
        f"single class for {figure(node.leaf_share, '.1%')} of the images, and its mean depth is "
        f"{figure(node.mean_depth, '.2f')}."
    )
