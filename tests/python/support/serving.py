"""A model file as C programs use it: through the installed library."""

import ctypes
import os
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Matrix = struct(
    data=c_void_p,
    type=c_int,
    rows=c_int64,
    columns=c_int64,
    row_stride=c_int64,
    column_stride=c_int64,
)
Shape = struct(
    size=c_size_t,
    trees=c_void_p,
    tree_count=c_int64,
    features=c_int64,
    outputs=c_int64,
    classes=c_int64,
)
Labels = struct(
    type=c_int,
    count=c_int64,
    integers=POINTER(c_int64),
    reals=POINTER(c_double),
    strings=POINTER(c_char_p),
)
Model = struct(
    size=c_size_t,
    ensemble=POINTER(Shape),
    link=c_int,
    refuses_nan=c_bool,
    refuses_infinite_categories=c_bool,
    class_labels=POINTER(Labels),
    feature_names=POINTER(c_char_p),
    category_labels=POINTER(Labels),
)


def as_list(labels):
    if labels.type == 4:
        return [None if text is None else text.decode() for text in labels.strings[: labels.count]]
    values = (labels.reals if labels.type == 3 else labels.integers)[: labels.count]
    return list(map(bool, values)) if labels.type == 2 else values


def address(array):
    return None if array is None else c_void_p(array.ctypes.data)


class LoadedModel:
    def __init__(self, library):
        self.library, self.context, self.forest = library, c_void_p(), c_void_p()
        self.model = Model()
        library.accel_context_error.restype = c_char_p
        assert library.accel_context_create(byref(self.context)) == 0

    def call(self, name, *arguments):
        if getattr(self.library, f"accel_{name}")(self.context, *arguments):
            raise ValueError(self.library.accel_context_error(self.context).decode())

    def load(self, path):
        self.call("forest_load", os.fsencode(path), byref(self.forest))
        size = c_size_t(ctypes.sizeof(Model))
        assert self.library.accel_forest_model(self.forest, byref(self.model), size) == 0
        self.shape = self.model.ensemble[0]

    def feature_names(self):
        names = self.model.feature_names
        return [name.decode() for name in names[: self.shape.features]] if names else None

    def class_labels(self):
        return list(map(as_list, self.model.class_labels[: self.shape.outputs]))

    def category_labels(self, feature):
        return as_list(self.model.category_labels[feature])

    def encode(self, rows):
        """Each cell is given as its text, and None as null."""
        X, value = np.empty((len(rows), self.shape.features)), c_double()
        for row, feature in np.ndindex(X.shape):
            cell = rows[row][feature]
            text = None if cell is None else str(cell).encode()
            self.call("model_encode", byref(self.model), c_int64(feature), text, byref(value))
            X[row, feature] = value.value
        return X

    def predict(self, X):
        """Return the values as rows x outputs x classes, and the classes or None."""
        shape = self.shape
        values = np.empty((len(X), shape.outputs, shape.classes or 1))
        classes = np.empty(values.shape[:2], np.int64) if shape.classes else None
        self._predict("model_predict", byref(self.model), X, values, classes)
        return values, classes

    def ensemble_values(self, X, width):
        values = np.empty((len(X), width))
        self._predict("ensemble_predict", self.model.ensemble, X, values, None)
        return values

    def _predict(self, name, view, X, values, classes):
        strides = (stride // X.itemsize for stride in X.strides)
        matrix = Matrix(X.ctypes.data, X.itemsize // 4, *X.shape, *strides)
        self.call(name, view, byref(matrix), None, address(values), address(classes))


@contextmanager
def loaded_model(installed, path, target="cpu"):
    loaded = LoadedModel(ctypes.CDLL(str(installed.libraries / "libaccel.so")))
    try:
        loaded.call("context_set_target", target.encode())
        loaded.load(path)
        yield loaded
    finally:
        loaded.library.accel_forest_destroy(loaded.forest)
        loaded.library.accel_context_destroy(loaded.context)
