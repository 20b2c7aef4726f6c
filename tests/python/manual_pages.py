"""Reading the code blocks of the manual's pages, and running them."""

import contextlib
import functools
import math
import operator
import os
import re
import signal
import subprocess
import tempfile

#: Seconds for each page, and each other process. It only ends a hang, so it is far more than a loaded machine needs.
LIMIT = 900
NUMBER = r"(\d[\d,]*\d\.\d+|\d[\d,]*\d|\d\.\d+|\d)"


@functools.cache
def has_the_manuals_compiler():
    """The manual's cycles are of firmware that clang 14 has compiled. Other versions choose other instructions."""
    return output_of(["clang++", "-dumpversion"]).startswith("14.")


def is_close(shown, found):
    """Whether two numbers differ by at most a hundredth, or by one in the last digit that is shown."""
    last_digit = 10 ** -len(shown.partition(".")[2])
    return math.isclose(
        *(float(text.replace(",", "")) for text in (shown, found)), rel_tol=0.01, abs_tol=1.01 * last_digit
    )


def text_after(line, text):
    """Finds the line in the text, and gives the rest. Its numbers must be exact, unless the compiler is another."""
    parts = re.split(NUMBER, line)
    agree = operator.eq if has_the_manuals_compiler() else is_close
    # Within a look-ahead, matches may overlap. None starts in the middle of a number.
    for match in re.finditer(rf"(?<![\d,.])(?=({NUMBER.join(map(re.escape, parts[::2]))}))", text):
        if all(map(agree, parts[1::2], match.groups()[1:])):
            return text[match.end(1) :]
    raise AssertionError(f"this is missing: {line}")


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
