"""Which line holds the names."""

import pytest

from uq_readers import cells_in, read_table


@pytest.mark.parametrize("title", ["", "Plant log\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("gaps", [[""], ["NA"], ["NaN", "NaN"]])
def test_a_first_row_of_gaps_is_not_the_names(tmp_path, gaps, separator, title):
    names = ["station", "temp", "wind"][: len(gaps) + 1]
    rows = [names, ["S0", *gaps], *([f"S{at}", *[f"{at}.5"] * len(gaps)] for at in range(1, 9))]
    path = tmp_path / "survey.csv"
    path.write_text(title + "".join(separator.join(row) + "\n" for row in rows))

    table = read_table(path)

    assert list(table.columns) == names
    assert table.temp.fillna(0).tolist() == [0, *(at + 0.5 for at in range(1, 9))]


@pytest.mark.parametrize("first", ["a1.vtu,about 5", "left,#DIV/0!", "left,inf"])
def test_a_first_row_with_a_fault_is_not_taken_for_the_names(first):
    table = cells_in(f"file,load\n{first}\na2.vtu,6\na3.vtu,7\n", "designs.csv").frame
    assert (list(table.columns), len(table)) == (["file", "load"], 3)
