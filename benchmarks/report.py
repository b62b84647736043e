"""What the HTML report costs to write and to use, beside the replay that feeds it."""

import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from dost_plugin.reports.page.report import Report
from dost_plugin.reports.replay.batch import Batch
from dost_plugin.reports.replay.transcript import RecordedRequest, Transcript

_CASES = ((1, 100, "balanced"), (200, 100, "balanced"), (1, 1_000, "balanced"), (1, 1_000, "dcp"))
_SLOWEST_PICK = """() => {
  const slider = document.getElementById("request");
  return Math.max(...[0.2, 0.4, 0.6, 0.8, 1].map((share) => {
    const started = performance.now();
    slider.value = Math.round(share * slider.max);
    slider.dispatchEvent(new Event("input"));
    document.body.offsetHeight;  // waits for the layout
    return performance.now() - started;
  }));
}"""


def _transcript(requests: int) -> Transcript:
    """Reads of about 600 tokens, from 150 files that keep changing."""
    transcript = Transcript("Made up")
    messages = [{"role": "user", "content": "Review every module."}]
    for step in range(requests):
        transcript.requests.append(RecordedRequest({"messages": list(messages)}, "chat", 10.0 * step))
        call = {"name": "read", "arguments": json.dumps({"filePath": f"module_{step % 150}.py"})}
        text = "".join(f"limit_{step}_{n} = compute('rule {n}', {n * 37})\n" for n in range(40))
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": text},
        ]
    return transcript


def _replayed(requests: int, preset: str, page: Report, copies: int = 1) -> float:
    """Puts a session on the page, and returns the seconds that its replay took."""
    sessions = []
    batch = Batch(lambda path: iter([_transcript(requests)]), [{"preset": preset}])
    batch.on_session = lambda *session: sessions.append(session)
    started = time.perf_counter()
    batch.add(Path("made-up"), lambda share: None)
    took = time.perf_counter() - started
    for _ in range(copies):
        page.add_replay(*sessions[0])
    return took


def _opening(browser: Browser, file: Path, ready: str, address: str = "") -> float:
    """The median of five, until the whole file has loaded and the page is drawn."""
    times = []
    for _ in range(5):
        with browser.new_page() as tab:
            started = time.perf_counter()
            tab.goto(file.as_uri() + address)
            tab.wait_for_selector(ready)
            times.append(time.perf_counter() - started)
    return median(times)


def _row(browser: Browser, file: Path, sessions: int, requests: int, preset: str) -> str:
    page, started = Report(content=True), time.perf_counter()
    replay = _replayed(requests, preset, page, sessions)
    page.write(file, "Benchmark")
    writing = time.perf_counter() - started - replay
    listed = f"{_opening(browser, file, '#sessions a'):.2f} s" if sessions > 1 else ""
    opened = _opening(browser, file, "#context svg", f"#s={sessions}")
    with browser.new_page() as tab:
        tab.goto(f"{file.as_uri()}#s=1")
        tab.wait_for_selector("#context svg")
        slowest = tab.evaluate(_SLOWEST_PICK)
    return (
        f"| {sessions} | {requests:,} | {preset} | {replay:.1f} s | {writing:.2f} s"
        f" | {file.stat().st_size / 1e6:.1f} MB | {listed} | {opened:.2f} s | {slowest:.0f} ms |"
    )


def main() -> None:
    chromium = shutil.which("chromium")
    if chromium is None:
        print("The report's benchmark needs `chromium` on PATH.")
        return
    print(
        "| Sessions | Requests in each | Preset | Replay one | Write the page | Its size | Open the list"
        " | Open a session | Slowest of 5 picks |"
    )
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        for case in _CASES:
            print(_row(browser, Path(folder, "report.html"), *case))


if __name__ == "__main__":
    main()
