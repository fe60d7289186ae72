"""`Thesaurus`: synonyms that models find, as words are met."""
