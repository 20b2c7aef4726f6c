"""Reading the code blocks of the manual's pages, and running them."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile

#: Seconds for each page, and each other process. It only ends a hang, so it is far more than a loaded machine needs.
LIMIT = 900


def output_of(command, folder=None, environment=None):
    """Runs a command that must succeed, and then ends whatever it has left in the background."""
    # A pipe would stay open for as long as any of those.
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True
        )
        try:
            process.wait(LIMIT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        text = output.read()
    print(text)
    assert process.returncode == 0
    return text


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def script_of(commands):
    """Gives a script for `bash -e`, in which a line whose comment names a status must end with that status."""
    script = re.sub(r"(?m)^(.*?) +#.*status (\d).*$", r"status=0; \1 || status=$?; ((status == \2))", commands)
    return re.sub(r"(?m) && ", "\n", re.sub(r"(?m) +# .*$", "", script))
