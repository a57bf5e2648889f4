"""Numbers, dates and categories."""

from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsopt.data.match import to_matrix
from fsopt.data.parsing import parse_date, parse_number
from fsopt.data.source import read_table
from fsopt.errors import InputError


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1'234.5", "−3", "４.５"], [1234.5, -3, 4.5]),
        (["12%", "7.5 %", "?"], [0.12, 0.075, np.nan]),
        (["5,20 €", "0", "3-"], [5.2, 0, -3]),
        (["08:30", "1:15 PM", "0:00:36"], [8.5, 13.25, 0.01]),
        ([f"{i * i} kg" for i in range(11)], [i * i for i in range(11)]),
    ],
)
def test_numbers(column, cells, values):
    np.testing.assert_allclose(column(*cells).X[:, 0], values)


@pytest.mark.parametrize("mark", ".,")
def test_decimal_or_thousands_must_be_settled(column, mark):
    cells = [f"1{mark}234", f"12{mark}500", "3"]
    with pytest.raises(InputError, match=r"row 2, column 'x'.*`decimal: point` or `decimal: comma`"):
        column(*cells)
    assert column(*cells, decimal=mark).X[:, 0].tolist() == [1.234, 12.5, 3]
    assert column(*cells, decimal="comma" if mark == "." else "point").X[:, 0].tolist() == [1234, 12500, 3]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.234", "2.345", '"1,5"', "3.456"],
        ["5%", "7%", "0.06", "9%"],
        ["$5", "$7", "€6", "$9"],
        ["1", "0", "1O", "1"],
        ["2024-01-05", "2024-02-06", "2024-02-30", "2024-03-07"],
    ],
)
def test_one_odd_cell_is_reported(read, cells):
    text = "x,z,class\n" + "".join(f"{cell},0.{i + 1},{i % 2}\n" for i, cell in enumerate(cells))
    with pytest.raises(InputError, match="row 4, column 'x'"):
        read(text)


def test_one_column_may_have_its_own_decimal_mark(read):
    cells = ["1,283", "0,452", "2,255", "0,830"]
    rows = "".join(f'"{cell}",0.{i + 1},1.{i + 1},{i % 2}\n' for i, cell in enumerate(cells))
    assert read("x,u,v,class\n" + rows).X[:, 0].tolist() == [1.283, 0.452, 2.255, 0.83]


@pytest.mark.parametrize("cell", ["oops", "-", "1O", "4 kg"])
def test_a_stray_cell_far_down_a_long_column_is_missing(column, cell):
    dataset = column(*["1.5", "2", "2", "2", "3"] * 500, cell)
    assert np.flatnonzero(np.isnan(dataset.X[:, 0])).tolist() == [2500]
    assert f"In 'x', {cell!r} is read as missing" in dataset.notes[-1]


def test_words_and_bounds_among_numbers_are_read_alike_in_a_new_table(column, save):
    cells = [*range(12), "<1", "12+", "Unknown", "Unknown"]
    dataset = column(*cells * 3)
    np.testing.assert_array_equal(dataset.X[:16, 0], [*range(12), 1, 12, np.nan, np.nan])
    assert "'Unknown' is read as missing" in dataset.notes[-2] and "'<1', '12+'" in dataset.notes[-1]
    new = read_table(save("x,other\n12+,1\nUnknown,2\n"), ["x"])
    np.testing.assert_array_equal(to_matrix(new, dataset.features[:1])[0][:, 0], [12, np.nan])


@pytest.mark.parametrize("cells", [["2", "4", "more"], ["2", "3", "4", "5more"], ["<20", "20-39", "40+"]])
def test_a_frequent_word_among_a_few_numbers_makes_them_categories(column, cells):
    assert column(*cells * 5).features[0].categories == tuple(sorted(cells))


def test_a_mix_of_numbers_and_codes_is_text(column):
    assert column(*[*range(100, 130), *(f"PC {i}" for i in range(12))] * 3).features[0].kind == "categorical"


