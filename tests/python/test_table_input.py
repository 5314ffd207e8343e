"""Tables as people really load them."""

import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import clustrs
from clustrs._tables.table import read_table

NAMES = ["α", "b b", "株"]  # noqa: RUF001
COLUMNS = {"x": [1.5, None, 3.0], "y": [4, 5, None], "z": [True, False, None]}
CLEAN = [[1.5, 4, 1], [np.nan, 5, 0], [3, np.nan, np.nan]]

frames = pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch], ids=lambda f: f.__module__
)


@frames
def test_a_leading_text_column_names_the_rows(frame):
    table = read_table(frame({"id": NAMES, **COLUMNS}))
    assert_array_equal(table.values, CLEAN)
    assert (table.observations.to_list(), table.variables.to_list()) == (NAMES, list(COLUMNS))


@frames
def test_by_columns_with_a_chosen_names_column(frame):
    table = read_table(frame({**COLUMNS, "case": [7, 8, 9]}), of="columns", names="case")
    assert_array_equal(table.values.T, CLEAN)
    assert (table.observations.to_list(), table.variables.to_list()) == (list(COLUMNS), [7, 8, 9])


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.convert_dtypes().astype(object),
        lambda frame: frame.assign(x=[Decimal("1.5"), None, Decimal(3)]),
        pa.table,
    ],
)
def test_nullable_and_mixed_dtypes(convert):
    table = read_table(convert(pd.DataFrame(COLUMNS, index=NAMES)))
    assert_array_equal(table.values, CLEAN)
    assert table.observations.to_list() == NAMES


@frames
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2, 3], "kind": NAMES}, "column 'kind' of the table holds text"),
        ({"id": NAMES, "kind": NAMES, "x": [1, 2, 3]}, "column 'kind' .* holds text"),
        ({"id": ["a", "a", "b"], "x": [1, 2, 3]}, "column 'id' .* repeats 'a'.* names='id'"),
        ({"x": ["1.5", "2.5", "3"], "y": [1, 2, 3]}, "column 'x' .* looks numeric"),
        ({"id": NAMES, "x": ["1", "n.d.", "3"]}, "'x' .* because row 'b b' holds 'n.d.'"),
        ({"y": [1, 2, 3], "x": ["1,5", "2,5", "3,0"]}, "'x' .* holds '1,5'"),
        ({"id": NAMES}, "empty: it has 3 rows and 0 columns of values"),
        ({"id": ["a", "b", None], "x": [1, 2, None]}, "column 'id' .* is empty in row 2"),
    ],
)
def test_text_is_refused_by_name(frame, columns, message):
    with pytest.raises(ValueError, match=message):
        read_table(frame(columns))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_categories_and_dates_are_refused_by_name(convert):
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    with pytest.raises(ValueError, match="column 'ward' of the table is categorical"):
        read_table(convert(frame.assign(ward=pd.Categorical(["a", "a"]))))
    with pytest.raises(TypeError, match="column 'day' of the table holds"):
        read_table(convert(frame.assign(day=pd.to_datetime(["2020-01-01", "2020-01-02"]))))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_an_empty_column_is_missing_values(read):
    table = read_table(read(io.StringIO("name,x,blank\na,1,\nb,2,\n")))
    assert_array_equal(table.values, [[1, np.nan], [2, np.nan]])


@pytest.mark.parametrize("title", ["ID", "patient_id", "SampleID", "Unnamed: 0"])
def test_a_numeric_identifier_draws_a_warning(title):
    with pytest.warns(UserWarning, match=f"names='{title}'"):
        read_table(pd.DataFrame({title: [1, 2, 3], "x": [5, 5, 6]}))


@pytest.mark.filterwarnings("error")
def test_a_variable_that_merely_ends_in_id_draws_none():
    assert read_table(pd.DataFrame({"lipid": [1, 2, 3], "x": [5, 5, 6]})).values.shape == (3, 2)


