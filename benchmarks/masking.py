"""The processor time and the bytes that masking adds to one exchange of a 16-bit update."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from hyperderm.secure_aggregation.ciphers import add_mask
from hyperderm.secure_aggregation.protocol import (
    DealShares,
    MakeOffer,
    Mask,
    Reply,
    Unmask,
    threshold,
)
from hyperderm.secure_aggregation.shares import combine
from hyperderm.wire.packet import Packet
from hyperderm_client.policy import Policy
from hyperderm_client.secure_aggregation.masker import Masker

NUMBERS = 3_000_000


def reply_of(packet: Packet) -> Reply:
    return Reply.model_validate(packet.header["masking"])


def measure(count: int, folder: Path) -> str:
    sites = {f"site-{n}": Masker(f"site-{n}", folder / str(n), Policy()) for n in range(count)}
    everyone, update = frozenset(sites), {"delta": np.zeros(NUMBERS, np.int16)}
    started = time.process_time()
    offered = {name: site.take_step(MakeOffer()) for name, site in sites.items()}
    offers = {name: reply_of(packet).offers[0] for name, packet in offered.items()}
    dealt = {name: site.take_step(DealShares(offers=offers)) for name, site in sites.items()}
    deals = {name: reply_of(packet).deals[0] for name, packet in dealt.items()}
    given = {}
    for name, site in sites.items():
        step = Mask(offer=offers[name], members=everyone, next_offers=0)
        site.mask(step, "benchmark", lambda: Packet({}, update))
        sealed = {dealer: deal.sealed[name] for dealer, deal in deals.items()}
        given[name] = site.take_step(
            Unmask(offer=offers[name], survivors=everyone, sealed=sealed, next_groups=[])
        )
    site_s = (time.process_time() - started) / count

    started = time.process_time()
    shares = {name: reply_of(packet).shares for name, packet in given.items()}
    for dealer in sites:
        seed = combine({name: shares[name][dealer] for name in sites}, sites, threshold(offers))
        add_mask(update, seed, subtract=True)
    server_s = time.process_time() - started
    sent = sum(len(json.dumps(step["site-0"].header)) for step in (offered, dealt, given))
    return f"| {count} | {site_s:.2f} s | {server_s:.2f} s | {sent / 1000:.1f} kB |"


if __name__ == "__main__":
    print("| Sites | Each site | Server | Extra upload of a site |\n|---|---|---|---|")
    for count in (4, 10, 30, 100):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(count, Path(folder)), flush=True)
