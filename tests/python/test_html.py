"""The HTML report in a real browser."""

import html
import json
import re

from support import PYTHON, SHIM, TOOL, library, run, tls_library

USE_THE_PAGE = """<script>
const search = document.getElementById("search");
const visible = () => [...document.querySelectorAll("#tree div")].filter((row) => row.offsetHeight).map((row) => row.firstChild.textContent);
const all = visible();
search.value = "LIBHOG";
search.dispatchEvent(new Event("input"));
const width = (selector) => [...document.querySelectorAll(selector)].map((part) => part.offsetWidth);
document.title = JSON.stringify({
  all, found: visible(), tls: width("#tls span"), bars: width("#times i"), injected: window.injected || false,
  headings: [...document.querySelectorAll("h2")].map((h) => h.textContent), finding: document.querySelector(".finding").innerText,
  requests: performance.getEntriesByType("resource").length,
});
</script></body>"""

LOOK_AT_THE_GRID = """<script>
const squares = [...document.querySelectorAll("#grid .rank")];
const square = (rank) => document.querySelector(`[data-rank="${rank}"]`);
const box = (element) => element.getBoundingClientRect();
document.title = JSON.stringify({
  count: squares.length, places: new Set(squares.map((one) => `${box(one).x} ${box(one).y}`)).size,
  smallest: Math.min(...squares.map((one) => Math.min(box(one).width, box(one).height))),
  bottom: box(document.getElementById("grid")).bottom, overflows: document.body.scrollWidth > innerWidth,
  colours: Object.fromEntries([0, 1, 5, 9, 517, 1023].map((rank) => [rank, getComputedStyle(square(rank)).backgroundColor])),
  host: square(517).closest(".host").firstChild.textContent, title: square(517).title, mark: square(9).textContent,
  legend: document.getElementById("legend").innerText, verdict: document.getElementById("verdict").innerText,
  injected: window.injected || false,
});
</script></body>"""


def in_the_browser(directory, logs, script):
    """What the script made the page's title, and the whole page."""
    page = directory / "report.html"
    page.write_text(run(TOOL, "explain", "--format", "html", logs).stdout.replace("</body>", script))
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--window-size=1280,1000",
        "--dump-dom",
    ]
    dom = run(*browser, page.as_uri(), check=True, HOME=directory).stdout
    return json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1])), dom


def test_the_report_works_offline_and_names_stay_text(tmp_path):
    hog = tls_library(tmp_path / "libhog.so", 1600)
    victim = tls_library(tmp_path / "<img src=x onerror='injected=1'>" / "libvictim.so", 400)
    program = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    run(PYTHON, "-c", program, hog, victim, LD_PRELOAD=SHIM, TORCHGUARD_LOG_DIR=tmp_path / "logs")
    seen, dom = in_the_browser(tmp_path, tmp_path / "logs", USE_THE_PAGE)
    assert seen["headings"] == ["Findings", "Run", "Load tree", "Static TLS surplus", "Slowest loads"]
    assert "libvictim.so needs 400 bytes" in seen["finding"]
    assert len(seen["all"]) > 5 and len(seen["found"]) == 3 and seen["found"][-1] == "libhog.so"
    assert seen["tls"][0] > 10 * seen["tls"][1] > 0
    assert seen["bars"] == sorted(seen["bars"], reverse=True) and seen["bars"][0] > 100
    assert not seen["injected"] and "<img" not in dom and seen["requests"] == 0


def test_a_job_of_1024_ranks_is_a_grid_on_one_screen(tmp_path):
    def real_log(name, source, signal):
        program = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]); os.kill(os.getpid(), int(sys.argv[2]))"
        command = [PYTHON, "-c", program, library(tmp_path / name / "libnccl.so.2", source), signal]
        run(TOOL, "run", "--", *command, TORCHGUARD_LOG_DIR=tmp_path / name)
        first, rest = next((tmp_path / name).glob("*.jsonl")).read_text().split("\n", 1)
        return json.loads(first), rest

    stopped = real_log("stopped", "int a;", 15)
    unusual = {
        5: real_log("finished", "int a;", 0),
        9: real_log("odd", "int b, c;", 15),
        517: real_log("killed", "int a;", 9),
    }
    (tmp_path / "job").mkdir()
    for rank in range(1023):
        process, rest = unusual.get(rank, stopped)
        host = "<img src=x onerror='injected=1'>" if rank // 8 == 3 else f"node{rank // 8:03}"
        own = {
            **process,
            "rank": rank,
            "rank_from": "RANK",
            "world_size": 1024,
            "host": host,
            "pid": 1000 + rank,
        }
        (tmp_path / f"job/{rank}.jsonl").write_text(json.dumps(own) + "\n" + rest)

    seen, dom = in_the_browser(tmp_path, tmp_path / "job", LOOK_AT_THE_GRID)
    assert seen["verdict"].startswith("rank 517 on node064 failed: killed by SIGKILL")
    assert seen["count"] == seen["places"] == 1024 and seen["smallest"] >= 12
    assert seen["bottom"] < 1000 and not seen["overflows"]
    assert seen["colours"]["0"] == seen["colours"]["1"] and len(set(seen["colours"].values())) == 5
    assert (seen["host"], seen["title"], seen["mark"]) == ("node064", "rank 517: failed, SIGKILL", "B")
    for part in (
        "1 failed",
        "1021 stopped",
        "1 finished",
        "1 with no log",
        "rank 9: differing in libnccl.so.2",
    ):
        assert part in seen["legend"]
    assert not seen["injected"] and "<img" not in dom
