"""FreeLB (Zhu et al., 2020), the control: adversarial training on embeddings, with no text at all."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer


class FreeLBTrainer(Trainer):
    """Averages the weights' gradients over several ascent steps. The norm has no bound, as in Li et al. (2021)."""

    ascent_steps = 5
    step_size = 0.1
    initial_norm = 0.05

    def training_step(self, model: nn.Module, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        model.train()
        inputs = self._prepare_inputs(inputs)
        ids, embed = inputs.pop("input_ids"), self.model.get_input_embeddings()
        noise = torch.empty(*ids.shape, embed.embedding_dim, device=ids.device).uniform_(-1, 1)
        offsets = self.initial_norm * _unit(noise * inputs["attention_mask"][..., None])
        losses = []
        for _step in range(self.ascent_steps):
            offsets.requires_grad_()
            loss = model(inputs_embeds=embed(ids) + offsets, **inputs).loss / self.ascent_steps
            self.accelerator.backward(loss)
            losses.append(loss.detach())
            offsets = offsets.detach() + self.step_size * _unit(offsets.grad)
        return torch.stack(losses).sum()


def _unit(rows: Tensor) -> Tensor:
    return nn.functional.normalize(rows.flatten(1), dim=1).view_as(rows)