def test_a_word_among_dates_is_missing_and_one_date_needs_no_order(column):
    assert np.isnan(column("2024-01-05", "never", "2024-03-01").X[:, 0]).tolist() == [False, True, False]
    assert column(*["11/6/18"] * 4).features[0].kind == "date"


def test_spellings_of_a_category_are_merged_but_signs_and_decimals_are_not(column):
    dataset = column(*["Astra GT", "astra-gt", "Astra  G.T.", "A+", "A-", "v1.5", "v15"] * 3)
    assert dataset.features[0].categories == ("A+", "A-", "Astra  G.T.", "v1.5", "v15")
    assert "are read as the same; `case: keep`" in dataset.notes[-1]


def test_all_questions_are_asked_at_once(read):
    text = "day,size,w,y\n01/02/2024,5%,1,Yes\n03/04/2024,7%,,yes\n05/06/2024,0.1,1,no\n"
    with pytest.raises(InputError) as error:
        read(text, target="y", weight="w")
    fixes = ["`case: merge`", "`dates: dmy`", "`categorical: ['size']`", "`weight` needs"]
    assert [fix in line for fix, line in zip(fixes, str(error.value).splitlines(), strict=True)] == [True] * 4


def test_the_fixes_offered_for_a_stray_word_work(column):
    cells = ["2", "4", "2.0", "more"]
    np.testing.assert_array_equal(column(*cells, missing="MORE").X[:, 0], [2, 4, 2, np.nan])
    assert column("2", "4", "more", categorical="x").features[0].categories == ("2", "4", "more")
    assert column("2", "4", "2.0", categorical="x").features[0].categories == ("2", "4")


def test_missing_markers_can_be_added_and_removed(column):
    np.testing.assert_array_equal(
        column(-999, "-999.0", "inf", 3, missing=[-999, "inf"]).X[:, 0], [np.nan] * 3 + [3]
    )
    assert column("EU", "NA", "none").features[0].categories == ("EU", "none")
    assert column("EU", "NA", not_missing="NA").features[0].categories == ("EU", "NA")


def test_words_with_numbers_in_them_are_categories(column):
    assert column("1 year", "1 year", "2 years", "monthly").features[0].kind == "categorical"
    assert column("1.2.10", "1.2.11", "1.2.10").features[0].kind == "categorical"


def test_short_codes_that_differ_by_case_are_not_merged_unasked(column):
    assert column(*["AA", "Aa", "aa"] * 2).X[:3, 0].tolist() == [0, 1, 2]
    assert column(*["AA", "Aa", "aa"] * 2, case="merge").features[0].categories == ("AA",)


DAYS = [date(2024, 1, 31), date(2024, 2, 3), date(2023, 12, 25)]
SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y", "%d %b %Y"]
SPELLINGS += [
    "%d-%b-%y",
    "%B %d, %Y",
    "%A, %d %B %Y",
    "%Y年%m月%d日",
    "%Y-%m-%dT00:00:00Z",
    "%m/%d/%Y 12:00 AM",
    "%Y%m%dT000000",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates(column, spelling):
    dataset = column(*(day.strftime(spelling) for day in DAYS))
    assert dataset.features[0].kind == "date"
    assert dataset.X[:, 0].tolist() == [(day - date(1970, 1, 1)).days for day in DAYS]


@pytest.mark.parametrize(
    ("cells", "order", "first"),
    [
        (["01/02/2024", "03/04/2024"], "dmy", "2024-02-01"),
        (["01/02/2024", "03/04/2024"], "mdy", "2024-01-02"),
        (["24/01/31", "24/02/03"], "ymd", "2024-01-31"),
    ],
)
def test_ambiguous_dates_must_be_settled(column, cells, order, first):
    with pytest.raises(InputError, match=rf"row 2, column 'x'.*`dates: {order}`"):
        column(*cells)
    assert column(*cells, dates=order).X[0, 0] == np.datetime64(first).astype(int)


@given(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)), st.sampled_from(["Z", "+05:30", "-03:30"]))
def test_timestamps_agree_with_the_standard_library(moment, zone):
    text = moment.isoformat() + zone
    seconds = datetime.fromisoformat(text).astimezone(UTC).timestamp()
    assert parse_date(text, "dmy") * 86400 == pytest.approx(seconds, abs=1e-3)


