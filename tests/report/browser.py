import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --dump-dom "
    "--disable-component-update --disable-sync --enable-logging=stderr --allow-file-access-from-files"
)


FIREFOX_SETTINGS = """
user_pref("browser.dom.window.dump.enabled", true);
user_pref("security.fileuri.strict_origin_policy", false);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
"""


def in_chromium(start, profile):
    flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    return ["chromium", *flags, start.as_uri()]


def in_firefox(start, profile):
    (profile / "user.js").write_text(FIREFOX_SETTINGS)
    program = "firefox" if shutil.which("firefox") else "firefox-esr"
    return [program, "--headless", "--offline", "--profile", profile, "--screenshot", profile / "s.png", start.as_uri()]


def probe(page, scratch, browser):
    """What probe.html finds in this page. It uses frames, since no window can be as narrow as a phone."""
    shutil.copy(page, scratch)
    on_paper = page.read_text("utf-8").replace("@media screen", "@media speech").replace("@media print", "@media all")
    (scratch / "print.html").write_text(on_paper, "utf-8")
    (profile := scratch / "profile").mkdir()
    command = browser(Path(shutil.copy(Path(__file__).with_name("probe.html"), scratch)), profile)
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    shown = subprocess.run(
        command, capture_output=True, text=True, timeout=180, env=os.environ | {"HOME": str(profile)}
    )
    assert ":CONSOLE" not in shown.stderr
    return json.loads(html.unescape(re.findall("<title>({.*?)</title>", shown.stdout)[0]))
