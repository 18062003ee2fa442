"""A table in each format. A writer takes a path and columns by name, of which `t` is the first."""

import csv
import json

import asammdf
import h5py
import nptdms
import numpy as np
import pandas as pd
import pyuff
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.io import savemat, wavfile


def save_matlab_73(path, variables):
    """Cells and the fields of a struct array are references, and arrays are transposed."""

    def referring(parent, name, items):
        hidden = parent.file.require_group("#refs#")
        references = [[store(hidden, str(len(hidden)), item).ref] for item in items]
        return parent.create_dataset(name, data=references, dtype=h5py.ref_dtype)

    def store(parent, name, value):
        if isinstance(value, str):
            node, kind = parent.create_dataset(name, data=np.uint16([*map(ord, value)])), "char"
        elif np.asarray(value).dtype.names:
            node, kind = parent.create_group(name), "struct"
            for field in value.dtype.names:
                referring(node, field, value[field])
        elif np.asarray(value).dtype == object:
            node, kind = referring(parent, name, value), "cell"
        else:
            node, kind = parent.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def save_tdms(path, columns):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("rig", *channel) for channel in columns.items()])


def save_lvm(path, columns):
    frame = pd.DataFrame(columns).rename(columns={"t": "X_Value"})
    text = frame.to_csv(sep="\t", decimal=",", index=False, na_rep="NaN", lineterminator="\n")
    path.write_text(f"LabVIEW Measurement\t\nDecimal_Separator\t,\n***End_of_Header***\n{text}")


def save_r(path, columns):
    frame = pd.DataFrame(columns).rename(index=lambda row: str(row + 1))
    frame.to_csv(path, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def save_json_lines(path, columns):
    records = pd.DataFrame(columns).to_dict("records")
    present = (
        {name: value for name, value in record.items() if value == value} for record in records
    )
    path.write_text("".join(f"{json.dumps(record)}\n" for record in present))


def save_hdf5(path, columns):
    with h5py.File(path, "w") as file:
        file.create_group("rig").update(columns)


def save_wav(path, columns):
    wavfile.write(path, 1024, np.column_stack([*columns.values()][1:]))


def uff_function(name, times, values, **fields):
    nodes = {"rsp_node": 12, "rsp_dir": 3, "ref_node": 1, "ref_dir": 1, "func_type": 1}
    axes = {"abscissa_spacing": 0, "abscissa_spec_data_type": 17, "orddenom_spec_data_type": 0}
    axes |= {"ordinate_spec_data_type": 8, "binary": 0}
    return {"type": 58, "id1": name, "x": times, "data": values} | nodes | axes | fields


def save_uff(path, columns):
    (_, times), *signals = columns.items()
    pyuff.UFF(str(path)).write_sets(
        [uff_function(name, times, x) for name, x in signals], "overwrite"
    )


def save_mdf(path, columns, groups=None):
    (_, times), *signals = columns.items()
    with asammdf.MDF(version="4.10") as file:
        for group in groups or [[asammdf.Signal(x, times, name=name) for name, x in signals]]:
            file.append(group)
        file.save(path.with_suffix(".mf4")).rename(path)


def save_lerobot(path, columns, names=None):
    (_, times), *signals = columns.items()
    feature = {"dtype": "float32", "shape": [len(signals)], "names": names or [*dict(signals)]}
    for folder in ("meta", "data/chunk-000"):
        (path / folder).mkdir(parents=True)
    (path / "meta/info.json").write_text(json.dumps({"features": {"observation.state": feature}}))
    states = [*np.column_stack([*dict(signals).values()])]
    frame = pd.DataFrame({"observation.state": states, "timestamp": times, "episode_index": 0})
    frame.to_parquet(path / "data/chunk-000/file-000.parquet")


def save_bag(path, kind, states, start=0):
    """`states` has a topic, a time (s) and the joints' positions by name, for each message."""
    is_ros1 = kind == "bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    name, types = "sensor_msgs/msg/JointState", store.types
    storage = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    folder = path.with_suffix(".folder") if kind == "mcap" else path
    with (
        rosbag1.Writer(path)
        if is_ros1
        else rosbag2.Writer(folder, version=9, storage_plugin=storage) as bag
    ):
        topics = {topic: None for topic, *_ in states}
        links = {topic: bag.add_connection(topic, name, typestore=store) for topic in topics}
        for index, (topic, time, joints) in enumerate(states):
            stamp = types["builtin_interfaces/msg/Time"](*divmod(start + round(time * 1e9), 10**9))
            header = types["std_msgs/msg/Header"](*[index][:is_ros1], stamp, "")
            positions = np.array([*joints.values()], float)
            message = types[name](header, [*joints], positions, np.empty(0), 2 * positions)
            data = (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, name)
            bag.write(links[topic], 1_800_000_000 * 10**9 + 7 * index, data)
    if kind == "mcap":
        next(folder.glob("*.mcap")).rename(path)


def by_rosbags(kind):
    def write(path, columns):
        rows = pd.DataFrame(columns).set_index("t").iterrows()
        save_bag(path, kind, [("/joint_states", time, row.to_dict()) for time, row in rows])

    return write


def by_pandas(method, **options):
    return lambda path, columns: getattr(pd.DataFrame(columns), method)(path, **options)


def by_stream(save):
    def write(path, columns):
        with path.open("wb") as stream:
            save(stream, columns)

    return write


CHANNELS = ("bag", "ros2", "mcap")
WRITERS = {
    **{kind: by_rosbags(kind) for kind in CHANNELS},
    "hdf5": save_hdf5,
    "wav": save_wav,
    "uff": save_uff,
    "mdf": save_mdf,
    "lerobot": save_lerobot,
    "csv": by_pandas("to_csv", index=False),
    "semicolons": by_pandas("to_csv", sep=";", decimal=",", encoding="cp1252"),
    "tabs": by_pandas("to_csv", sep="\t", quoting=csv.QUOTE_ALL, encoding="utf-16", index=False),
    "spaces": by_pandas("to_csv", sep=" ", na_rep="NaN", index=False),
    "r": save_r,
    "xlsx": by_pandas("to_excel", index=False),
    "parquet": by_pandas("to_parquet"),
    "json": lambda path, columns: path.write_text(json.dumps(columns, default=np.ndarray.tolist)),
    "jsonl": save_json_lines,
    "lvm": save_lvm,
    "tdms": save_tdms,
    "mat4": by_stream(lambda file, columns: savemat(file, columns, format="4")),
    "mat5": by_stream(lambda file, columns: savemat(file, {"rig": columns}, do_compression=True)),
    "mat73": save_matlab_73,
    "npz": by_stream(lambda file, columns: np.savez(file, **columns)),
    "npy": by_stream(
        lambda file, columns: np.save(file, pd.DataFrame(columns).to_records(index=False))
    ),
}
