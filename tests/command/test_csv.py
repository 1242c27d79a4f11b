"""Tables as people and their programs write them."""

from pathlib import Path

import pytest

MATRIX = [[1.5, -2], [1300.25, 4]]


def write(text, encoding="utf-8"):
    Path("x.csv").write_bytes(text.encode(encoding))
    return "x.csv"


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n1300.25,4",
        "a,b\n1.5,-2\n1300.25,4\n",
        "\ufeff1.5,-2\r\n\r\n1300.25,4\r\n\r\n",
        "1.5,-2\r1300.25,4\r",
        "a;b\n1.5;-2\n1300.25;4\n",
        "a, in m;b, in s\n1,5;-2\n1300,25;4\n",
        "1,5\t-2\n1.300,25\t4\n",
        "a|b\n1.5|-2\n1300.25|4\n",
        "# a b\n 1.5e+00  -2.0e+00\n1.30025e+03 4\n",
        '"a","b"\n"1.5", "-2"\n"1,300.25","4"\n',
        '"1,5","\N{MINUS SIGN}2"\n"1 300,25",4\n',
        "sep=;\n1,5;-2\n1300,25;4\n",
        ",a,b\n0,1.5,-2\n1,1300.25,4\n",
        ",0,1\n0,1.5,-2\n1,1300.25,4\n",
        "a,b,\n1.5,-2,\n1300.25,4,\n,,\n",
        '"a\n(m)",b\n1.5,-2\n1300.25,4\n',
    ],
)
def test_every_form_gives_the_same_matrix(command, text):
    assert command.read("f64[n, m]", write(text)) == MATRIX


def test_a_heading_in_another_encoding_does_no_harm(command):
    assert command.read("f64[n]", write("Größe\n1\n2\n", "cp1252")) == [1, 2]
    assert 'save it as "CSV UTF-8"' in command.refusal("f64[n]", write("1\n2\n", "utf-16"))


@pytest.mark.parametrize("text", ["1.5,2,3\n", "1.5\n2\n3\n", "x\n1.5\n2\n3\n", "x,y,z\n1.5,2,3\n", '"1,5"\n2\n3\n'])
def test_a_row_or_a_column_is_a_vector(command, text):
    assert command.read("f64[n]", write(text)) == [1.5, 2, 3]


def test_columns_are_chosen_by_heading_and_the_others_may_be_text(command):
    write("name,x,w\nAnn Lee,1,3\nBo,2,4\n")
    assert command.read("i64[n, 2]", "x.csv:w,x") == [[3, 1], [4, 2]]
    assert command.json("run", "product.eddy", "x.csv")["outputs"]["total"] == 11
    assert "choose one for a vector, as x.csv:COLUMN" in command.refusal("f64[n]", "x.csv")
    assert "has no column 'q'; its columns are 'name', 'x', 'w'" in command.refusal("f64[n]", "x.csv:q")


@pytest.mark.parametrize(
    ("type_text", "text", "message", "option", "expected"),
    [
        ("f64[n]", "1,234;5\n", "'1,234' is 1234 with --decimal point, and 1.234 with", "--decimal=comma", [1.234, 5]),
        ("f64[n]", "5;1.234\n", "line 1, column 2: '1.234' is 1.234 with", "--decimal=point", [5, 1.234]),
        ("f64[n]", "1,5\n2,25\n", "line 1: '1,5' is two columns, but one is", "--decimal=comma", [1.5, 2.25]),
        ("f64[n]", "x\n1,5\n2,5\n", "pass --decimal comma", "--decimal=comma", [1.5, 2.5]),
        ("f64[n]", "1,5\n2\n", "line 2: it has 1 cell, but line 1 has 2", "--decimal=comma", [1.5, 2]),
        ("f64[n, m]", "0,1\n0.5,2\n", "the header that pandas writes", "--header", [[0.5, 2]]),
        ("f64[n, m]", "0,1\n0.5,2\n", "the header that pandas writes", "--no-header", [[0, 1], [0.5, 2]]),
        ("f64[n]", "May 2024\n1\n", "may be a heading or a faulty value", "--header", [1]),
        ("f64[n, m]", "a,2024\n1,2\n", "line 1, column 1: 'a' is not a number", "--header", [[1, 2]]),
    ],
)
def test_what_is_ambiguous_takes_an_option(command, type_text, text, message, option, expected):
    assert message in command.refusal(type_text, write(text))
    assert command.read(type_text, "x.csv", option) == expected


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("1,5\n2,5\n", [[1, 5], [2, 5]], "if its commas are decimal marks, pass --decimal comma"),
        ("1.5,2\n,\n3,4\n", [[1.5, 2], [3, 4]], "line 2: empty rows are left out"),
        ("1.5,,2\n3,,4\n", [[1.5, 2], [3, 4]], "column 2 is empty, and is left out"),
        ("1\t2\n\t\n3\t4\n", [[1, 2], [3, 4]], "line 2: empty rows are left out"),
        ("1\n# note\n\n3\n", [[1], [3]], "line 3: empty rows are left out"),
        ("Report of May\n\na,b\n1,2\n", [[1, 2]], "all before line 4 is taken for a title and a header"),
    ],
)
def test_what_is_likely_but_not_certain_has_a_warning(command, text, expected, warning):
    result = command(*command.passing("f64[n, m]"), f"x={write(text)}", "--json")
    assert command.parse(result.stdout)["outputs"]["y"] == expected
    assert warning in result.stderr


@pytest.mark.parametrize(
    ("type_text", "text", "message"),
    [
        ("i64[n, m]", "a,b\n\n1,2\n3,4.5\n", "x.csv, line 4, column 2: 4.5 is not a whole number"),
        ("f64[n, m]", "1,2\n3,\n", "line 2, column 2: the cell is empty; write nan"),
        ("f64[n, m]", "1,2\n3,4,5\n", "line 2: it has 3 cells, but line 1 has 2"),
        ("f64[n, m]", "1,5;2\n3.5;4\n", "line 2, column 1: '3.5' has another decimal mark than the cells before it"),
        ("f64[n, m]", ",a\n7,1\n9,2\n", "column 1 has no heading"),
        ("f64[n, m]", '1,2\n"3,4\n5,6\n', "line 2: a quote is left open"),
        ("f64[n, m]", "a\tb\n1\t\n2\t\n", "line 2, column 2: the cell is empty"),
        ("f64[n]", "1 234\n5\n", "line 2: it has 1 cell, but line 1 has 2"),
        ("f64[n]", "NA\n1\n", "line 1, column 1: 'NA' is not a number; write nan"),
        ("f64[n]", "#N/A\n1\n", "line 1, column 1: '#N/A' is not a number"),
        ("f64[n]", "1.o\n2\n", "line 1, column 1: '1.o' is not a number"),
        ("f64[n]", "a,b\n", "holds no numbers"),
        ("f64[n]", "", "holds no numbers"),
        ("f64[a, b, c]", "1\n", "is a table, but the input 'x' is f64[a, b, c]"),
    ],
)
def test_a_fault_is_named_with_its_place(command, type_text, text, message):
    assert message in command.refusal(type_text, write(text))
