{ sub(/\r$/, "") }
NR == 1 { sub(/^\357\273\277/, ""); columns = split($0, names, ","); next }
!NF { next }
NF != columns { print "line " NR " has " NF " fields, not " columns > "/dev/stderr"; failed = 1; exit 1 }
!value {
  for (i = NF; i > 0; i--) if ($i ~ /^-?[0-9.]+$/) { if (!value) value = i } else key = i
  for (i = 1; i <= NF; i++) if (tolower(names[i]) == "region") key = i
  if (!key || !value) { print "no column of text, or none of numbers" > "/dev/stderr"; failed = 1; exit 1 }
}
{ if (!($key in sum)) order[++count] = $key; sum[$key] += $value }
END {
  if (failed || !value) exit 1
  print names[key] "," names[value]
  for (i = 1; i <= count; i++) printf "%s,%.15g\n", order[i], sum[order[i]]
}
