"""What only a new process can show. One process shows it all, as importing the libraries takes ten seconds."""

import gc
import json
import sys
from importlib import import_module
from pathlib import Path

import torch
from datasets import Dataset

from hf_vlaug import Augmenter, VLAttack
from tests import tiny


def examples(model, **helpers):
    options = {"protected_words": {"soup", "a", "film"}, "edit_kinds": {"insert", "delete", "replace"}, **helpers}
    attacks = (VLAttack.from_pretrained(model, own, num_examples=2, **options) for own in ("strong", "paper", "safe"))
    return repr([(attack.info.fingerprint(), attack(*tiny.reviews(3))) for attack in attacks])


def mapped_after_threaded_work(model):
    torch.set_num_threads(2)
    attack = VLAttack.from_pretrained(model, "typos", max_queries=5, device="cpu")
    attack.model.bert.embeddings.LayerNorm.register_forward_pre_hook(tiny.start_threads)
    rows = Dataset.from_dict(dict(zip(("text", "label"), tiny.reviews(4), strict=True)))
    augmenter = Augmenter(attack, keep="hardest")
    return [rows.map(augmenter, batched=True, num_proc=count).to_list() for count in (None, 2)]


if __name__ == "__main__":
    gc.freeze()
    folders = json.loads(sys.argv[1])
    import_module("hf_vlaug.auditing.audit")
    found = {"modules": list(sys.modules), "examples": examples(**folders)}
    found |= {"mapped": mapped_after_threaded_work(folders["model"]), "threads": torch.get_num_threads()}
    Path(sys.argv[2]).write_text(json.dumps(found))
