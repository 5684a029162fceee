"""To a dermatologist, a lesion's site is a part of the body. Such a column names no clinics."""

import re
from collections.abc import Callable

from hyperderm.data.details.anatomy import names_a_part
from hyperderm.data.sources.columns import naming_option
from hyperderm.data.sources.listing import Listing
from hyperderm.progress import log
from hyperderm.storage.text_files import PLACEHOLDERS, name_key

CLINIC = re.compile("clini|klini|hospi|cent(er|re|ro)|zentrum|practice|praxis|universit|institut")


def drop_body_sites(listing: Listing, stop: Callable[[str], None]) -> None:
    names = {row.site for row in listing.rows}
    sites = sorted(set(map(name_key, names)) - PLACEHOLDERS)
    parts = [site for site in sites if names_a_part(site) and not CLINIC.search(site)]
    if not parts:
        return
    heading = listing.headings["site"][0]
    as_clinics = f"If they are clinics: {naming_option('site', heading)}"
    if 2 * len(parts) > len(sites):
        log.info("The column %r holds parts of the body, not clinics. %s", heading, as_clinics)
        for row in listing.rows:
            row.site = ""
    elif 5 * len(parts) >= len(sites):
        stop(
            f"The column {heading!r} holds {parts[0]!r}. If its values are parts of the body: "
            f"{naming_option('site', '')} {as_clinics}"
        )
