"""From a clinic's folder or table to checked, split samples and their cached pixels."""

from hyperderm.data.dataset import Dataset, load_dataset
from hyperderm.data.details import Details
from hyperderm.data.pictures import Pictures
from hyperderm.data.sample import Frame, LeftOut, Sample

__all__ = ["Dataset", "Details", "Frame", "LeftOut", "Pictures", "Sample", "load_dataset"]
