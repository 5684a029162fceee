"""One round of local training: Hu's Algorithm 2, for every head and strategy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data import Frame, Pictures, Sample
from hyperderm.network import Batch
from hyperderm.network.heads import LossInputs
from hyperderm.network.inference import Scorer
from hyperderm.network.network import trainable
from hyperderm.settings import Recipe
from hyperderm.strategies import LocalRound, Strategy
from hyperderm.system.compute import autocast, low_precision
from hyperderm.training.sampling import draw_images, draw_rates, logit_adjustment, prior_shifts
from hyperderm_client.training.augmentation import AUGMENTATIONS
from hyperderm_client.training.optimizers import create_optimizer, effective_steps, warm_up


class Steps(NamedTuple):
    """What a site will do in a round."""

    batches: list[NDArray[np.intp]]
    lr_shares: list[float]
    """Each step's share of the learning rates."""
    effective: float
    """How many plain steps at the full rates they are worth."""


class TrainingStatistics(NamedTuple):
    images: int
    loss: float
    accuracy: float


class Trainer:
    def __init__(
        self, scorer: Scorer, recipe: Recipe, class_counts: Sequence[int], lr_factor: float = 1
    ) -> None:
        """The network is already frozen by the recipe; `class_counts` are the federation's."""
        self.network = network = scorer.network
        self.recipe, self._scorer, self._class_counts = recipe, scorer, class_counts
        self.device = network.feature_mean.device
        self.optimizer = create_optimizer(network, recipe, lr_factor, sum(class_counts))
        self.parameters = trainable(network.parameters())
        self._batch_norms = network.learning_batch_norms()
        self._rates = draw_rates(recipe, class_counts) * recipe.local_epochs
        needs_scaling = low_precision(self.device, recipe) == torch.float16
        # Each round starts afresh, and would lose its first steps to the default scale's overflow.
        self._scaler = torch.GradScaler("cuda", init_scale=2**10, enabled=needs_scaling)

    def draw_steps(self, labels: NDArray[np.intp], seed: int) -> Steps:
        """This also seeds the training that follows."""
        torch.manual_seed(seed)
        drawn = draw_images(self._rates[labels], np.random.default_rng(seed))
        count = self.recipe.steps_for(len(drawn))
        ramp = warm_up(0 if self.optimizer.state else self.recipe.warm_up_steps, count)
        batches = np.array_split(drawn, count) if count else []  # even, with no lone image left
        return Steps(batches, ramp.tolist(), effective_steps(self.recipe, ramp))

    def train(
        self,
        samples: Sequence[Sample],
        labels: NDArray[np.intp],
        steps: Steps,
        strategy: Strategy,
        local: LocalRound,
    ) -> TrainingStatistics:
        """Train in place."""
        project, adjustments = self._projector(samples), self._adjustments(samples, labels)
        strategy.before_training(local)
        full_rates = [group["lr"] for group in self.optimizer.param_groups]
        totals = torch.zeros(2, device=self.device)  # read once, so that a GPU never waits
        for batch, share in zip(steps.batches, steps.lr_shares, strict=True):
            for group, rate in zip(self.optimizer.param_groups, full_rates, strict=True):
                group["lr"] = rate * share
            truth = torch.from_numpy(labels[batch]).to(self.device)
            loss, logits = self._loss(project(batch), truth, adjustments[batch])
            self._step(loss, strategy, local)
            totals += torch.stack([loss.detach() * len(batch), (logits.argmax(1) == truth).sum()])
        self.network.eval()
        images = sum(map(len, steps.batches))
        return TrainingStatistics(images, *(totals / max(1, images)).tolist())

    def _projector(self, samples: Sequence[Sample]) -> Callable[[NDArray[np.intp]], Tensor]:
        """From the positions of a batch's images to what `Network.classify` takes."""
        network, recipe = self.network, self.recipe
        if not recipe.backbone_lr:
            return self._scorer.projected(samples).__getitem__
        pictures = Pictures(samples, Frame.of(recipe))
        crop = recipe.train_crop if network.backbone.takes_crops else 1

        def project(positions: NDArray[np.intp]) -> Tensor:
            batch = Batch.of(pictures.take(positions), self.device)
            self._learn_statistics(len(positions))
            if augment := AUGMENTATIONS.get(recipe.augmentation):
                batch = batch._replace(pictures=augment(batch.pictures, crop))
            with autocast(self.device, recipe):
                raw = network.backbone(batch).features
            return network.project(network.standardize(raw))

        return project

    def _adjustments(self, samples: Sequence[Sample], labels: NDArray[np.intp]) -> Tensor:
        """Images x classes."""
        recipe, counts, sites = self.recipe, self._class_counts, [each.site for each in samples]
        shifts = prior_shifts(recipe, counts, list(zip(sites, labels, strict=True)), sites)
        return torch.from_numpy(logit_adjustment(recipe, counts) + shifts).float().to(self.device)

    def _learn_statistics(self, images: int) -> None:
        for layer in self._batch_norms:
            layer.train(images > 1)  # one image has no batch statistics

    def _loss(self, projected: Tensor, truth: Tensor, adjustment: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        network.neck.train()
        network.head.train()
        self._learn_statistics(len(truth))
        if network.projection:
            projected = network.projection.as_if_unseen(projected, truth)
        head_input, logits = network.classify(projected)
        scored = LossInputs(head_input, logits, truth, adjustment)
        return network.head.total_loss(scored, self.recipe), logits

    def _step(self, loss: Tensor, strategy: Strategy, local: LocalRound) -> None:
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimizer)
        with torch.no_grad():
            strategy.before_step(local)
            self._scaler.step(self.optimizer)
            strategy.after_step(local)
        self._scaler.update()
        self.optimizer.zero_grad()
