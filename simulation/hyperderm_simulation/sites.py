"""The simulated sites of a run folder: who holds which images, and how they share the cores."""

from collections import Counter, defaultdict
from functools import partial
from hashlib import sha256
from pathlib import Path

from hyperderm.data import Sample
from hyperderm.data.manifest import read_manifest
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Holding
from hyperderm.settings import Machine
from hyperderm.system.compute import usable_cores
from hyperderm_client.loading import Loader
from hyperderm_client.policy import Policy
from hyperderm_client.site import Site
from hyperderm_simulation.predictions import keep_site_logits

CENTRAL_SITE = "all"


class SimulatedSites:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.settings = run, run.job.settings
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        for sample in read_manifest(run.manifest):
            self.samples[CENTRAL_SITE if run.job.centralized else sample.site].append(sample)
        self.names = sorted(self.samples, key=lambda name: (-len(self.samples[name]), name))
        """From the largest down."""
        cores = usable_cores(self.settings)
        self.processes = min(self.settings.processes, len(self.names))
        self.working_at_once = min(self.processes, cores)
        self.threads_each = cores // self.working_at_once

    def open(self, name: str) -> Site:
        return Site(
            name,
            samples_for=lambda taxonomy, frame: self.samples[name],
            folder=self.folder(name),
            loader=Loader(self.run.site_states / "fixed", self.settings.only(Machine)),
            on_final=partial(keep_site_logits, self.folder(name)),
            policy=Policy(allow_unmasked=not self.settings.masking),
        )

    def holdings(self) -> dict[str, Holding]:
        """By the data's own sites, even in a centralized run."""
        counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for sample in (sample for samples in self.samples.values() for sample in samples):
            counts[sample.site][sample.split][sample.label] += 1
        return {site: Holding.model_validate(counts[site]) for site in sorted(counts)}

    def folder(self, name: str) -> Path:
        """Hashed, as a site's name is the user's text and need not be a file's."""
        return self.run.site_states / sha256(name.encode()).hexdigest()[:16]