def test_duplicate_names_and_a_multiindex_survive():
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["site", "visit"])
    table = read_table(pd.DataFrame([[1, 2], [3, 4]], index, ["x", "x"]))
    assert table.variables.to_list() == ["x", "x"]
    assert clustrs.Partition([0, 1], table.observations).to_pandas().index.identical(index)
    arrow = pa.table([[1, 3], [2, 4]], names=["x", "x"])
    assert_array_equal(read_table(arrow).values, table.values)


@frames
def test_new_rows_are_matched_by_name(frame):
    variables = read_table(pd.DataFrame(COLUMNS)).variables
    new = {"id": NAMES, "z": COLUMNS["z"], "note": ["", "", ""], **COLUMNS}
    table = read_table(frame(new), variables=variables)
    assert_array_equal(table.values, CLEAN)
    assert table.observations.to_list() == NAMES
    with pytest.raises(ValueError, match="the columns of the table lack 'y', 'z'"):
        read_table(frame({"x": [1]}), variables=variables)
    with pytest.raises(ValueError, match="number 2, but 3 are needed"):
        read_table(np.ones((1, 2)), variables=variables)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_plain_arrays_are_not_copied(dtype, tmp_path):
    mapped = np.memmap(tmp_path / "table", dtype, "w+", shape=(4, 3))
    assert np.shares_memory(read_table(mapped).values, mapped)
    assert np.shares_memory(read_table(mapped.T, of="columns").values, mapped)


def test_masked_cells_are_missing():
    masked = np.ma.array([[0, 999], [1, 2]], mask=[[0, 1], [0, 0]])
    assert_array_equal(read_table(masked).values, [[0, np.nan], [1, 2]])


@pytest.mark.parametrize(
    ("of", "expected"), [("rows", "row 'b b', column 'z'"), ("columns", "column 'y', row '株'")]
)
def test_errors_get_the_names(of, expected):
    table = read_table(pd.DataFrame(COLUMNS, index=NAMES), of=of)
    with pytest.raises(ValueError, match=f"^{expected} is bad$"), table.naming_errors():
        raise ValueError("row 1, column 2 is bad")


def test_partition():
    partition = pickle.loads(pickle.dumps(clustrs.Partition([0, 1, 0], NAMES, k=3)))
    assert_array_equal(np.asarray(partition), [0, 1, 0])
    assert_array_equal(partition.sizes, [2, 1, 0])
    assert partition.to_pandas().to_dict() == dict(zip(NAMES, [0, 1, 0], strict=True))
    assert repr(partition) == "<Partition of 3 rows into 3 groups of sizes 2, 1, 0>"


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("name,a,b,\nAna,1,2,\nBen,3,5,\n", "no title and no values"),
        ("name,a,b\nAna,1,2\nBen,3,5\nTotal,4,7\n", "the last row, 'Total'"),
        ("a;b\n1\n2\n", "the separator is ';'"),
    ],
)
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_what_a_spreadsheet_leaves_behind_draws_a_warning(text, doubt, read_csv):
    with pytest.warns(UserWarning, match=doubt) as caught:
        clustrs.dist(read_csv(io.BytesIO(text.encode())))
    assert caught[0].filename == __file__


def test_a_file_read_with_the_wrong_separator_says_so():
    for text in ["name\ta\tb\nAna\t1\t2\nBen\t3\t5\n", "name;a;b\nAna;1;2\nBen;3;5\n"]:
        with pytest.warns(UserWarning, match="separator"), pytest.raises(ValueError, match="empty"):
            clustrs.dist(pd.read_csv(io.StringIO(text)))


def test_rare_arrow_containers_and_types():
    assert read_table(pa.chunked_array([[1.0], [2.0]])).values.tolist() == [[1], [2]]
    wide = pl.DataFrame({"x": pl.Series([2**70, None], dtype=pl.Int128)})
    assert_array_equal(read_table(wide).values, [[2.0**70], [np.nan]])
