"""The manual's page on clusters, with its very scripts and queries, and the tables that `export` writes."""

import gzip
import json
import random
import re
import shutil
import subprocess

import duckdb
from cluster import PAGE, QUESTIONS, SCRIPTS, make_history, submit, views_for
from support import PYTHON, ROOT, SHIM, TOOL, run

TABLES = ("processes", "libraries", "findings")


def rows(directory, table):
    parts = sorted((directory / table).iterdir())
    return [json.loads(line) for part in parts for line in gzip.decompress(part.read_bytes()).splitlines()]


def answers():
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for statement in views_for("DuckDB"):
        database.execute(statement)
    return [[row[:3] for row in database.execute(query).fetchall()] for query in QUESTIONS]


def leave_a_log(logs, **variables):
    run(PYTHON, "-c", "import _sqlite3", check=True, LD_PRELOAD=SHIM, TORCHGUARD_LOG_DIR=logs, **variables)


def test_the_first_script_names_the_rank_that_failed(tmp_path):
    done = submit(tmp_path, SCRIPTS[0], 5, ["aa", "aa", None, "aa"])
    assert done.returncode == 1
    assert re.match(r"verdict: +rank 2 on node1 failed: .*5/2/libnccl.so.2 is empty", done.stdout)


def test_duckdb_answers_the_questions_and_the_page_has_each_column(tmp_path, monkeypatch):
    expected = make_history(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert answers() == expected

    named = set(re.findall(r"`(\w+)`", PAGE.partition("### Columns")[2]))
    for table in TABLES:
        assert len(list((tmp_path / "tables" / table).iterdir())) == 6
        (shape,) = {
            tuple((name, type(value)) for name, value in row.items())
            for row in rows(tmp_path / "tables", table)
        }
        assert {name for name, _ in shape} <= named
    processes = rows(tmp_path / "tables", "processes")
    assert sorted(row["role"] for row in processes) == ["rank"] * 12 + ["worker"] * 11
    workers = {row["process"] for row in processes if row["forked"]}
    theirs = {row["name"] for row in rows(tmp_path / "tables", "libraries") if row["process"] in workers}
    assert "libsqlite3.so.0" in theirs and "libc.so.6" not in theirs


def test_the_queries_work_before_there_is_any_rank_or_finding(tmp_path, monkeypatch):
    leave_a_log(tmp_path / "logs")
    run(TOOL, "export", "--to", "tables", "logs", cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path)
    assert answers() == [[], [], []]
    assert [(row["role"], row["rank"], row["job"]) for row in rows(tmp_path / "tables", "processes")] == [
        ("other", None, "")
    ]


def test_exporting_again_adds_no_row(tmp_path):
    logs, tables = tmp_path / "logs", tmp_path / "tables"

    def jobs_after(*arguments):
        run(TOOL, "export", "--to", tables, *arguments, check=True)
        assert len({len(list((tables / table).iterdir())) for table in TABLES}) == 1
        return sorted(row["job"] for row in rows(tables, "processes"))

    leave_a_log(logs, SLURM_JOB_ID=1)
    assert jobs_after(logs) == ["1"]
    leave_a_log(logs, PBS_JOBID="2.head")
    assert jobs_after(logs) == ["1", "2.head"]
    copy = shutil.copytree(logs, tmp_path / "copy")
    run("gzip", "-r", copy, check=True)
    assert jobs_after(copy) == jobs_after(*logs.iterdir(), copy) == jobs_after(tmp_path) == ["1", "2.head"]


def sorted_rows(tables):
    return [sorted(map(json.dumps, rows(tables, table))) for table in TABLES]


def test_exports_that_overlap_in_any_way_give_the_tables_of_one(tmp_path):
    for job in range(6):
        leave_a_log(tmp_path / "logs", SLURM_JOB_ID=job)
    logs = sorted((tmp_path / "logs").iterdir())
    run(TOOL, "export", "--to", tmp_path / "once", *logs, check=True)
    chooser = random.Random(1)
    choices = [logs[3:], logs[:4], *(chooser.sample(logs, chooser.randint(1, 5)) for _ in range(6))]
    for some in choices:
        run(TOOL, "export", "--to", tmp_path / "in-turn", *some, check=True)
    together = [subprocess.Popen([TOOL, "export", "--to", tmp_path / "together", *some]) for some in choices]
    assert [export.wait() for export in together] == [0] * len(choices)
    assert (
        sorted_rows(tmp_path / "in-turn")
        == sorted_rows(tmp_path / "together")
        == sorted_rows(tmp_path / "once")
    )


def test_the_tables_of_the_last_release_open_and_take_more_exports(tmp_path, monkeypatch):
    sample = ROOT / "tests/samples/format-1-6e9773f"
    tables = shutil.copytree(sample / "tables", tmp_path / "tables")
    monkeypatch.chdir(tmp_path)
    expected = [[], [], [("version-mismatch", "/srv/app/env/lib/python3.11/site-packages/ops/libops.so", 1)]]
    assert answers() == expected
    before = {table: rows(tables, table) for table in TABLES}
    for logs in (sample / "brief-job/rank-1.jsonl", sample / "brief-job"):
        run(TOOL, "export", "--to", tables, logs, check=True)
        assert answers() == expected
        for table, old in before.items():
            assert sorted((row["process"], *row) for row in rows(tables, table)) == sorted(
                (row["process"], *row) for row in old
            )


def test_an_earlier_part_that_is_damaged_is_named_and_kept(tmp_path):
    sample = ROOT / "tests/samples/format-1-6e9773f"
    (part,) = shutil.copytree(sample / "tables", tmp_path / "tables").glob("processes/*")
    part.write_bytes(damaged := part.read_bytes()[:-20])
    done = run(TOOL, "export", "--to", tmp_path / "tables", sample / "brief-job")
    assert done.returncode == 1 and f"{part} is damaged" in done.stderr
    assert part.read_bytes() == damaged


def test_what_cannot_be_read_or_written_is_said(tmp_path):
    leave_a_log(tmp_path / "logs")
    (tmp_path / "logs/other.jsonl").write_text("damaged\n")
    done = run(TOOL, "export", "--to", "tables", "logs", cwd=tmp_path)
    assert done.returncode == 1 and "other.jsonl is not a torchguard log" in done.stderr
    assert len(rows(tmp_path / "tables", "processes")) == 1

    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/findings").write_text("")
    done = run(TOOL, "export", "--to", "blocked", "logs", cwd=tmp_path)
    assert done.returncode == 2 and "cannot write blocked/findings/" in done.stderr
    assert not list(tmp_path.glob("blocked/*/*"))
