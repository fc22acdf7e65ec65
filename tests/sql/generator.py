"""Draws queries on the tables a, b and c of tables.py. Each has one right answer, whatever the order of its input."""

from itertools import count
from random import Random
from typing import NamedTuple

TABLE = {
    **dict.fromkeys(["id", "small", "big"], "integer"),
    "price": "decimal",
    "ratio": "real",
    "word": "text",
    "born": "date",
    "moment": "instant",
    "flag": "boolean",
    "items": "list",
    "point": "struct",
    "token": "uuid",
}
NUMBERS = ("integer", "decimal", "real")
# For each type, expressions of a column, with their own types.
EXPRESSIONS = {
    "integer": [
        ("{} % 3", "integer"),
        ("{} / 2", "real"),
        ("coalesce({}, 0)", "integer"),
        ("nullif({}, 1)", "integer"),
    ],
    "decimal": [("{} + 1", "decimal"), ("{} > 0.35", "boolean"), ("floor({})::bigint", "integer")],
    "real": [("-{}", "real"), ("isnan({})", "boolean"), ("{} >= 0.5", "boolean"), ("[{}]", "reals")],
    "text": [("lower({})", "text"), ("length({})", "integer"), ("{} || 'a'", "text"), ("{} like 'a%'", "boolean")],
    "date": [("{} + 1", "date"), ("{}::timestamptz", "instant"), ("day({})", "integer")],
    "instant": [("{}::date", "date"), ("hour({})", "integer"), ("date_trunc('day', {})", "instant")],
    "boolean": [("not {}", "boolean"), ("case when {} then 'a' end", "text")],
    "list": [("len({})", "integer"), ("{}[1]", "integer"), ("unnest({})", "integer")],
    "struct": [("{}.x", "real"), ("{}.tag", "text")],
}
CONSTANTS = {
    "integer": ["1", "2", "0.5"],
    "decimal": ["0.35", "1", "0.5::double"],
    "real": ["0", "0.5", "'nan'::double"],
    "text": ["'a'", "'it''s'"],
    "date": ["'2031-03-30'", "timestamp '2031-03-29 12:00'"],
    "instant": ["'2031-03-30 01:00'", "date '2031-03-30'"],
    "boolean": ["true"],
}
# Values that depend on the order of adding are only shown, and never compared by the query.
ROUNDED = "rounded"


class Relation(NamedTuple):
    sql: str
    columns: dict


