"""The blank: an embedding that a victim ignores, so that insertion and deletion become swaps with it."""

import random
from collections.abc import Callable, Sequence
from importlib.resources import files

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_vlaug.victims.base import ModelVictim
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.tokens import Tokens

BLANK_TOKEN = "[BLK]"
_STEPS = 20
_ROWS_PER_STEP = 8
TOKENS_PER_BLANK = 7


def trained_blank(victim: ModelVictim) -> Tensor | None:
    """Return the embedding of `[BLK]`, if the victim has that token."""
    token = victim.tokenizer.get_added_vocab().get(BLANK_TOKEN)
    if token is None or token >= victim.model.config.get_text_config().vocab_size:
        return None
    return victim.embed([token])[0]


def mask_as_blank(victim: ModelVictim) -> Tensor:
    if victim.tokenizer.mask_token_id is None:
        raise ValueError('blank="mask" needs a victim with a mask token, and this one has none.')
    return victim.embed([victim.tokenizer.mask_token_id])[0]


def fit_blank(victim: ClassifierVictim) -> Tensor:
    """Fit one vector so that inserting it into plain sentences leaves the frozen victim's logits as they were."""
    rng, sentences = random.Random(0), calibration_sentences()
    singles = victim.tokenize([(sentence,) for sentence in sentences])
    pairs = victim.tokenize([(sentence, rng.choice(sentences)) for sentence in sentences[::4]])
    rows = singles + pairs
    targets = pad_sequence(list(map(torch.tensor, victim.logits(rows))), batch_first=True).to(victim.device)

    def gradient_of_drift(blank: Tensor, chosen: list[int], blanked: list[Tokens]) -> Tensor:
        gradient = torch.zeros_like(blank)
        for batch, shape in victim.batches(blanked, with_gradients=True):
            with torch.enable_grad():
                found = victim.forward([blanked[i] for i in batch], blank, shape=shape)
                drift = found - targets[[chosen[i] for i in batch], : found.shape[1]]  # A tagger's rows differ.
                loss = (drift - drift.mean(dim=1, keepdim=True)).abs().sum()
                gradient += torch.autograd.grad(loss, blank)[0]
        return gradient

    return fit_blank_by(victim, rows, rng, gradient_of_drift)


def fit_blank_by(
    victim: ModelVictim,
    rows: Sequence[Tokens],
    rng: random.Random,
    gradient: Callable[[Tensor, list[int], list[Tokens]], Tensor],
) -> Tensor:
    """Fit the blank. `gradient` gets it, the numbers of some rows, and those rows with blanks in them."""
    known = victim.embed(sorted({token for row in rows for token in row.ids}))
    start = victim.tokenizer.mask_token_id
    blank = (known.mean(dim=0) if start is None else victim.embed([start])[0]).clone().requires_grad_()
    optimizer = torch.optim.Adam([blank], lr=0.1 * known.std().item())
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.2, _STEPS)
    for _ in range(_STEPS):
        chosen = rng.sample(range(len(rows)), _ROWS_PER_STEP)
        blanked = [with_random_blanks(victim, rows[index], rng) for index in chosen]
        blank.grad = gradient(blank, chosen, blanked).nan_to_num(0.0, 0.0, 0.0)
        optimizer.step()
        schedule.step()
    return blank.detach()


def with_random_blanks(victim: ModelVictim, row: Tokens, rng: random.Random) -> Tokens:
    places = [index for index, span in enumerate(row.spans) if span]
    gaps = rng.sample(places, -(-len(places) // TOKENS_PER_BLANK))
    return row.with_blanks(gaps, victim.placeholder, victim.window)


def calibration_sentences() -> list[str]:
    return files("hf_vlaug.victims").joinpath("calibration_sentences.txt").read_text("utf-8").splitlines()
