"""The HTML report in a real browser."""

import html
import json
import re

from support import PYTHON, SHIM, TOOL, run, tls_library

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


def test_the_report_works_offline_and_names_stay_text(tmp_path):
    hog = tls_library(tmp_path / "libhog.so", 1600)
    victim = tls_library(tmp_path / "<img src=x onerror='injected=1'>" / "libvictim.so", 400)
    program = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    run(PYTHON, "-c", program, hog, victim, LD_PRELOAD=SHIM, TORCHGUARD_LOG_DIR=tmp_path / "logs")
    page = tmp_path / "report.html"
    page.write_text(
        run(TOOL, "explain", "--format", "html", tmp_path / "logs").stdout.replace("</body>", USE_THE_PAGE)
    )

    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]
    dom = run(*browser, page.as_uri(), check=True, HOME=tmp_path).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
    assert seen["headings"] == ["Findings", "Run", "Load tree", "Static TLS surplus", "Slowest loads"]
    assert "libvictim.so needs 400 bytes" in seen["finding"]
    assert len(seen["all"]) > 5 and len(seen["found"]) == 3 and seen["found"][-1] == "libhog.so"
    assert seen["tls"][0] > 10 * seen["tls"][1] > 0
    assert seen["bars"] == sorted(seen["bars"], reverse=True) and seen["bars"][0] > 100
    assert not seen["injected"] and "<img" not in dom and seen["requests"] == 0