class Generator:
    def __init__(self, seed):
        self.random = Random(seed)
        self.numbers = count()

    def query(self):
        """Give its text, and whether its rows have an order."""
        rows = self.relation(self.random.randint(1, 3))
        if self.random.random() < 0.6:
            return rows.sql, False
        exact = self.exact(rows)
        return f"select {', '.join(exact)} from ({rows.sql}) order by {self.total_order(exact)}", True

    def relation(self, depth):
        if depth == 0:
            return self.table()
        forms = [self.filtered, self.projected, self.joined, self.joined, self.grouped, self.grouped, self.windowed]
        forms += [self.distinct, self.combined, self.correlated, self.correlated, self.limited, self.reused]
        return self.random.choice(forms)(self.relation(depth - 1), depth - 1)

    def select(self, items, rest):
        """`items` has expressions with their types."""
        named = {f"v{next(self.numbers)}": item for item in items}
        listed = ", ".join(f"{sql} as {name}" for name, (sql, _) in named.items())
        return Relation(f"select {listed} {rest}", {name: kind for name, (_, kind) in named.items()})

    def exact(self, rows, kinds=None):
        return [name for name, kind in rows.columns.items() if kind != ROUNDED and (kinds is None or kind in kinds)]

    def some(self, rows, least, most):
        names = self.exact(rows)
        return self.random.sample(names, min(len(names), self.random.randint(least, most)))

    def own(self, rows, names=None):
        return [(name, rows.columns[name]) for name in (rows.columns if names is None else names)]

    def table(self):
        names = ["small", *self.random.sample(list(TABLE), self.random.randint(2, 6))]
        return self.select([(name, TABLE[name]) for name in names], f"from {self.random.choice('aabbc')}")

    def total_order(self, names):
        ways = ["", "desc", "nulls first", "desc nulls last"]
        return ", ".join(f"{name} {self.random.choice(ways)}" for name in self.random.sample(names, len(names)))

    def condition(self, rows):
        (name,) = self.some(rows, 1, 1)
        constants = CONSTANTS.get(rows.columns[name])
        if not constants or self.random.random() < 0.2:
            return f"{name} is {self.random.choice(['not', 'not', ''])} null"
        if self.random.random() < 0.2:
            return f"{name} {self.random.choice(['in', 'not in'])} ({', '.join(constants)})"
        return f"{name} {self.random.choice(['=', '!=', '<', '>=', '>='])} {self.random.choice(constants)}"

    def comparison(self, left, right, operators):
        def are_comparable(one, other):
            kinds = {left.columns[one], right.columns[other]}
            return len(kinds) == 1 or kinds <= set(NUMBERS) or kinds == {"date", "instant"}

        pairs = [(one, other) for one in self.exact(left) for other in self.exact(right) if are_comparable(one, other)]
        if not pairs:
            return f"({self.exact(left)[0]} is null)", "=", f"({self.exact(right)[0]} is null)"
        one, other = self.random.choice(pairs)
        return one, self.random.choice(operators), other

    def match(self, left, right):
        equalities = self.random.choice([0, 1, 1, 1, 1, 2])
        parts = [self.comparison(left, right, ["=", "=", "is not distinct from"]) for _ in range(equalities)]
        if not parts or self.random.random() < 0.25:
            parts.append(self.comparison(left, right, ["<", "!=", ">="]))
        return " and ".join(map(" ".join, parts))

    def filtered(self, rows, _):
        condition = self.random.choice([" and ", " or "]).join(
            self.condition(rows) for _ in range(self.random.randint(1, 2))
        )
        return self.select(self.own(rows), f"from ({rows.sql}) where {condition}")

    def projected(self, rows, _):
        items = self.own(rows, self.some(rows, 1, 3))
        for name in self.exact(rows, EXPRESSIONS)[:3]:
            template, kind = self.random.choice(EXPRESSIONS[rows.columns[name]])
            items.append((template.format(name), kind))
        return self.select(items, f"from ({rows.sql})")

    def joined(self, left, depth):
        right = self.relation(min(depth, 1))
        kind = self.random.choice(["inner", "inner", "left", "right", "full", "semi", "anti"])
        items = self.own(left, self.some(left, 2, 4))
        if kind not in ("semi", "anti"):
            items += self.own(right, self.some(right, 1, 3))
        return self.select(items, f"from ({left.sql}) {kind} join ({right.sql}) on {self.match(left, right)}")

    def aggregate(self, rows):
        (name,) = self.some(rows, 1, 1)
        kind = rows.columns[name]
        choices = [("count(*)", "integer"), (f"count({name})", "integer"), (f"count(distinct {name})", "integer")]
        choices += [(f"min({name})", kind), (f"max({name}) filter ({self.condition(rows)})", kind)]
        if kind in NUMBERS:
            choices += [(f"sum({name})", kind), (f"avg({name})", ROUNDED), (f"sum(distinct {name})", kind)] * 2
        if kind in ("integer", "decimal"):
            choices += [(f"stddev_pop({name} % 7)", ROUNDED), (f"median({name})", ROUNDED)]
        if kind == "text":
            choices += [(f"string_agg({name}, '|' order by {name})", kind)] * 2
        return self.random.choice(choices)

    def grouped(self, rows, _):
        keys = self.some(rows, 0, 3)
        items = [*self.own(rows, keys), *(self.aggregate(rows) for _ in range(self.random.randint(0, 3)))]
        items.append(("count(*)", "integer"))
        listed = ", ".join(keys)
        clause = f"group by {listed}" if keys else ""
        if keys and self.random.random() < 0.4:
            sets = f"grouping sets (({listed}), ({keys[0]}), ({keys[-1]}))"
            clause = f"group by {self.random.choice([f'rollup ({listed})', f'cube ({listed})', sets])}"
            items.append((f"grouping({keys[0]})", "integer"))
        return self.select(items, f"from ({rows.sql}) {clause} {self.random.choice(['', '', 'having count(*) > 1'])}")

    def windowed(self, rows, _):
        names = self.exact(rows)
        items = self.own(rows, names)
        for _ in range(self.random.randint(1, 2)):
            partition = ", ".join(self.some(rows, 0, 2))
            partition = partition and f"partition by {partition}"
            by_some = f"order by {self.total_order(self.some(rows, 1, 2))}"
            functions = [
                (f"rank() over ({partition} {by_some})", "integer"),
                (f"count({names[0]}) over ({partition} {by_some})", "integer"),
                (f"max({names[-1]}) over ({partition})", rows.columns[names[-1]]),
            ]
            # Equal rows are told apart only by their numbers, so a second such window could number them otherwise.
            if len(items) == len(names):
                by_all = f"order by {self.total_order(names)}"
                functions.append((f"row_number() over ({partition} {by_all})", "integer"))
                functions.append((f"lag({names[0]}) over ({partition} {by_all})", rows.columns[names[0]]))
            items.append(self.random.choice(functions))
        return self.select(items, f"from ({rows.sql})")

    def distinct(self, rows, _):
        names = self.some(rows, 1, 3)
        if self.random.random() < 0.6:
            return self.select(self.own(rows, names), f"from (select distinct {', '.join(names)} from ({rows.sql}))")
        inner = f"select distinct on ({names[0]}) * from ({rows.sql}) order by {self.total_order(names)}"
        return self.select(self.own(rows, names), f"from ({inner})")

    def combined(self, left, _):
        names = [name for name in self.some(left, 1, 3) if left.columns[name] in TABLE.values()] or ["1"]
        kinds = [left.columns.get(name, "integer") for name in names]
        others = [self.random.choice([name for name in TABLE if TABLE[name] == kind]) for kind in kinds]
        first = self.select(list(zip(names, kinds, strict=True)), f"from ({left.sql})")
        second = f"select {', '.join(others)} from {self.random.choice('abc')}"
        operator = self.random.choice(
            ["union", "union all", "union all", "intersect", "except", "intersect all", "except all"]
        )
        return self.select(self.own(first), f"from (({first.sql}) {operator} ({second}))")

    def correlated(self, rows, depth):
        inner = self.relation(min(depth, 1))
        where = f"where {self.match(rows, inner)}" if self.random.random() < 0.7 else ""
        origin = f"from ({inner.sql}) {where}"
        one, operator, other = self.comparison(rows, inner, ["in", "not in", "> any", "<= all"])
        value, kind = self.aggregate(inner)
        tests = [f"exists (select 1 {origin})", f"not exists (select 1 {origin})"]
        if operator != "=":
            tests += [f"{one} {operator} (select {other} {origin})"] * 2
        test = self.random.choice(tests)
        form = self.random.choice(["filter", "flag", "value"])
        if form == "filter":
            return self.select(self.own(rows), f"from ({rows.sql}) where {test}")
        added = (test, "boolean") if form == "flag" else (f"(select {value} {origin})", kind)
        return self.select([*self.own(rows), added], f"from ({rows.sql})")

    def limited(self, rows, _):
        names = self.exact(rows)
        limit = self.random.choice(["limit 0", "limit 3", "limit 10 offset 2", "offset 5", "limit 200000 offset 1"])
        return self.select(self.own(rows, names), f"from ({rows.sql}) order by {self.total_order(names)} {limit}")

    def reused(self, rows, _):
        name = f"common{next(self.numbers)}"
        groups = self.grouped(Relation(f"from {name}", rows.columns), 0)
        items = [*self.own(rows, self.some(rows, 1, 3)), *self.own(groups)]
        joined = self.select(items, f"from {name} left join ({groups.sql}) on {self.match(rows, groups)}")
        return Relation(f"with {name} as materialized ({rows.sql}) {joined.sql}", joined.columns)
