"""Calls into the library, for any pipeline."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from . import _native
from ._arrays import copy_of, flattened, lend, library_of
from ._files import holds_frames, load_frames_later, load_later
from ._options import scalars
from ._tables import Data, File, as_data
from ._trees import TABLES
from ._trees import Files as TreeFiles

Input = Mapping[str, Any]
Files = File | Sequence[File]
Source = Input | Files | Iterable[Input]


def files_in(source: Any) -> Sequence[File]:
    if isinstance(source, (str, os.PathLike)):
        return [source]
    if isinstance(source, (list, tuple)) and source and isinstance(source[0], (str, os.PathLike)):
        return source
    return []


def levels_to_the_caller() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(
        list(takewhile(lambda frame: frame.f_globals.get("__package__") == __package__, frames))
    )


def fetcher(outcome: _native.Outcome, kind: type | None) -> Callable[[str], Any]:
    """Gives a call's arrays by name, as the `kind` of array that its input on a GPU had."""

    def fetch(name: str) -> Any:
        array = outcome.get(name, kind is not None)
        if kind is None or isinstance(array, (np.ndarray, list)):
            return array
        return sys.modules[kind.__module__.partition(".")[0]].from_dlpack(array)

    return fetch


class Runner:
    """A pipeline with its options set."""

    def __init__(self, pipeline: str | _native.Runner, options: Mapping[str, Any]) -> None:
        self._native = _native.Runner(pipeline) if isinstance(pipeline, str) else pipeline
        self.options = options
        for key, value in options.items():
            if value is not None:
                self._native.set(key.replace("_", "-"), scalars(key, value))
        self._inputs, self._texts = self._native.inputs()
        self._entries = list(self._inputs)
        self._told: set[str] = set()
        self._trees = TreeFiles(self._native) if self._native.name() in TABLES else None
        if self._trees:
            self._native.use_trees(self._trees)

    def option(self, name: str) -> Any:
        return self._native.get(name.replace("_", "-"))[0]

    def set_up(self, data: Input | None = None, also: Iterable[str] = ()) -> Data:
        """With what is fixed in `data`, which later calls pass over. Returns a copy of that."""
        fixed = [*(name for name, is_fixed in self._inputs.items() if is_fixed), *also]
        given = {} if data is None else data
        self._entries = [name for name, is_fixed in self._inputs.items() if not is_fixed]
        self._warn(self._native.set_up(self._arrays(given, fixed)[0]))
        return as_data({name: copy_of(value) for name, value in flattened(given, fixed).items()})

    def run(
        self, source: Source, output: File | None = None, changes: Mapping[str, Any] | None = None
    ) -> tuple[Data, _native.Outcome]:
        """The results stay on a GPU if any input was there, and then are of that one's kind."""
        files, kind = files_in(source), None
        changed = {name: scalars(name, value) for name, value in (changes or {}).items()}
        is_whole = hasattr(source, "keys") or hasattr(source, "shape") or library_of(source)
        if files or is_whole or not isinstance(source, Iterable):
            arrays, kind = ({}, None) if files else self._events(source)
            with self._using_trees(files or output or library_of(source)):
                outcome = self._native.call(files, arrays, output or "", changed)
        else:
            for name, value in changed.items():
                self._native.set(name, value)
            with self._stream(output, False) as stream:
                for batch in source:
                    stream.add(self._events(batch)[0])
                outcome = stream.finish()
        return self._result(outcome, kind, output), outcome

    def stream(self, batches: Iterable[Input], output: File | None) -> Iterator[Data]:
        with self._stream(output, True) as stream:
            for batch in batches:
                arrays, kind = self._events(batch)
                yield self._result(stream.add(arrays), kind)
            self._result(stream.finish(), None)

    def read(self, source: Input | Files, frames: tuple[int, int] | None = None) -> Data:
        """What the algorithm would be given."""
        files = files_in(source)
        arrays = {} if files else self._events(source)[0]
        with self._trees.in_use(takes_all=True) if self._trees else contextlib.nullcontext():
            return self._result(self._native.read(files, arrays, frames), None)

    def _using_trees(self, may_be_needed: object) -> contextlib.AbstractContextManager[None]:
        """A call on a GPU is too short to bear this where it is not needed."""
        return self._trees.in_use() if self._trees and may_be_needed else contextlib.nullcontext()

    @contextlib.contextmanager
    def _stream(self, output: File | None, gives_each: bool) -> Iterator[_native.Stream]:
        stream = _native.Stream(self._native, output or "", gives_each)
        with contextlib.closing(stream), self._using_trees(True):
            yield stream

    def _events(self, data: Any) -> tuple[dict[str, Any], type | None]:
        if self._trees and library_of(data):
            return self._trees.in_memory(data), None
        if self._trees and self._trees.has_options:
            raise ValueError(
                "tree, hits and column apply to trees, Awkward Arrays and Arrow tables"
            )
        return self._arrays(data, self._entries)

    def _arrays(self, data: Any, entries: Sequence[str]) -> tuple[dict[str, Any], type | None]:
        arrays = flattened(data, entries)
        kind = lend(arrays, self._texts)
        # The library warns of those that seem to be misspelt.
        arrays.update((str(name), None) for name in data.keys() if name not in self._inputs)  # noqa: SIM118
        return arrays, kind

    def _warn(self, lines: Iterable[str]) -> None:
        for line in lines:
            if line not in self._told:
                self._told.add(line)
                warnings.warn(line, stacklevel=levels_to_the_caller())

    def _stored(self, output: File) -> Data:
        if not self._native.name().endswith("sensor") or not holds_frames(output):
            return load_later(output)
        if self._native.name() != "sensor":
            return load_frames_later(output, "photo")
        name = "counts" if self.option("mode") == "counting" else "codes"
        columns = self._native.get("columns")
        return load_frames_later(output, name if not columns or name in columns else "flags")

    def _result(
        self, outcome: _native.Outcome, kind: type | None, output: File | None = None
    ) -> Data:
        lines, summary, answers = outcome.notes()
        self._warn(lines)
        for label, text in summary:
            print(f"{label:<9}{text}")
        data = self._stored(output) if output else Data(outcome.names, fetcher(outcome, kind))
        for label, text in answers:
            data = data.with_entry(label, text)
        return data
