"""The goal for each kind of label."""

from hf_vlaug.data.lists import Labelling
from hf_vlaug.victims.goals.base import Goal
from hf_vlaug.victims.goals.changed_entity import ChangedEntity
from hf_vlaug.victims.goals.changed_set import ChangedSet
from hf_vlaug.victims.goals.higher_loss import HigherLoss
from hf_vlaug.victims.goals.wrong_class import WrongClass

GOALS: dict[Labelling, type[Goal]] = {
    "class": WrongClass,
    "classes": ChangedSet,
    "tags": ChangedEntity,
    "reference": HigherLoss,
}
