"""The auto-encoder of Xu et al. (2021)."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import PreTrainedTokenizerBase

from hf_vlaug.models.generators.base import Generator, GeneratorConfig, Rewrite, Selector
from hf_vlaug.models.recurrent import BiLSTM, differentiable_in_eval
from hf_vlaug.models.word_vectors import WordTable, token_vectors

_KEPT_A_POSITION = 8
_SPARE_STEPS = 4  # How much longer than its source a free rewrite may be.
State = tuple[Tensor, Tensor]


class LSTMGeneratorConfig(GeneratorConfig):
    """The defaults are the paper's sizes. Each direction of the encoder has half of `hidden_size`."""

    model_type = "vlaug_lstm_generator"

    embedding_size: int = 300
    hidden_size: int = 512
    num_hidden_layers: int = 2
    dropout: float = 0.0
    initializer_range: float = 0.05
    pad_token_id: int = 0

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(num_hidden_layers=self.num_hidden_layers, hidden_size=self.hidden_size)
        if self.hidden_size % 2:
            raise ValueError(f"hidden_size must be even, not {self.hidden_size}.")


class Reconstruction(NamedTuple):
    """Teacher-forced. `outputs` has one position more than the input: a text ends with the padding token."""

    outputs: Tensor
    importance: Tensor
    free: Tensor


class LSTMGenerator(Generator):
    """A BiLSTM encoder and an LSTM decoder with Luong attention. Its word vectors are frozen, and score its output."""

    config_class = LSTMGeneratorConfig
    config: LSTMGeneratorConfig
    copies_by_default = True

    def __init__(self, config: LSTMGeneratorConfig) -> None:
        super().__init__(config)
        width, layers = config.hidden_size, config.num_hidden_layers
        self.register_buffer("vectors", torch.randn(config.vocab_size, config.embedding_size))
        self.encoder = BiLSTM(config.embedding_size, width // 2, layers, config.dropout)
        self.decoder = nn.LSTM(config.embedding_size, width, layers, batch_first=True)
        self.query = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width)
        self.project = nn.Linear(width, config.embedding_size)
        self.selector = Selector(width, width // 2)
        self.post_init()

    @classmethod
    def from_tokenizer(
        cls, tokenizer: PreTrainedTokenizerBase, word_vectors: WordTable | None = None, **settings: Any
    ) -> Self:
        """Make an untrained generator. A token that `word_vectors` lacks gets a random vector.

        Args:
            word_vectors: Counter-fitted ones give the paper's +cf.
            **settings: Fields of `LSTMGeneratorConfig`.
        """
        if tokenizer.pad_token_id is None:
            raise ValueError("LSTMGenerator needs a tokenizer with a padding token, which ends its output.")
        if word_vectors is not None:
            settings["embedding_size"] = word_vectors.vectors.shape[1]
        model = cls(LSTMGeneratorConfig(vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **settings))
        if word_vectors is not None:
            ids, vectors = token_vectors(word_vectors, tokenizer)
            model.vectors[ids] = vectors
        model.vectors.copy_(normalize(model.vectors, dim=1) * model.config.embedding_size**0.5)
        return model

    @property
    def keeps_length(self) -> bool:
        return self.config.free_words is not None

    def forward(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Reconstruction:
        memory, state = self._encode(input_ids, attention_mask)
        outputs, _ = self._decode(pad(input_ids, (1, 0), value=self.config.pad_token_id), state, memory, attention_mask)
        importance = self.selector(memory, editable)
        return Reconstruction(outputs, importance, self._free(importance, editable))

    def logits(self, outputs: Tensor) -> Tensor:
        """This costs more than the LSTMs do, so it is done only at the positions that matter."""
        return (outputs @ self.vectors.T).float()

    def rewrite(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Rewrite:
        """Decode greedily. Without the copy mask a row ends where the decoder says, and padding follows."""
        memory, state = self._encode(input_ids, attention_mask)
        free = self._free(self.selector(memory, editable), editable)
        end, lengths = self.config.pad_token_id, attention_mask.sum(dim=1, keepdim=True)
        tokens = torch.full_like(input_ids[:, :1], end)
        steps = []
        for position in range(input_ids.shape[1] + _SPARE_STEPS * (not self.keeps_length)):
            outputs, state = self._decode(tokens, state, memory, attention_mask)
            scores, ids = self.logits(outputs[:, 0]).log_softmax(dim=-1).topk(min(_KEPT_A_POSITION, len(self.vectors)))
            if self.keeps_length:
                ids = torch.where(free[:, position, None], ids, input_ids[:, position, None])
            elif position:
                ids = ids.masked_fill((tokens == end) | (position >= lengths + _SPARE_STEPS), end)
            steps.append((ids, scores))
            tokens = ids[:, :1]
            if not self.keeps_length and (tokens == end).all():
                break
        return Rewrite(*(torch.stack(part, dim=1) for part in zip(*steps, strict=True)))

    def _encode(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, State]:
        memory = self.encoder(self.vectors[input_ids], attention_mask.bool())
        start = memory[None, :, 0].repeat(self.config.num_hidden_layers, 1, 1)  # It has read the whole text backwards.
        return memory, (start, start)

    def _decode(self, tokens: Tensor, state: State, memory: Tensor, attention_mask: Tensor) -> tuple[Tensor, State]:
        with differentiable_in_eval(self):
            outputs, state = self.decoder(self.vectors[tokens], state)
        scores = (self.query(outputs) @ memory.transpose(1, 2)).masked_fill(attention_mask[:, None] == 0, -torch.inf)
        attended = self.combine(torch.cat([scores.softmax(dim=-1) @ memory, outputs], dim=-1)).tanh()
        return self.project(attended), state
