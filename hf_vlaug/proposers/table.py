"""The proposers that `VLAttack(candidates=...)` names. Each is imported on first use, as checking a name needs none."""

PROPOSERS = {
    "masked_lm": "hf_vlaug.proposers.masked_lm:MaskedLMProposer",
    "vocabulary": "hf_vlaug.proposers.vocabulary:VocabularyProposer",
}


# The kinds of edit that keep the label by construction, which `kinds=` names.
KINDS = {
    "typos": "hf_vlaug.proposers.typos:Typos",
    "formatting": "hf_vlaug.proposers.formatting:Formatting",
    "synonyms": "hf_vlaug.proposers.synonyms:Synonyms",
    "lookalikes": "hf_vlaug.proposers.lookalikes:Lookalikes",
    "invisible": "hf_vlaug.proposers.invisible:Invisible",
}
