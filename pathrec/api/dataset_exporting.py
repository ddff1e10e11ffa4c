"""Writing a data set out for other tools."""

from pathrec.api.dataset_base import DatasetBase


class Exporting(DatasetBase):
    pass
