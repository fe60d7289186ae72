"""Where a word's synonyms come from: the English thesaurus, or a table of the user's."""
