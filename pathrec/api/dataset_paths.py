"""Questions along meta paths."""

from pathrec.api.dataset_base import DatasetBase


class PathQueries(DatasetBase):
    pass
