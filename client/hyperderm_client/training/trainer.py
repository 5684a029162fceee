"""One round of local training: Hu's Algorithm 2, for every head and strategy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data import Pictures
from hyperderm.network import Batch, Network
from hyperderm.network.heads import LossInputs
from hyperderm.network.network import trainable
from hyperderm.settings import Recipe
from hyperderm.strategies import LocalRound, Strategy
from hyperderm.system.compute import autocast, low_precision
from hyperderm.training.sampling import draw_images, draw_rates, logit_adjustment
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
        self, network: Network, recipe: Recipe, class_counts: Sequence[int], lr_factor: float = 1
    ) -> None:
        """`network` is already frozen by the recipe; `class_counts` are the federation's."""
        self.network, self.recipe = network, recipe
        self.device = network.feature_mean.device
        self.optimizer = create_optimizer(network, recipe, lr_factor)
        self.parameters = trainable(network.parameters())
        self._batch_norms = network.learning_batch_norms()
        self._rates = draw_rates(recipe, class_counts) * recipe.local_epochs
        adjustment = torch.from_numpy(logit_adjustment(recipe, class_counts)).float()
        self._adjustment = adjustment.to(self.device)
        needs_scaling = low_precision(self.device, recipe) == torch.float16
        # Each round starts afresh, and would lose its first steps to the default scale's overflow.
        self._scaler = torch.GradScaler("cuda", init_scale=2**10, enabled=needs_scaling)

    def draw_steps(self, labels: NDArray[np.intp], seed: int) -> Steps:
        """This also seeds the training that follows."""
        torch.manual_seed(seed)
        drawn = draw_images(self._rates[labels], np.random.default_rng(seed))
        count = math.ceil(len(drawn) / self.recipe.batch_size)
        ramp = warm_up(0 if self.optimizer.state else self.recipe.warm_up_steps, count)
        batches = np.array_split(drawn, count) if count else []  # even, with no lone image left
        return Steps(batches, ramp.tolist(), effective_steps(self.recipe, ramp))

    def train(
        self,
        pictures: Pictures,
        labels: NDArray[np.intp],
        steps: Steps,
        strategy: Strategy,
        local: LocalRound,
    ) -> TrainingStatistics:
        """Train in place."""
        strategy.before_training(local)
        full_rates = [group["lr"] for group in self.optimizer.param_groups]
        totals = torch.zeros(2, device=self.device)  # read once, so that a GPU never waits
        for batch, share in zip(steps.batches, steps.lr_shares, strict=True):
            for group, rate in zip(self.optimizer.param_groups, full_rates, strict=True):
                group["lr"] = rate * share
            truth = torch.from_numpy(labels[batch]).to(self.device)
            loss, logits = self._loss(Batch.of(pictures.take(batch), self.device), truth)
            self._step(loss, strategy, local)
            totals += torch.stack([loss.detach() * len(batch), (logits.argmax(1) == truth).sum()])
        self.network.eval()
        images = sum(map(len, steps.batches))
        return TrainingStatistics(images, *(totals / max(1, images)).tolist())

    def _loss(self, batch: Batch, truth: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        network.neck.train()
        network.head.train()
        for layer in self._batch_norms:
            layer.train(len(truth) > 1)  # one image has no batch statistics
        if augment := AUGMENTATIONS.get(self.recipe.augmentation):
            crop = self.recipe.train_crop if network.backbone.takes_crops else 1
            batch = batch._replace(pictures=augment(batch.pictures, crop))
        with autocast(self.device, self.recipe):
            outputs = network(batch)
        scored = LossInputs(outputs.head_input, outputs.logits, truth, self._adjustment)
        return network.head.total_loss(scored, self.recipe), outputs.logits

    def _step(self, loss: Tensor, strategy: Strategy, local: LocalRound) -> None:
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimizer)
        with torch.no_grad():
            strategy.before_step(local)
            self._scaler.step(self.optimizer)
            strategy.after_step(local)
        self._scaler.update()
        self.optimizer.zero_grad()
