"""The proposers that `VLAttack(candidates=...)` names. Each is imported on first use, as checking a name needs none."""

PROPOSERS = {
    "masked_lm": "hf_vlaug.attacks.proposers.masked_lm:MaskedLMProposer",
    "vocabulary": "hf_vlaug.attacks.proposers.vocabulary:VocabularyProposer",
}


# The kinds of edit that keep the label by construction, which `kinds=` names.
KINDS = {
    "typos": "hf_vlaug.edits.kinds.typos:Typos",
    "formatting": "hf_vlaug.edits.kinds.formatting:Formatting",
    "synonyms": "hf_vlaug.edits.kinds.synonyms:Synonyms",
    "lookalikes": "hf_vlaug.edits.kinds.lookalikes:Lookalikes",
    "invisible": "hf_vlaug.edits.kinds.invisible:Invisible",
}
