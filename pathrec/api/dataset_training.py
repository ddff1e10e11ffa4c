"""Splitting a data set, training on it and evaluating."""

from pathrec.api.dataset_base import DatasetBase


class Trainable(DatasetBase):
    pass
