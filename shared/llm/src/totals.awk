# Totals the last column of numbers for each region.
function refuse(why) { print "Cannot read the table: " why "." > "/dev/stderr"; refused = 1; exit 1 }
function trimmed(text) { gsub(/^ +| +$/, "", text); return text }
function quoted(text) { if (text !~ /[",\n]/) return text; gsub(/"/, "\"\"", text); return "\"" text "\"" }

# Splits a record into cell[row, 1] onwards, and returns the count of its fields.
function fields(record, row,   n, text) {
  for (record = record separator; record != ""; record = substr(record, RLENGTH + 1)) {
    if (match(record, "^ *\"([^\"]|\"\")*\" *" separator)) {
      text = trimmed(substr(record, 1, RLENGTH - 1)); text = substr(text, 2, length(text) - 2); gsub(/""/, "\"", text)
    } else if (match(record, "^[^\"" separator "]*" separator)) text = substr(record, 1, RLENGTH - 1)
    else refuse("line " NR " has a stray quote")
    cell[row, ++n] = trimmed(text)
  }
  return n
}

# Whether most readers would take the text for an amount, as they would not a date or a time.
function amount(text) { return text ~ ("^([-+( .]|[A-Z][A-Z][A-Z] |[A-Z]+[$]|" CURRENCY ")*[0-9]") && text !~ /[0-9][-\/:][0-9]/ }

# The digits and marks of the amount in a row. Its sign goes into sign[row].
function bare(row,   text) {
  text = cell[row, value]
  if (match(text, CURRENCY)) {
    if (currency == "") currency = substr(text, RSTART, RLENGTH)
    if (currency != substr(text, RSTART, RLENGTH)) refuse("line " line[row] " is in another currency")
    text = trimmed(substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH))
  }
  sign[row] = text ~ /^-|^\(.*\)$/ ? -1 : 1
  if (text ~ /^\(.*\)$/) return substr(text, 2, length(text) - 2)
  sub(/^[-+]/, "", text)
  return text
}

BEGIN {
  CURRENCY = "[$]|\342\202\254|\302\243|\302\245"
  WITH_POINT = "^([0-9]*[.]?[0-9]+|[1-9][0-9]?[0-9]?(,[0-9][0-9][0-9])+([.][0-9]+)?)$"
  WITH_COMMA = "^([0-9]+(,[0-9]+)?|[1-9][0-9]?[0-9]?([.][0-9][0-9][0-9])+(,[0-9]+)?)$"
}
NR == 1 { if ($0 ~ /^(\377\376|\376\377)/) refuse("it is UTF-16, not UTF-8"); sub(/^\357\273\277/, "") }
{ sub(/\r$/, ""); record = open $0; open = "" }
gsub(/"/, "\"", record) % 2 { if (!opened) opened = NR; open = record "\n"; next }
{ opened = 0 }
record ~ /^[ \t,;]*$/ { next }
!columns {
  unquoted = record; gsub(/"[^"]*"/, "", unquoted)
  separator = unquoted ~ /\t/ ? "\t" : unquoted ~ /;/ ? ";" : ","
  columns = fields(record, 0); next
}
{ line[++rows] = NR; if ((n = fields(record, rows)) != columns) refuse("line " NR " has " n " fields, not " columns) }
END {
  if (refused) exit 1
  if (opened) refuse("the quote on line " opened " is never closed")
  if (!rows) refuse("it has no rows")
  for (i = columns; i; i--) if (tolower(cell[0, i]) == "region") region = i
  for (i = columns; i; i--) {
    for (r = 1; r <= rows && !amount(cell[r, i]); r++) continue
    if (r > rows) key = i; else if (!value && i != region) value = i
  }
  if (region) key = region
  if (!key || !value) refuse("it has no column of text, or none of numbers")
  if (!region && amount(cell[0, value])) refuse("its first line does not name the columns")

  # 1,200 and 1.200 can be read two ways. Another amount settles it, or else commas between the fields.
  for (r = 1; r <= rows; r++) if (cell[r, value] != "") {
    number[r] = bare(r); point = number[r] ~ WITH_POINT; comma = number[r] ~ WITH_COMMA
    if (!point && !comma) refuse("line " line[r] " has " cell[r, value] " for a number")
    if (point && comma) { if (number[r] ~ /[.,]/) unsure = r; continue }
    if (mark != "" && mark != (point ? "." : ",")) refuse("line " line[r] " has another decimal mark")
    mark = point ? "." : ","
  }
  if (mark == "" && unsure && separator != ",") refuse(cell[unsure, value] " on line " line[unsure] " can be read two ways")
  if (mark == "") mark = "."

  # Sums are kept in whole units of the last decimal place, where they are exact.
  for (r in number) {
    gsub(mark == "." ? "," : "[.]", "", number[r])
    if ((at = index(number[r], mark))) { decimals[r] = length(number[r]) - at; sub(/[.,]/, "", number[r]) }
    if (decimals[r] > places) places = decimals[r]
  }
  for (r = 1; r <= rows; r++) {
    if (!(cell[r, key] in sum)) order[++groups] = cell[r, key]
    units = number[r] * 10 ^ (places - decimals[r]); sum[cell[r, key]] += sign[r] * units
    if ((size += units) >= 1e15) refuse("its totals need more than 15 digits")
  }
  print quoted(cell[0, key]) "," quoted(cell[0, value])
  for (i = 1; i <= groups; i++) printf "%s,%." (places + 0) "f\n", quoted(order[i]), sum[order[i]] / 10 ^ places
}