@given(st.integers(-(10**12), 10**12))
def test_grouped_numbers_agree_with_format(cents):
    text = f"{cents / 100:,.2f}"
    assert parse_number(text, ".").value == cents / 100
    assert parse_number(text.translate(str.maketrans(",.", ".,")), ",").value == cents / 100


@pytest.mark.parametrize(
    "form", ["{}kg", "{}°C", "{}元", "{} m²", "{} zł", "USD {}", "R$ {}", "US${}", "Rs. {}"]
)
def test_units_and_currencies(column, form):
    values = [i * i for i in range(3, 18)]
    assert column(*map(form.format, values)).X[:, 0].tolist() == values


def test_codes_that_end_in_a_letter_are_no_numbers(column):
    assert column(*[f"{i}A" for i in range(12)] * 2).features[0].kind == "categorical"


def test_an_accountants_dash_is_zero(column):
    assert column("$1,200.00", " $-   ", "($30.00)", "$5.00").X[:, 0].tolist() == [1200, 0, -30, 5]


def test_two_digit_years_keep_their_order_or_stop(column):
    born = column("31/01/55", "20/03/62", "15/02/70", "13/05/04").X[:, 0]
    assert born.astype("datetime64[D]").astype(str).tolist() == [
        "1955-01-31",
        "1962-03-20",
        "1970-02-15",
        "2004-05-13",
    ]
    with pytest.raises(InputError, match=r"31/01/38.*two centuries"):
        column("31/01/38", "20/03/42", "15/02/70", "13/05/04")


@pytest.mark.parametrize(
    "cells",
    [["02134", "94117", "10001"], ["007", "7", "07"], ["02134", "02134-1234", "60601"], [" 0042", "1042"]],
)
def test_digits_with_leading_zeros_are_codes(column, cells):
    assert column(*cells * 4).features[0].categories == tuple(sorted(map(str.strip, cells)))


def test_one_postal_code_with_a_zero_is_enough(column):
    assert column("02134", *["94117", "10001", "60601"] * 20).features[0].kind == "categorical"


@pytest.mark.parametrize(
    "cells",
    [["0", "10", "200"], ["007.5", "010", "120"], ["-05", "012", "003"], ["05", *range(3, 300, 7)] * 2],
)
def test_other_zeros_leave_numbers_as_they_are(column, cells):
    assert column(*cells, decimal=".", include="x").X[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["58:03", "1:03:24", "9:59"], [3483, 3804, 599]),
        (["4:30", "1:10:00", "0:45"], [270, 4200, 45]),
        (["1:02.5", "1:04", "0:59.25"], [62.5, 64, 59.25]),
        (["8:30", "12:15:30", "17:00"], [30600, 44130, 61200]),
        (["08:30", "03:15:30", "17:00"], [30600, 11730, 61200]),
        (["37:30", "38:15:30", "40:00"], [135000, 137730, 144000]),
    ],
)
def test_a_column_of_times_has_one_unit(column, cells, seconds):
    np.testing.assert_allclose(column(*cells).X[:, 0] * 3600, seconds)


@pytest.mark.parametrize("size", [1e300, -1e300, 1e-300])
def test_numbers_too_large_or_small_to_compute_with_are_refused_by_name(column, read, size):
    with pytest.raises(InputError, match=r"column 'x' reaches .*Change its unit"):
        column(size, size / 2, 0, decimal=".")
    with pytest.raises(InputError, match="column 'y' reaches"):
        read(f"a,y\n1,{size}\n5,{size / 3}\n2,0\n")


def test_a_few_tiny_numbers_and_a_huge_missing_marker_are_fine(column):
    assert column(1e-300, 0.5, 1e42, decimal=".").X[:, 0].tolist() == [1e-300, 0.5, 1e42]
    assert np.isnan(column("1.7e308", 2, 5, missing="1.7e308", decimal=".").X[0, 0])
