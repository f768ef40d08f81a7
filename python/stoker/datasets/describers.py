"""The structure of each of stoker's own datasets. torch's wrappers have the same attributes."""

import numpy as np

from stoker import _core
from stoker._util.patching import patched_method
from stoker._util.tensors import AnyArray
from stoker._util.types import Sample
from stoker.columns.annotations import Boxes, KeyPoints, Masks
from stoker.columns.array import Array, array_in_memory
from stoker.columns.base import Column, NativeField
from stoker.columns.context import ReadContext
from stoker.columns.encoded_files import EncodedFiles
from stoker.columns.images import Images
from stoker.columns.labels import Labels
from stoker.columns.members import MEMBER_COLUMNS
from stoker.columns.packing import PackedSequences
from stoker.columns.parquet_columns import ParquetLists, ParquetNumbers, ParquetStrings
from stoker.columns.patches import Patches
from stoker.columns.records import JointField, is_joint, plan_record
from stoker.columns.sequences import Ragged, Windows
from stoker.columns.table_columns import Floats, Lists, Numbers, Strings, Struct
from stoker.datasets.array_dataset import ArrayDataset, TensorDataset
from stoker.datasets.base import ConcatDataset
from stoker.datasets.folder import DatasetFolder, ImageFolder, PictureLoader
from stoker.datasets.mix import Mix
from stoker.datasets.packed import PackedFolder
from stoker.datasets.stack import StackDataset
from stoker.datasets.stored_folder import StoredFolder
from stoker.datasets.structure import (
    DESCRIBERS,
    ConcatOf,
    MapOf,
    MixOf,
    NotNativeError,
    RecordOf,
    Structure,
    SubsetOf,
    mapped,
    split_samples,
)
from stoker.datasets.subset import Subset
from stoker.transforms.roles import packed


def describe_subset(dataset: Subset[Sample], context: ReadContext) -> Structure:
    return SubsetOf(dataset.dataset, dataset.indices)


def describe_concat(dataset: ConcatDataset[Sample], context: ReadContext) -> Structure:
    return ConcatOf(dataset.datasets, dataset.cumulative_sizes)


def describe_stack(dataset: StackDataset, context: ReadContext) -> Structure:
    return RecordOf(dataset.datasets)


def describe_tensor_dataset(dataset: TensorDataset, context: ReadContext) -> Structure:
    return RecordOf(dataset.tensors)


def _describe_array_dataset(dataset: ArrayDataset, context: ReadContext) -> Structure:
    if not is_joint(dataset.columns, dataset.transform):
        return mapped(RecordOf(dataset.columns), dataset.transform, "ArrayDataset's transform")
    joint = plan_record(dataset.columns, dataset.transform, context)
    record = RecordOf(packed(joint.parts, joint.is_dict), joint.present)
    return record if joint.step is None else MapOf(record, joint.step)


class _BareArray(Column):
    """An array is not stoker's, so Python code gets its rows as under torch: never as tensors."""

    def __init__(self, array: AnyArray, context: ReadContext) -> None:
        if array.ndim == 0 or array.dtype.hasobject:
            raise NotNativeError("an array of Python objects is indexed in Python")
        self._rows = array_in_memory(array)

    def _native_field(self, context: ReadContext) -> NativeField:
        field = self._rows._native_field(context)
        return NativeField(field.column, field.dtype, field.ndim, field.label)


def _describe_folder(dataset: DatasetFolder, context: ReadContext) -> Structure:
    if type(dataset.loader) is not PictureLoader or patched_method(dataset.loader, "__call__"):
        raise NotNativeError("the folder has a loader of its own")
    flat, base = dataset._flat, dataset._checked_base()
    if flat is None or (numbers := flat.label_array()) is None:
        files, labels = split_samples(dataset.samples, context, base)
        paths = files if dataset._archive is None else _members(dataset._archive, files, context)
    else:
        paths, labels = flat.paths, Labels.from_copy(numbers)
    pictures = dataset.loader.column(paths, dataset.transform)
    return RecordOf((pictures, mapped(labels, dataset.target_transform, "target_transform")))


def _members(
    archive: StoredFolder, paths: _core.PathList, context: ReadContext
) -> _core.PathList | EncodedFiles:
    members = context.converted(paths, archive.find)  # type: ignore[arg-type]
    if members is None:
        raise NotNativeError("some of the folder's samples lie outside its archive or bucket")
    return members


def _describe_pack(dataset: PackedFolder, context: ReadContext) -> Structure:
    labels = mapped(Labels.from_copy(dataset._labels), dataset.target_transform, "target_transform")
    return RecordOf((dataset._pictures(), labels))


DESCRIBERS.add(lambda column, context: column, Array, Images, Labels, Ragged, Windows)
DESCRIBERS.add(lambda column, context: column, Floats, Lists, Numbers, Strings, Struct)
DESCRIBERS.add(lambda column, context: column, ParquetLists, ParquetNumbers, ParquetStrings)
DESCRIBERS.add(lambda column, context: column, Boxes, JointField, KeyPoints, Masks)
DESCRIBERS.add(lambda column, context: column, *MEMBER_COLUMNS)
DESCRIBERS.add(lambda column, context: column, PackedSequences, Patches)
DESCRIBERS.add(lambda mix, context: MixOf(mix.datasets, mix), Mix)
DESCRIBERS.add(_BareArray, np.ndarray, np.memmap)
DESCRIBERS.add(_describe_array_dataset, ArrayDataset)
DESCRIBERS.add(_describe_folder, DatasetFolder, ImageFolder)
DESCRIBERS.add(_describe_pack, PackedFolder)
DESCRIBERS.add(describe_concat, ConcatDataset)
DESCRIBERS.add(describe_stack, StackDataset)
DESCRIBERS.add(describe_subset, Subset)
DESCRIBERS.add(describe_tensor_dataset, TensorDataset)
