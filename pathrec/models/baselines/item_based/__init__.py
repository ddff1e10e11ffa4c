"""The models that score an item by its weights from the items of a user's history."""

from pathrec.models.baselines.item_based.base import ItemBased, Quality
from pathrec.models.baselines.item_based.ease import Ease, EaseSettings
from pathrec.models.baselines.item_based.neighbours import ItemKnn, Rp3Beta

__all__ = ["Ease", "EaseSettings", "ItemBased", "ItemKnn", "Quality", "Rp3Beta"]
