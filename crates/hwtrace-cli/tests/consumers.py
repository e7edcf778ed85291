#!/usr/bin/env python3
"""Open each export with its real consumer, and hold its totals to those of `script`.

    consumers.py HWTRACE FILE SYMFS [BINARY]

BINARY is a recorded path, for `bolt` and `autofdo`. It needs `pip install duckdb pyarrow perfetto`,
and Debian's golang-go, bolt-19 and autofdo.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pyarrow.parquet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

NEAR_BRANCHES = {"conditional", "jump", "indirect-jump", "call", "indirect-call", "return"}
BOLT = Path("/usr/lib/llvm-19/bin")

hwtrace, data, symfs, *binary = sys.argv[1:]
scratch = tempfile.TemporaryDirectory()


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def export(to, *options):
    path = Path(scratch.name, to)
    run(hwtrace, "export", data, "--symfs", symfs, "--to", to, "-o", path, *options)
    return path


def check_parquet(rows):
    path = export("parquet")
    table = pyarrow.parquet.read_table(path).to_pylist()
    assert len(table) == len(rows)
    for got, want in zip(table, rows):
        for key in got.keys() - {"host", "recording", "link_address", "build_id", "stack"}:
            value = want.get(key)
            if want["kind"] == "branch":
                value = None if value == "0x0" else bool(value) if key == "stops" else value
            is_hex = isinstance(value, str) and isinstance(got[key], int)
            assert got[key] == (int(value, 16) if is_hex else value), (key, got, want)
        assert len(got["stack"] or []) == len(want.get("stack", []))
    totals = duckdb.sql(f"select count(*), sum(ip), sum(total_latency) from read_parquet('{path}')").fetchall()[0]
    ips = sum(int(row.get("ip", "0"), 16) for row in rows)
    assert [total or 0 for total in totals] == [len(rows), ips, sum(row.get("total_latency", 0) for row in rows)]
    return f"{len(rows)} rows"


def is_flow(rows):
    return any(row.get("instructions") for row in rows)


def total_weight(rows):
    if is_flow(rows):
        return sum(row.get("instructions", 0) for row in rows)
    return sum(row.get("period", row["kind"] in ("spe", "sample")) for row in rows)


def check_stacks(rows):
    total = total_weight(rows)
    assert sum(int(line.split()[-1]) for line in export("folded").open()) == total
    titles = [title.text for title in ElementTree.parse(export("flamegraph")).findall(".//{*}title")]
    assert any(title.startswith(f"all ({total:,} ") for title in titles), total
    return f"{total} in all"


def check_pprof(rows):
    path, totals = export("pprof"), {"": total_weight(rows)}
    if rows[0]["kind"] == "spe":
        totals["total_latency"] = sum(row.get("total_latency", 0) for row in rows)
    for value, total in totals.items():
        text = run("go", "tool", "pprof", "-top", "-unit=ns", f"-sample_index={value}", path)
        assert int(re.search(r"of (\d+)\w* total", text)[1]) == total, (total, text)
    return f"{list(totals.values())} in all"


def check_perfetto(rows):
    return check_slices(rows) if is_flow(rows) else check_timeline(rows)


def check_timeline(rows):
    """Each sample has its time, thread and stack, and each SPE record its time, function and latency."""
    interned, samples, operations = {}, [], []
    for packet in Trace.FromString(export("perfetto").read_bytes()).packet:
        for field, entries in packet.interned_data.ListFields():
            interned |= {(packet.trusted_packet_sequence_id, field.name, it.iid): it for it in entries}

        def get(table, iid):
            return interned[packet.trusted_packet_sequence_id, table, iid]

        if packet.HasField("perf_sample"):
            frames = [get("frames", iid) for iid in get("callstacks", packet.perf_sample.callstack_iid).frame_ids]
            names = [get("function_names", it.function_name_id).str.decode() for it in reversed(frames)]
            samples.append((packet.timestamp, packet.perf_sample.tid, [it for it in names if it[0] != "["]))
        arguments = {get("debug_annotation_names", it.name_iid).name: it for it in packet.track_event.debug_annotations}
        if "total_latency" in arguments:
            name = get("event_names", packet.track_event.name_iid).name
            operations.append((packet.timestamp, None if name[0] == "[" else name, arguments["total_latency"].uint_value))
    stacks = [(row, row.get("stack", [row])) for row in rows if row["kind"] == "sample"]
    assert samples == [(row["time"], row["tid"], [it["symbol"] for it in stack if "symbol" in it]) for row, stack in stacks]
    assert operations == [(row["time"], row.get("symbol"), row["total_latency"]) for row in rows if row["kind"] == "spe"]
    return f"{len(samples)} samples, {len(operations)} operations"


def check_slices(rows):
    """Slices nest and never step back, each call has one, and each gap has a mark."""
    names, depths, clocks, slices, marks = {}, {}, Counter(), Counter(), 0
    for packet in Trace.FromString(export("perfetto").read_bytes()).packet:
        names |= {name.iid: name.name for name in packet.interned_data.event_names}
        if packet.HasField("track_descriptor"):
            depths.setdefault(packet.track_descriptor.uuid, 0)
        event, track = packet.track_event, packet.track_event.track_uuid
        marks += event.type == TrackEvent.TYPE_INSTANT
        if step := {TrackEvent.TYPE_SLICE_BEGIN: 1, TrackEvent.TYPE_SLICE_END: -1}.get(event.type):
            assert packet.timestamp >= clocks[track] and depths[track] + step >= 0
            clocks[track], depths[track] = packet.timestamp, depths[track] + step
            slices.update([names[event.name_iid]] if step > 0 else [])
    assert not any(depths.values()) and marks == sum(row["kind"] == "gap" for row in rows)
    calls = [row for row in rows if row.get("type") in ("call", "indirect-call")]
    # A call of the next instruction only reads its own address.
    calls = Counter(row.get("target_symbol") for row in calls if int(row["target"], 16) != int(row["ip"], 16) + 5)
    del calls[None]
    assert calls and calls <= slices, calls - slices
    extra = slices - calls
    return f"{calls.total()} calls, {marks} gaps; {extra.total()} other slices, most of {extra.most_common(4)}"


def check_bolt(rows):
    return check_samples(rows) if rows[0]["kind"] == "sample" else check_branches(rows)


def check_samples(rows):
    """BOLT finds the busiest function, and each local one, by the name that it is given."""
    path = export("bolt", "--dso", binary[0])
    header, *lines = map(str.split, path.open())
    functions = Counter()
    for _, name, _, count in lines:
        functions[name] += int(count)
    samples = sum(row.get("dso") == binary[0] and "symbol" in row for row in rows)
    assert header[0] == "no_lbr" and functions.total() == samples
    log = run(BOLT / "llvm-bolt", symfs + binary[0], f"--data={path}", "--print-cfg", "-o", Path(scratch.name, "bolted"))
    found = set(re.findall(r'^Binary Function "([^"(]+)', log, re.MULTILINE))
    assert {name for name in functions if "/" in name} | {max(functions, key=functions.get)} <= found, (functions, found)
    return f"{samples} samples in {len(functions)} functions"


def check_branches(rows):
    path, fdata = export("bolt", "--dso", binary[0]), Path(scratch.name, "fdata")
    ours = Counter()
    for kind, start, _, count, *_ in map(str.split, path.open()):
        ours[kind] += int(count) * (start != "X:0")
    own = [row for row in rows if row.get("dso") == binary[0]]
    branches = sum(row.get("op") == "branch" or row.get("type") in NEAR_BRANCHES for row in own)
    assert ours["B"] == branches, (ours, branches)
    log = run(BOLT / "perf2bolt", "--pa", "-p", path, "-o", fdata, symfs + binary[0])
    assert fdata.read_text() and re.search(r"mismatching disassembled function contents: 0\b", log), log
    return f"{branches} branches; " + "; ".join(re.findall(r"PERF2BOLT: (.*(?:traces|wrote).*)", log))


def check_autofdo(rows):
    path, profile = export("autofdo", "--dso", binary[0]), Path(scratch.name, "profile")
    lines = path.read_text().splitlines()
    sampled = sum(int(line.split(":")[1]) for line in lines if re.fullmatch(r"\w+:\d+", line))
    assert sampled == sum(row.get("dso") == binary[0] and row["kind"] in ("spe", "sample") for row in rows)
    options = [f"--use_lbr={lines[0] != '0'}".lower(), f"--profile={path}", f"--out={profile}"]
    run("create_llvm_prof", "--profiler=text", "--format=text", f"--binary={symfs}{binary[0]}", *options)
    if re.search(r"Version: +5", run("readelf", "--debug-dump=info", "--dwarf-depth=1", symfs + binary[0])):
        return f"{sampled} samples were read, but AutoFDO 0.19 finds no lines in DWARF 5"
    functions = re.findall(r"^(\S+):(\d+):\d+$", profile.read_text(errors="replace"), re.MULTILINE)
    assert {name for name, _ in functions} & {row.get("symbol") for row in rows}
    return f"{sampled} samples; {len(functions)} functions, such as {functions[0]}"


rows = [json.loads(line) for line in run(hwtrace, "script", data, "--symfs", symfs, "--format", "jsonl").splitlines()]
for check in [check_parquet, check_stacks, check_pprof, check_perfetto] + [check_bolt, check_autofdo] * len(binary):
    print(f"{check.__name__}: {check(rows)}")
