"""The proposers that `VLAttack(candidates=...)` names. Each is imported on first use, as checking a name needs none."""

PROPOSERS = {
    "masked_lm": "hf_vlaug.proposers.masked_lm:MaskedLMProposer",
    "vocabulary": "hf_vlaug.proposers.vocabulary:VocabularyProposer",
}
