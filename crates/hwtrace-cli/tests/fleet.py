#!/usr/bin/env python3
"""Run the query of "Many machines" in docs/exports.md, and hold its weights to those of `report`.

    fleet.py [--spark] HWTRACE FILE SYMFS [FILE SYMFS]...

It needs `pip install duckdb`, and for --spark also pyspark and Java.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb

hwtrace, *inputs = [Path(word).resolve() for word in sys.argv[1:] if word != "--spark"]
page = (Path(__file__).resolve().parents[3] / "docs/exports.md").read_text()
section = page.split("### Many machines")[1].split("\n## ")[0]
query = re.search(r"```sql\n(.*?);\n```", section, re.DOTALL)[1]
views = dict(re.findall(r"^\| (\w+) \| `(create .*);` \|$", section, re.MULTILINE))
scratch = tempfile.TemporaryDirectory()
os.chdir(scratch.name)
os.mkdir("fleet")

reported = Counter()
for number, (data, symfs) in enumerate(zip(inputs[::2], inputs[1::2])):
    def run(*words):
        return subprocess.run([hwtrace, *words, data, "--symfs", symfs], capture_output=True, check=True).stdout

    run("export", "--to", "parquet", "-o", f"fleet/{number}.parquet")
    for row in map(json.loads, run("report", "--by", "function", "--format", "jsonl").splitlines()):
        if "symbol" in row:
            reported[row["dso"], row["symbol"]] += row.get("period", row.get("instructions", row.get("samples")))

duckdb.sql(views["DuckDB"])
rows = duckdb.sql(query).fetchall()
queried = Counter()
for _, dso, symbol, weight, *_ in rows:
    queried[dso, symbol] += weight
assert rows and queried == reported, (queried - reported, reported - queried)
hosts = duckdb.sql("select count(distinct host) from fleet").fetchall()[0][0]
print(f"DuckDB {duckdb.__version__}: {len(rows)} functions on {hosts} hosts, as `report` has them")

if "--spark" in sys.argv:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    spark.sql(views["Spark"])
    assert [tuple(row) for row in spark.sql(query).collect()] == rows
    print(f"Spark {spark.version}: the same rows, in the same order")
