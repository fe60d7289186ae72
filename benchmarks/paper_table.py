"""The VL-Attack paper's table, with our presets beside them. One thread; times are CPU seconds.

Each cell's rows are kept in --runs as a result file that `hf-vlaug compare` reads, and a cell that is there is not
redone. Use another --runs after changing the victim, the vectors or the code.
"""

import argparse
import csv
import json
import time
from itertools import product
from pathlib import Path
from typing import Any

from datasets import Dataset
from scipy.stats import spearmanr
from transformers import AutoModel, AutoTokenizer

from benchmarks.attack import run_peer
from benchmarks.rows import data_file, read_rows, victim_for
from benchmarks.store import DeviceStore, open_store
from hf_vlaug import TYC, Augmenter, BertAttack, TextFooler, VLAttack, WordTable
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.reports.outcomes import Summary
from hf_vlaug.reports.result_files import ResultColumns, read_runs

BERT = "google-bert/bert-base-uncased"
ROWS = {"yelp": 20, "imdb": 20, "snli": 100, "mnli": 100}
PEER_ROWS = 50
ATTACKS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "strong": (VLAttack, "strong", {}),
    "safe": (VLAttack, "safe", {}),
    "paper": (VLAttack, "paper", {}),
    "hotflip": (VLAttack, "strong", HOTFLIP),
    "hotflip-as-paper": (VLAttack, "paper", HOTFLIP),
    "bert-attack": (BertAttack, "strong", {}),
    "textfooler": (TextFooler, "strong", {}),
    "tyc": (TYC, "strong", {}),
}
VARIANTS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "bert-attack-as-peer": (BertAttack, "paper", {"top_k": 8}),  # TextAttack's recipe has 8, not the paper's 48.
}
# Guo et al. (2021), against BERT-base: accuracy under attack, % of tokens edited, similarity. In the order of ROWS.
PUBLISHED = {
    "paper": ["4.8 / 3.7 / .83", "3.5 / 1.3 / .87", "4.8 / 9.5 / .56", "5.3 / 7.3 / .66"],
    "hotflip": ["9.2 / 12.3 / .63", "8.2 / 2.7 / .84", "6.3 / 11.0 / .54", "8.0 / 9.4 / .61"],
    "bert-attack": ["5.1 / 4.1 / .77", "11.4 / 4.4 / .86", "11.8 / 10.9 / .48", "9.9 / 8.4 / .62"],
    "textfooler": ["6.6 / 12.8 / .74", "13.6 / 6.1 / .86", "12.4 / 26.0 / .50", "17.5 / 20.9 / .61"],
}


def bert_table() -> WordTable:
    model = AutoModel.from_pretrained(BERT)
    return WordTable.from_embeddings(AutoTokenizer.from_pretrained(BERT), model.get_input_embeddings())


def fitted_vectors(arguments: argparse.Namespace) -> Path:
    if not (path := arguments.runs / "bert-counter-fitted.txt").exists():
        lists = arguments.data_dir / "lexical"
        antonyms = [lists / "ppdb_antonyms.txt", lists / "wordnet_antonyms.txt"]
        bert_table().counter_fitted(lists / "ppdb_synonyms.txt", antonyms).save(path)
    return path


def simlex(arguments: argparse.Namespace) -> None:
    with (arguments.data_dir / "lexical/SimLex-999.txt").open(encoding="utf-8") as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    for name, table in (("before", bert_table()), ("after", WordTable.load(fitted_vectors(arguments)))):
        vectors = dict(zip(table.words, table.vectors, strict=True))
        known = [pair for pair in pairs if pair["word1"] in vectors and pair["word2"] in vectors]
        cosines = [(vectors[pair["word1"]] @ vectors[pair["word2"]]).item() for pair in known]
        correlation = spearmanr(cosines, [float(pair["SimLex999"]) for pair in known]).statistic
        print(f"SimLex-999 {name} counter-fitting: {correlation:.3f} on {len(known)} pairs", flush=True)


