"""The paper's objective for the auto-encoder: copy the text, keep its meaning, and fool the victim."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, gumbel_softmax, pad

from hf_vlaug.attacks.greybox.word_writer import GeneratorInput
from hf_vlaug.models.generators.lstm import LSTMGenerator, Reconstruction
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.training.greybox.trained_models import StepFigures
from hf_vlaug.training.greybox.word_objective import WordObjective, class_means, labels_of, selection_loss
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.tokens import Span

_DRAWN_FROM = 64  # The likeliest words at each position.
_WIDEST_SPREAD = 8.0  # Between their logits.


class Swaps(NamedTuple):
    """For each free token, some of the generator's words and their weights. What is left of 1 stays with its own."""

    words: Tensor
    weights: Tensor


class SoftWordClassifier:
    """Hands a generator's soft choice of words to a classifier that has another vocabulary.

    Each of the generator's words stands for the mean of the classifier's embeddings of its pieces.
    """

    def __init__(self, words: Mapping[int, str], classifier: ClassifierVictim) -> None:
        with classifier.borrowed():
            pieces = encode_words(classifier.tokenizer, list(words.values()))
        self._classifier = classifier
        self._pieces = {token: word or [classifier.placeholder] for token, word in zip(words, pieces, strict=True)}

    def logits(self, readings: Sequence[GeneratorInput], free: Tensor, swaps: Swaps) -> Tensor:
        """Classify the rows with their free words mixed. `free` marks the generator's tokens."""
        classifier, device = self._classifier, self._classifier.device
        rows = [reading.row.tokens for reading in readings]
        starts = [0, *torch.tensor([len(row.ids) for row in rows]).cumsum(dim=0).tolist()]
        pairs = []
        for number, (row, index) in enumerate(free.nonzero().tolist()):
            site = readings[row].places[index]
            pairs += [(number, starts[row] + at) for at in rows[row].covering(Span(site.side, site.start, site.end))]
        numbers, places = torch.tensor(pairs, dtype=torch.long, device=device).reshape(-1, 2).T

        own = classifier.embed([token for row in rows for token in row.ids]).detach()
        mixed = (swaps.weights[..., None] * self._embed(swaps.words)).sum(dim=1)
        shifts = mixed[numbers] - swaps.weights.sum(dim=1)[numbers, None] * own[places]
        offsets = torch.zeros_like(own).index_add(0, places, shifts.to(own.dtype))
        return classifier.differentiable_logits(rows, offsets.split([len(row.ids) for row in rows]))

    def _embed(self, words: Tensor) -> Tensor:
        distinct, numbers = words.unique(return_inverse=True)
        return self._classifier.embed_words([self._pieces[token] for token in distinct.tolist()])[numbers]


def adversarial_loss(logits: Tensor, labels: Tensor, smoothing: float, balances: bool) -> Tensor:
    """Return the cross-entropy towards the likeliest wrong class: its mean or, with `balances`, its worst class's."""
    wrong = logits.detach().scatter(1, labels[:, None], -torch.inf).argmax(dim=1)
    losses = cross_entropy(logits, wrong, reduction="none", label_smoothing=smoothing)
    return class_means(losses, labels).max() if balances else losses.mean()


