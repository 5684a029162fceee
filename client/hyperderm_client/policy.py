"""What a site agrees to send. Only its own settings file can loosen this, never the server."""

from pydantic import Field

from hyperderm.secure_aggregation.protocol import FEWEST_SITES
from hyperderm.settings.schema import Checked
from hyperderm_client.contributions import FEWEST_PATIENTS


class Policy(Checked):
    """The defaults let the server learn nothing but sums over three sites or more."""

    allow_unmasked: bool = False
    """Answer a server that has masking off, which then sees this site's own vectors."""
    fewest_sites: int = Field(FEWEST_SITES, ge=FEWEST_SITES)
    """Take part in no masked sum over fewer sites. Two sites can only train unmasked."""
    fewest_patients: int = Field(FEWEST_PATIENTS, ge=1)
    """From run to run, change what is given to a class by no patient or by at least this many."""
    allow_repeated_exchange: bool = False
    """Let the same update or scores go into a second sum over other sites. The difference of two
    such sums shows the sites that are in only one."""
    allow_repeated_survey: bool = False
    """The same for class counts and feature statistics, which every new run asks for."""
