"""The manual's page on clusters, with its very scripts and queries, and the tables that `export` writes."""

import gzip
import json
import re
import shutil

import duckdb
from cluster import PAGE, QUESTIONS, SCRIPTS, make_history, submit, views_for
from support import PYTHON, SHIM, TOOL, run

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