class LSTMObjective(WordObjective):
    _generator: LSTMGenerator

    def attack_step(self, readings: Sequence[GeneratorInput]) -> StepFigures:
        args, inputs = self._args, self.writer.inputs(readings)
        output: Reconstruction = self._generator(**inputs)
        figures: StepFigures = {"selection_loss": 0.0}
        if self._generator.keeps_length:
            figures["selection_loss"] = selection_loss(output.importance, readings, self._victim)
        if args.pretrain:
            figures["reconstruction_loss"] = self._reconstruction_loss(inputs, output, only_free=False)
            return figures | {"loss": figures["reconstruction_loss"] + figures["selection_loss"]}
        swaps = self._sample(inputs, output)
        with self._victim.borrowed(), torch.enable_grad():
            logits = self._soft_victim.logits(readings, output.free, swaps)
        labels = labels_of(readings, logits.device)
        loss = adversarial_loss(logits, labels, args.target_smoothing, args.balance_classes)
        figures |= {"adversarial_loss": loss} | self._weighed(loss, inputs, output, swaps)
        return figures | {"loss": figures["loss"] + figures["selection_loss"]}

    def defence_step(self, readings: Sequence[GeneratorInput], defended: ClassifierVictim) -> StepFigures:
        inputs = self.writer.inputs(readings)
        with torch.set_grad_enabled(bool(self._args.learning_rate)):
            output: Reconstruction = self._generator(**inputs)
        swaps = self._sample(inputs, output)
        clean = defended.differentiable_logits([reading.row.tokens for reading in readings])
        logits = torch.cat([clean, self._soft_defended.logits(readings, output.free, swaps)])
        loss = cross_entropy(logits, labels_of(readings, logits.device).repeat(2))
        return {"defence_loss": loss, "loss": self._weighed(loss, inputs, output, swaps)["loss"]}

    @cached_property
    def _soft_victim(self) -> SoftWordClassifier:
        return SoftWordClassifier(self.writer.words, self._victim)

    @cached_property
    def _soft_defended(self) -> SoftWordClassifier:
        assert self._defended
        return SoftWordClassifier(self.writer.words, self._defended)

    @cached_property
    def _is_word(self) -> Tensor:
        is_word = torch.zeros(self._generator.config.vocab_size, dtype=torch.bool, device=self._generator.device)
        is_word[list(self.writer.words)] = True
        return is_word

    def _sample(self, inputs: dict[str, Tensor], output: Reconstruction) -> Swaps:
        """Draw a word for each free token, with a soft draw's gradient, and leave out its own word's weight."""
        own, outputs = inputs["input_ids"][output.free][:, None], output.outputs[:, :-1][output.free]
        with torch.no_grad():
            allowed = self._generator.logits(outputs).masked_fill(~self._is_word, -torch.inf)
            words = allowed.topk(min(_DRAWN_FROM, len(self.writer.words))).indices
        logits = (self._generator.vectors[words] @ outputs[..., None])[..., 0].float()
        # A generator that has learnt to copy is sure of every word. It would never draw another, and get no gradient.
        sharpness = ((logits[:, :1] - logits[:, -1:]).detach() / _WIDEST_SPREAD).clamp(min=1)
        weights = gumbel_softmax(logits / sharpness, tau=self._args.gumbel_temperature, hard=True)
        return Swaps(words, weights * (words != own))

    def _weighed(
        self, classifier_loss: Tensor, inputs: dict[str, Tensor], output: Reconstruction, swaps: Swaps
    ) -> StepFigures:
        reconstruction = self._reconstruction_loss(inputs, output, only_free=self._generator.keeps_length)
        semantic = self._semantic_loss(inputs, output.free, swaps)
        copying = torch.lerp(semantic, reconstruction, self._args.reconstruction_weight)
        loss = torch.lerp(classifier_loss, copying, self._args.copy_weight)
        return {"reconstruction_loss": reconstruction, "semantic_loss": semantic, "loss": loss}

    def _reconstruction_loss(self, inputs: dict[str, Tensor], output: Reconstruction, only_free: bool) -> Tensor:
        targets = pad(inputs["input_ids"], (0, 1), value=self._generator.config.pad_token_id)
        counted = pad(output.free, (0, 1)) if only_free else pad(inputs["attention_mask"], (1, 0), value=1).bool()
        total = cross_entropy(self._generator.logits(output.outputs[counted]), targets[counted], reduction="sum")
        return total / counted.sum().clamp(min=1)

    def _semantic_loss(self, inputs: dict[str, Tensor], free: Tensor, swaps: Swaps) -> Tensor:
        vectors = self._generator.vectors
        embedded = vectors[inputs["input_ids"]] * inputs["attention_mask"][..., None]
        shifts = (swaps.weights[..., None] * (vectors[swaps.words] - embedded[free][:, None])).sum(dim=1)
        original = embedded.sum(dim=1)
        edited = original.index_add(0, free.nonzero()[:, 0], shifts.to(original.dtype))
        return (1 - torch.cosine_similarity(original, edited)).mean().float()
