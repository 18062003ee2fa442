"""Reading ROS 1 and ROS 2 bags, and MCAP files of ROS or JSON messages."""

import collections
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mcap.reader import make_reader
from mcap.records import Channel, Schema
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

from ..._errors import InputError
from .arrays import columns_in
from .limits import MOST_OBJECTS, check_bytes, check_table
from .messages import as_messages
from .table import Column, DataTable, Waveform

_LARGEST = 16_384
"""A topic with a message of more bytes carries images or scans, and is passed over."""
_DATED = 10**17
"""A stamp (ns) beyond this is a Unix time, and not a simulator's."""

_Decoder = Callable[[bytes], Any]
_Message = tuple[str, int, bytes, _Decoder | None]
"""A message's topic, the time (ns) at which it was logged, its bytes, and what decodes them."""


class _Readable(NamedTuple):
    """A message that is kept, to be decoded once its whole topic is known to be readable."""

    logged: int
    data: bytes
    decode: _Decoder


def read_bag(path: Path, is_ros1: bool) -> DataTable:
    """Read a ROS 1 bag, or a ROS 2 bag's folder or database."""
    with rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path) as bag:
        check_table(values=bag.message_count, most_values=MOST_OBJECTS)
        decoders = {
            link.id: _ros_decoder(link.msgtype, link.msgdef.data, is_ros1)
            for link in bag.connections
        }
        return _table(
            (link.topic, at, data, decoders[link.id]) for link, at, data in bag.messages()
        )


def read_mcap(path: Path) -> DataTable:
    """Read an MCAP file."""
    with path.open("rb") as stream:
        reader = make_reader(stream)
        summary = reader.get_summary()
        if summary and summary.statistics:
            check_table(values=summary.statistics.message_count, most_values=MOST_OBJECTS)
            check_bytes(sum(chunk.uncompressed_size for chunk in summary.chunk_indexes))
        return _table(
            (channel.topic, message.log_time, message.data, _mcap_decoder(schema, channel))
            for schema, channel, message in reader.iter_messages()
        )


def _mcap_decoder(schema: Schema | None, channel: Channel) -> _Decoder | None:
    if channel.message_encoding == "json":
        return json.loads
    if schema is None or channel.message_encoding not in ("cdr", "ros1"):
        return None
    name = schema.name if "/msg/" in schema.name else schema.name.replace("/", "/msg/")
    return _ros_decoder(name, schema.data.decode(), channel.message_encoding == "ros1")


@functools.lru_cache(maxsize=256)
def _ros_decoder(name: str, definition: str, is_ros1: bool) -> _Decoder | None:
    """Return the decoder of a type of message. An older ROS 2 bag defines none of its own."""
    store = get_typestore(Stores.EMPTY if definition else Stores.LATEST)
    for part in definition.split(f"{'=' * 80}\nIDL: ")[1:]:
        store.register(get_types_from_idl(part.partition("\n")[2]))
    if definition and "\nIDL: " not in definition:
        store.register(get_types_from_msg(definition, name))
    if name not in store.fielddefs:
        return None
    decode = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    return lambda data: _plain(decode(data, name))


def _plain(value: object) -> object:
    """Turn a decoded message into dicts and lists."""
    if dataclasses.is_dataclass(value):
        # A message's constants are in capitals.
        fields = vars(value).items()
        return {name: _plain(item) for name, item in fields if name[0].islower()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _table(messages: Iterable[_Message]) -> DataTable:
    """Make a table with a column for each field of each topic."""
    topics: dict[str, list[_Readable]] = collections.defaultdict(list)
    unread = []
    total_size = 0
    kept_size = 0
    for topic, logged, data, decode in messages:
        total_size += len(data)
        check_bytes(total_size)
        if topic in unread:
            continue
        if decode is None or len(data) > _LARGEST:
            unread.append(topic)
        else:
            topics[topic].append(_Readable(logged, bytes(data), decode))
            kept_size += len(data)
    check_table(values=kept_size // 8, most_values=MOST_OBJECTS)  # A number takes at most 8 bytes.

    columns = []
    for topic, rows in topics.items():
        if topic not in unread:
            columns += _topic(topic, rows)
    if not columns:
        raise InputError(
            "has no messages of numbers, in ROS's or JSON's encoding. Is it the right file?"
        )
    notes = [f"These topics were not read: {', '.join(unread)}."] if unread else []
    return DataTable(columns, notes=notes)


def _topic(topic: str, messages: list[_Readable]) -> Iterator[Column]:
    """Yield a topic's fields, each on its headers' clock or, if those have none, on the log's."""
    records = pd.Series([message.decode(message.data) for message in messages], dtype=object)
    columns = as_messages(DataTable(list(columns_in(records)))).columns
    # `as_messages` renames a header's stamp to "time", and keeps its own name as the alias.
    header = next((column for column in columns if column.name == "time" and column.alias), None)
    if header:
        stamps = header.cells.astype("m8[ns]").view(np.int64)
    else:
        stamps = np.array([message.logged for message in messages])

    # Several nodes may publish on one topic, and their messages then arrive out of order.
    order = np.argsort(stamps, kind="stable")
    first = int(stamps[order[0]])
    origin = pd.to_datetime(first, utc=True) if first > _DATED else None
    times = (stamps[order] - (first if origin else 0)) / 1e9
    whole = Waveform(times, origin)

    for column in filter(_is_signal, columns):
        cells = column.cells[order]
        present = ~pd.isna(cells)
        waveform = whole if present.all() else Waveform(times[present], origin)
        column = dataclasses.replace(
            column, name=column.heading, cells=cells[present], waveform=waveform
        )
        yield column.within(topic, "/")


def _is_signal(column: Column) -> bool:
    """Tell whether a field holds measured numbers. Joints' values are offered by name instead."""
    is_numeric = column.cells.dtype.kind in "biuf"
    return is_numeric and column.joints is None and "header." not in column.heading
