"""The README's example: the scripted model totals an attached table, or says what it cannot read."""

import pytest

from harness.agent import SALES, delivered
from harness.config import SCRIPTED

TOTALS = "region,amount\nnorth,30\nsouth,5\n"
READABLE = {
    "plain": (SALES.decode(), TOTALS),
    "quoted": ('"region","amount"\n"north","10"\n"south",5\nnorth, "20"', TOTALS),
    "semicolons": ("region;amount\nnorth;10\nsouth;5\nnorth;20\n", TOTALS),
    "tabs": ("region\tnote\tamount\nnorth\ta, b\t10\nsouth\t\t5\nnorth\t;\t20\n", TOTALS),
    "from a spreadsheet": ("\ufeffregion,amount\r\nnorth,10\r\n\r\nsouth,5\r\nsouth,\r\nnorth,20\r\n,\r\n", TOTALS),
    "other columns": ('id,region,amount,day,note\n1,north,30,2026-01-02,"a,\n""b"""\n2,south,5,2026-01-03,\n', TOTALS),
    "money": ('region,amount\nnorth,"$1,200"\nsouth,$5\nnorth,-$170\nnorth,"($1,000)"\n', TOTALS),
    "cents": ("shop,eur\na,100.10\na,-100\n", "shop,eur\na,0.10\n"),
    "decimal commas": ("shop;eur\na;1.200\na;0,5 €\n", "shop,eur\na,1200.5\n"),
    "names that need quotes": ('shop,n\n"a, ""b""",1\n北區,2\n', 'shop,n\n"a, ""b""",1\n北區,2\n'),
    "regions that are numbers": ("2026,region\n5,01\n6,1\n", "region,2026\n01,5\n1,6\n"),
}
UNREADABLE = {
    "a word": (b"id,region,amount\n1,north,n/a\n2,north,5\n", "line 2 has n/a for a number"),
    "a unit": (b"id,region,amount\n1,north,5k\n", "line 2 has 5k for a number"),
    "two points": (b"region,amount\nnorth,1.2.3\n", "line 2 has 1.2.3 for a number"),
    "an unquoted comma": (b"region,amount\nnorth,1,200\n", "line 2 has 3 fields, not 2"),
    "an open quote": (b'region,amount\nnorth,1\n"south,2\nnorth,3\n', "line 3 is never closed"),
    "a stray quote": (b'region,amount\nnorth,"1"2\n', "line 2 has a stray quote"),
    "thousands or decimals": (b"region;amount\nnorth;1,200\n", "1,200 on line 2 can be read two ways"),
    "both decimal marks": (b"region;amount\nnorth;1,5\nnorth;1.5\n", "line 3 has another decimal mark"),
    "two currencies": ("region,amount\nnorth,$1\nnorth,£1\n".encode(), "line 3 is in another currency"),
    "too many digits": (b"region,amount\nnorth,9007199254740993\n", "more than 15 digits"),
    "no header": (b"north,10\nnorth,20\n", "does not name the columns"),
    "no numbers": (b"region,amount\nnorth,ten\n", "none of numbers"),
    "no rows": (b"", "no rows"),
    "UTF-16": (SALES.decode().encode("utf-16"), "UTF-16"),
}


def total(api, table):
    files = [api.upload("it's sales.csv", table)["id"]]
    return api.run_turn(api.create_session(SCRIPTED), "Total the sales by region.", files=files)


@pytest.mark.parametrize("kind", READABLE)
def test_a_table_is_totalled(api, kind):
    table, totals = READABLE[kind]
    assert delivered(api, total(api, table.encode())) == {"summary.csv": totals.encode()}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_cannot_be_read_is_named_and_no_total_is_given(api, kind):
    table, cause = UNREADABLE[kind]
    turn = total(api, table)
    assert cause in turn.answer
    assert delivered(api, turn) == {}
