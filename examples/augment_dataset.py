"""Add adversarial rows to a dataset's training split, and save the result.

python examples/augment_dataset.py --dataset cornell-movie-review-data/rotten_tomatoes --output_dir augmented
"""

import argparse

from datasets import load_dataset

from hf_vlaug import Augmenter, VLAttack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    parser.add_argument("--dataset", required=True, help="a Hub id, or a folder with train and test files")
    parser.add_argument("--text_column", default="text")
    parser.add_argument("--label_column", default="label")
    parser.add_argument("--num_proc", type=int, help="worker processes, on a CPU")
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--push_to_hub", "--push-to-hub", metavar="REPO", help="also push it, with a card")
    arguments = parser.parse_args()

    dataset = load_dataset(arguments.dataset)
    attack = VLAttack.from_pretrained(arguments.model)
    augmenter = Augmenter(attack, text_column=arguments.text_column, label_column=arguments.label_column)
    # The other splits stay clean, so that scores on them still mean what they did.
    dataset["train"] = dataset["train"].map(augmenter, batched=True, batch_size=128, num_proc=arguments.num_proc)
    dataset.save_to_disk(arguments.output_dir)
    print(f"{sum(dataset['train']['is_adversarial'])} of {len(dataset['train'])} training rows are adversarial.")
    if arguments.push_to_hub:
        augmenter.push_to_hub(dataset, arguments.push_to_hub)


if __name__ == "__main__":
    main()