def cell(
    name: str, data: str, count: int | None, cap: int | None, arguments: argparse.Namespace
) -> tuple[Summary, float]:
    rows = read_rows(data_file(arguments.data_dir, f"attack/{data}"), count)
    stored = arguments.runs / f"{data}-{len(rows)}-{name}-{cap or 'uncapped'}.jsonl"
    timing = stored.with_suffix(".seconds")
    if not timing.exists():
        attack_class, preset, options = (ATTACKS | VARIANTS)[name]
        if attack_class is TextFooler:
            options = {"word_vectors": arguments.word_vectors or fitted_vectors(arguments)}
        victim = arguments.victim or victim_for(rows)
        attack = attack_class.from_pretrained(victim, preset, device=arguments.device, max_queries=cap, **options)
        columns = {"text_column": "premise", "pair_column": "hypothesis"} if "premise" in rows[0] else {}
        clock = time.process_time if arguments.device == "cpu" else time.perf_counter
        started = clock()
        results = Dataset.from_list(rows).map(Augmenter(attack, "annotate", **columns), batched=True)
        seconds = clock() - started
        results.to_json(stored)
        timing.write_text(str(seconds))
    summary, seconds = read_runs([stored], ResultColumns())[0].summary, float(timing.read_text())
    published = dict(zip(ROWS, PUBLISHED.get(name, []), strict=False)).get(data, "")
    low, high = summary.held.interval
    edits = f"{summary.words_edited:.1%} | {summary.similarity:.2f}" if summary.statuses["success"] else " | "
    print(
        f"| {data} ({len(rows)}, {summary.before.value:.0%}) | {name} | {cap} | {summary.held.value:.0%} "
        f"({low:.0%} to {high:.0%}) | {edits} | {summary.queries:.0f} | {seconds:.0f} | {published} |",
        flush=True,
    )
    return summary, seconds


def beside_textattack(arguments: argparse.Namespace) -> None:
    """The peer's driver has the same victim, masked LM, similarity floor and edit budget, and no cap on queries."""
    ours, seconds = cell("bert-attack-as-peer", "mr", PEER_ROWS, None, arguments)
    rows, stored = arguments.runs / "textattack.jsonl", arguments.runs / "textattack.json"
    if not stored.exists():
        data = data_file(arguments.data_dir, "attack/mr")
        stored.write_text(json.dumps(run_peer("bert-attack", data, PEER_ROWS, rows, arguments.peer)))
    statuses = [row["adv_status"] for row in read_rows(rows) if row["adv_status"] != "skipped"]
    print(
        f"BERT-Attack's success: ours {ours.statuses['success'] / ours.before.right:.1%}, "
        f"TextAttack's {statuses.count('success') / len(statuses):.1%}; "
        f"ours is {json.loads(stored.read_text())['cpu_seconds'] / seconds:.1f} times as fast"
    )


def main() -> None:
    parts = ["simlex", "table", "peer"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=parts, default=parts[:-1])
    add("--sets", nargs="+", choices=[*ROWS, "mr"], default=list(ROWS))
    add("--attacks", nargs="+", choices=ATTACKS, default=list(ATTACKS))
    add("--max-queries", type=int, default=300, help="the cap for every attack")
    add("--rows", type=int, help="for each cell (20 long reviews, 100 NLI pairs)")
    add("--full", action="store_true", help="use every row")
    add("--victim", help="for all of --sets (a Hub model for each task)")
    add("--word-vectors", type=Path, help="for TextFooler (BERT's, counter-fitted here)")
    add("--peer", metavar="PYTHON", help="that of the environment with TextAttack and nlpaug")
    arguments = open_store("paper_table", parser, DeviceStore).arguments
    if "peer" in arguments.parts and not arguments.peer:
        parser.error("the peer part needs --peer")
    if "simlex" in arguments.parts:
        simlex(arguments)

    print("| Set (rows, clean) | Attack | Cap | Accuracy (95%) | Edited | Similarity | Queries | Seconds | The paper |")
    for data, name in product(arguments.sets, arguments.attacks) if "table" in arguments.parts else ():
        cell(name, data, None if arguments.full else arguments.rows or ROWS.get(data), arguments.max_queries, arguments)
    if "peer" in arguments.parts:
        beside_textattack(arguments)


if __name__ == "__main__":
    main()
