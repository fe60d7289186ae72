"""The goal for each task."""

from hf_vlaug.goals.base import Goal
from hf_vlaug.goals.higher_loss import HigherLoss
from hf_vlaug.goals.wrong_class import WrongClass

GOALS: dict[str, type[Goal]] = {"text-classification": WrongClass, "translation": HigherLoss}
