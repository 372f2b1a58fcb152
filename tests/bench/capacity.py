"""The capacity units that DynamoDB would charge, worked out from requests and replies.

A write is charged by the larger of the item before and after it, so the meter keeps its own copy of the table.
Where DynamoDB's documentation leaves room, it takes the dearer reading.
"""

import base64
import math
import re
from typing import Any

Json = dict[str, Any]

WRITE_BYTES = 1024
READ_BYTES = 4096
ASSIGNMENT = re.compile(r"(#?\w+)\s*(?:=[^,:]*)?\s(:\w+)")
REMOVAL = re.compile(r"REMOVE ((?:#?\w+,\s*)*#?\w+)")


def value_size(value: Json) -> int:
    [(kind, content)] = value.items()
    match kind:
        case "S":
            return len(content.encode())
        case "B":
            return len(base64.b64decode(content))
        case "N":
            return math.ceil(len(content) / 2) + 1
        case "M":
            return 3 + len(content) + item_size(content)
        case "L":
            return 3 + len(content) + sum(map(value_size, content))
        case "SS" | "NS" | "BS":
            return sum(value_size({kind[0]: member}) for member in content)
    return 1


def item_size(item: Json) -> int:
    return sum(len(name.encode()) + value_size(value) for name, value in item.items())


def units(size: int, unit: int) -> int:
    return max(1, math.ceil(size / unit))


def read_units(request: Json, *items: Json) -> float:
    return units(sum(map(item_size, items)), READ_BYTES) * (1 if request.get("ConsistentRead") else 0.5)


def updated(item: Json, update: Json) -> Json:
    """Applies an update expression closely enough to know the item's size and index keys."""
    names, expression = update.get("ExpressionAttributeNames", {}), update["UpdateExpression"]
    values = update.get("ExpressionAttributeValues", {})
    changed = {names.get(name, name): values[value] for name, value in ASSIGNMENT.findall(expression)}
    removed = {names.get(name, name) for clause in REMOVAL.findall(expression) for name in re.findall(r"#?\w+", clause)}
    return {name: value for name, value in (item | update["Key"] | changed).items() if name not in removed}


class Meter:
    def __init__(self, table: Json) -> None:
        """`table` is the template's properties of it."""
        self._table = table
        self._items: dict[str, Json] = {}

    def charge(self, operation: str, request: Json, reply: Json) -> tuple[float, float]:
        """Read and write units. A write whose condition fails is charged, but changes nothing."""
        applied = "__type" not in reply
        match operation:
            case "GetItem":
                return read_units(request, reply.get("Item", {})), 0
            case "Query":
                return read_units(request, *reply.get("Items", [])), 0
            case "BatchGetItem":
                [(table, wanted)] = request["RequestItems"].items()
                found = reply.get("Responses", {}).get(table, [])
                return sum(read_units(wanted, item) for item in found + [{}] * (len(wanted["Keys"]) - len(found))), 0
            case "PutItem" | "UpdateItem" | "DeleteItem":
                result = reply.get("Attributes") if request.get("ReturnValues") == "ALL_NEW" else None
                return 0, self._write(operation, request, applied, result=result)
            case "BatchWriteItem":
                [writes] = request["RequestItems"].values()
                return 0, sum(self._write(kind, write, applied) for each in writes for kind, write in each.items())
            case "TransactWriteItems":
                writes = request["TransactItems"]
                return 0, sum(self._write(kind, write, applied, 2) for each in writes for kind, write in each.items())
            case "DescribeEndpoints":
                return 0, 0
        raise NotImplementedError(f"no price for DynamoDB's {operation}")

    def _write(self, kind: str, write: Json, applied: bool, factor: int = 1, result: Json | None = None) -> int:
        key = str(self._key(self._table, write.get("Item") or write["Key"]))
        before = after = self._items.get(key, {})
        if kind.startswith("Put"):
            after = write["Item"]
        elif kind.startswith("Update"):
            after = result or updated(before, write)
        elif kind.startswith("Delete"):
            after = {}
        charged = factor * units(max(item_size(before), item_size(after)), WRITE_BYTES)
        if applied:
            self._items[key] = after
            for indexes, times in ("LocalSecondaryIndexes", factor), ("GlobalSecondaryIndexes", 1):
                charged += times * sum(self._index(index, before, after) for index in self._table.get(indexes, []))
        return charged

    def _index(self, index: Json, before: Json, after: Json) -> int:
        """An entry that moves is deleted and written again."""
        old, new = self._entry(index, before), self._entry(index, after)
        if old == new:
            return 0
        sizes = [units(item_size(entry), WRITE_BYTES) for entry in (old, new) if entry]
        return max(sizes) if self._key(index, old) == self._key(index, new) else sum(sizes)

    def _entry(self, index: Json, item: Json) -> Json:
        if len(self._key(index, item)) < len(index["KeySchema"]):
            return {}
        if index["Projection"]["ProjectionType"] == "KEYS_ONLY":
            return self._key(self._table, item) | self._key(index, item)
        return item

    @staticmethod
    def _key(keyed: Json, item: Json) -> Json:
        return {name: item[name] for part in keyed["KeySchema"] if (name := part["AttributeName"]) in item}
