import pytest

from opbuild.diagnose.sanitizer import memory_error
from support.facts import error

START = "==1==ERROR: AddressSanitizer: "
REGION = "0x60 is located 4 bytes after 16-byte region"


def diagnose(*lines):
    return memory_error("\n".join(lines), "the test", {"/my/a.cc": "a.cc"}.get)


def test_output_without_a_report_has_no_error():
    assert diagnose("WARNING: AddressSanitizer failed to allocate") is None


@pytest.mark.parametrize(
    ("report", "what"),
    [
        ("attempting double-free on 0x60", "double-free,"),
        ("SEGV on 0x0\nThe signal is caused by a READ memory access.", "SEGV, a read,"),
        ("SEGV on 0x0\nThe signal is caused by a WRITE memory access.", "SEGV, a write,"),
        ("use-after-poison\nREAD of size 16", "use-after-poison, a read of 16 bytes,"),
        (f"overflow\nWRITE of size 8\n\n{REGION}", "overflow ... 8 ... 4 bytes after a 16-byte"),
    ],
)
def test_the_message_says_which_access_went_wrong(report, what):
    finding = diagnose("READ of size 1", START + report)
    assert finding == error("memory-error", f"reports {what} ... the test")


def test_the_users_first_four_frames_are_shown():
    places = ["11:5", "12 (discriminator 1)", "13", "14", "15"]
    frames = [f"    #1{at[1]} 0x1f in f{at[1]}(int, int) /my/a.cc:{at}" for at in places]
    finding = diagnose(START + "SEGV", "    #0 0x1f in copy /tf/b.h:9", *frames)
    assert finding == error("memory-error", "a.cc:11: ... SEGV ... the test")
    assert finding.detail.splitlines() == [f"a.cc:1{n}: in f{n}(int, int)" for n in range(1, 5)]


def test_a_stack_without_the_users_code_is_quoted():
    frames = [f"    #{number} 0x1f in f /tf/b.h:9" for number in range(8)]
    assert diagnose(START + "SEGV", *frames).detail.splitlines()[1:] == frames[:7]
    finding = diagnose(START + "SEGV", "", "allocated here:", "    #0 0x1f in f /my/a.cc:3")
    assert finding.detail == "ERROR: AddressSanitizer: SEGV"
