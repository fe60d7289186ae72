"""Check a whole dataset first, rather than fail on the last row hours later."""

from datasets import Dataset, Value

from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.reading import DataSource
from hf_vlaug.hub.attack_files import read_saved
from hf_vlaug.jobs.recipe import Recipe
from hf_vlaug.models.greybox.loading import load_generator_config
from hf_vlaug.victims.loading import load_classifier_config


def check_columns(dataset: Dataset, source: DataSource) -> None:
    for role, wanted in zip(("text", "pair"), source.text_columns, strict=False):
        name = find_column(role, wanted, dataset.column_names)
        if dataset.features[name] not in map(Value, ("string", "large_string", "string_view", "null")):
            raise ValueError(f'column "{name}" must hold text, but it holds {dataset.features[name]}.')
    find_column("label", source.label_column, dataset.column_names)


def check_labels(dataset: Dataset, source: DataSource, recipe: Recipe) -> None:
    if recipe.model:
        saved = read_saved(recipe.model)
        config = load_classifier_config(saved.victim_beside(recipe.model) if saved else recipe.model)
    else:
        config = load_generator_config(str(recipe.generator))
    name = find_column("label", source.label_column, dataset.column_names)
    for labels in dataset.select_columns(name).with_format("arrow").iter(100_000):
        batch = Batch(labels, dataset.features)
        LabelMap(config.id2label, batch.class_names(name)).to_model(batch.labels(name))
