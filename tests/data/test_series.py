import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from toolchain.data import open_data
from toolchain.support.errors import InputError

ROWS = np.random.default_rng(0).random((13, 3))


def save(path, rows=ROWS, header="a,b,c"):
    path.parent.mkdir(exist_ok=True)
    np.savetxt(path, rows, delimiter=",", header=header)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1\n2,3.25\n4,5",
        "\ufeffleft,right\r\n0.5,-1\r\n\r\n2,3.25\r\n4,5\r\n,\r\n",
        "0,5;-1\n2;3,25\n4;5",
        "Time (s);a;b;\n0,1;0,5;-1;\n0,2;2;3,25;\n0,3;4;5;",
        "a\tt_ms\tt_room\n.5\t10\t-1\n2\t20\t3.25\n4\t30\t5e0",
        ",0,1\n0,0.5,-1\n1,2,3.25\n2,4,5",
        '"a, b",c,label\n0.5,-1,up\n2,3.25,up\n4,5,up',
        "timestamp,a,b\n2024-01-31T23:59:59Z,0.5,-1\n2024-02-01T00:00:00Z,2,3.25\n2024-02-01T00:00:01Z,4,5",
        "date,time,a,b\n2024-01-31,10:00:00,0.5,-1\n2024-01-31,10:00:01,2,3.25\n2024-01-31,10:00:02,4,5",
    ],
)
def test_a_series_as_people_save_it(tmp_path, everything, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8", newline="")
    assert everything(open_data(tmp_path / "a.csv")).tolist() == [[[0.5, 2, 4], [-1, 3.25, 5]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,\n3,4", "line 2: column b is empty"),
        (",2\n3,4", "line 1: column 1 is empty"),
        ("NaN,NaN\n3,4", "line 1: 'NaN' is not a number"),
        ("a,b\n1,2\n,\n3,4", "line 3: the row is empty"),
        ("a\n1\n\n3", "line 3: the row is empty"),
        ("a,b\n1,5,2,5", "line 2: there are 4 cells"),
        ("a;b\n1,200;2", "decimals or thousands"),
        ("a;b\n1.200;2", "decimals or thousands"),
        ("Trial 1\n\na,b\n1,2", "no title rows"),
        ("0,1\n0.5,2", "pandas"),
        ("t,a,b\n2,1,1\n1,1,1", "1 follows 2"),
        ("t,a,b\n1,1,1\n2,1,1\n3,1,1\n5,1,1", "5 follows 3"),
        ("t,a,b\n01/02/2024,1,1", "write times as numbers"),
        ("a,b,label\n1,2,up\n1,2,down", "its label changes"),
        ("0.1,1,2\n0.2,1,2", "has 3 channels"),
        ("file,label\ngone.png,1", "labels no file"),
        ("a,b\n", "holds no values"),
        ("", "holds no values"),
    ],
)
def test_a_faulty_series_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_data(tmp_path / "a.csv", shape=(2,))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e30, 1e30)),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, everything, rows, separator, has_header):
    with (path := tmp_path_factory.mktemp("series") / "a.csv").open("w", newline="") as file:
        header = [[f"c{column}" for column in range(rows.shape[1])]] * has_header
        csv.writer(file, delimiter=separator).writerows(header + rows.tolist())
    assert np.array_equal(everything(open_data(path))[0], rows.T)


def test_a_series_runs_as_its_array(tmp_path, runs_as):
    runs_as(save(tmp_path / "a.csv"), ROWS.T[None], (3,), "rate")


def test_a_stream_is_cut_into_samples_that_take_their_last_label(tmp_path, runs_as):
    path = save(tmp_path / "a.csv", np.column_stack([ROWS, np.arange(13) > 5]), "a,b,c,label")
    runs_as(path, (ROWS[:12].reshape(3, 4, 3).swapaxes(1, 2), [0, 1, 1]), (3,), "rate", steps=4, stream=True)


def test_a_model_of_signals_takes_windows(tmp_path, everything):
    samples = open_data(save(tmp_path / "a.csv"), shape=(3, 1, 6))
    assert np.array_equal(everything(samples)[:, :, 0], [ROWS[:6].T, ROWS[6:12].T])
    assert samples.steps is None and "left out" in samples.note


def test_a_series_beside_a_file_named_as_its_column_is_no_label_file(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    (tmp_path / "series.csv").write_text("a,b\n0.5,1\n2,3")
    assert open_data(tmp_path / "series.csv", shape=(2,)).steps == 2


@pytest.mark.parametrize("names", [("up/a.csv", "down/b.csv"), ("a.csv", "b.csv")])
def test_a_folder_of_series(tmp_path, everything, names):
    for name, rows in zip(names, (ROWS, ROWS[:9]), strict=True):
        save(tmp_path / name, rows)
    if "/" not in names[0]:
        (tmp_path / "labels.csv").write_text("file,label\na.csv,up\nb.csv,down")
    with pytest.raises(InputError, match=r"over 9 steps"):
        open_data(tmp_path)
    samples = open_data(tmp_path, steps=9)
    assert np.array_equal(everything(samples), [ROWS[:9].T] * 2)
    assert [samples.label_names[samples.labels[samples.names.index(name)]] for name in names] == [
        "up",
        "down",
    ]


def test_a_folder_whose_files_order_their_columns_differently_is_refused(tmp_path):
    save(tmp_path / "a.csv")
    save(tmp_path / "b.csv", header="c,b,a")
    with pytest.raises(InputError, match="has the columns c, b, a"):
        open_data(tmp_path)


@pytest.mark.parametrize("shape", [(3,), (3, 1, 6)])
def test_columns_are_matched_to_the_models_by_name(tmp_path, model, everything, shape):
    network = model(shape)
    network = replace(network, interface=replace(network.interface, channel_names=("a", "b", "c")))

    def read(order, header):
        return everything(open_data(save(tmp_path / "a.csv", ROWS[:, order], header), network))

    wanted = everything(open_data(save(tmp_path / "a.csv"), shape=shape))
    assert np.array_equal(read([1, 2, 0], "B,c,a"), wanted)
    assert np.array_equal(read([0, 1, 2], ""), wanted)
    with pytest.raises(InputError, match="columns a, b, d, and the model's are a, b, c"):
        read([0, 1, 2], "a,b,d")
