from signal import SIGABRT, SIGFPE, SIGSEGV

import pytest

from opbuild.probe.checker.core import symptoms
from support.fake_ops import call, tensor

FAILED_CHECK = "tensor_shape.cc:45] Check failed: NDIMS == dims() (2 vs. 1)"
BAD_ALLOC = (
    "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc"
)
EVENT_STATUS = "device_event_mgr.cc:223] Unexpected Event status: 1"
ILLEGAL_ADDRESS = (
    "cuda_event.cc:29] Error polling for event status: failed to query event: "
    "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered"
)
SIXTEEN_THREES = call(tensor("shape", (16,), "int32", (3,)))


def death(output="", returncode=-SIGABRT):
    return symptoms.death_of("eager", returncode, output)


@pytest.mark.parametrize(
    "prefix", ["2024-05-06 07:08:09.101112: F ", "F0000 00:00:1714979289.101112   31337 "]
)
def test_the_last_words_are_the_fatal_line_without_its_time_or_the_stack_trace(prefix):
    output = f"loading\n{prefix}{FAILED_CHECK}\n*** Check failure stack trace: ***\n  @ 0x7f3 f()\n"
    assert death(output).last_words == FAILED_CHECK


def test_the_last_words_of_an_exception_or_a_damaged_heap_are_its_message():
    assert death(BAD_ALLOC).last_words.strip() == "what():  std::bad_alloc"
    for words in ("free(): invalid next size (fast)", "double free or corruption (out)"):
        assert death(f"step 1\n{words}\n").last_words == words
    assert death("step 1\nstep 2\n").last_words == ""


def test_one_failed_check_is_one_cause_whatever_its_numbers():
    def cause(*arguments):
        return symptoms.cause_of(death(*arguments))

    assert cause(FAILED_CHECK) == cause(FAILED_CHECK.replace("2 vs. 1", "2 vs. 30"))
    others = [("Check failed: IsAligned()",), ("", -SIGSEGV), ("", -SIGFPE), ("", None)]
    assert len({cause(FAILED_CHECK), *(cause(*each) for each in others)}) == 5


def test_a_sanitizers_reports_for_two_lines_are_two_causes():
    report = "SUMMARY: AddressSanitizer: heap-buffer-overflow gather.cc:{} in Compute"
    assert len({symptoms.cause_of(death(report.format(line), 1)) for line in (17, 42)}) == 2


def test_a_gpu_that_is_busy_or_lacks_code_is_unavailable_and_the_line_says_why():
    for line in (
        "Non-OK-status: GpuLaunchKernel(...) status: INTERNAL: no kernel image is available for "
        "execution on the device",
        "INTERNAL: invalid device function",
        "the provided PTX was compiled with an unsupported toolchain.",
        "cudaSetDevice() failed. Status: CUDA-capable device(s) is/are busy or unavailable",
        "failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_DEVICE_UNAVAILABLE",
        "Failed to load in-memory CUBIN: CUDA_ERROR_NO_BINARY_FOR_GPU",
    ):
        assert symptoms.device_error(f"before\n{line}\nafter") == line


@pytest.mark.parametrize(
    "output", [EVENT_STATUS, ILLEGAL_ADDRESS], ids=["event status", "illegal address"]
)
def test_a_bad_address_on_the_gpu_is_a_crash_and_is_never_excused(output):
    assert death(output).last_words == output
    assert symptoms.device_error(output) == ""
    assert not symptoms.may_lack_memory(death(output), SIXTEEN_THREES)
    assert not symptoms.reached_memory_limit(death(output), SIXTEEN_THREES)


def test_a_large_shape_that_meets_the_checkers_own_memory_limit_is_no_crash():
    for died in (death(BAD_ALLOC), death("", -SIGSEGV)):
        assert symptoms.reached_memory_limit(died, SIXTEEN_THREES)
        assert symptoms.reached_memory_limit(died, call(shape=[4096, 4096, 64]))


def test_a_thread_that_cannot_start_under_the_memory_limit_is_no_crash():
    output = (
        "Check failed: ret == 0 (11 vs. 0)Thread tf_Compute creation via pthread_create() failed."
    )
    assert symptoms.reached_memory_limit(death(output), call())


def test_the_memory_limit_excuses_no_small_shape_negative_size_failed_check_or_hang():
    for elements in [(3, 3), (-1, 65536, 65536)]:
        shape = tensor("shape", (len(elements),), "int32", elements)
        assert not symptoms.reached_memory_limit(death(BAD_ALLOC), call(shape))
    assert not symptoms.reached_memory_limit(death(FAILED_CHECK), SIXTEEN_THREES)
    assert not symptoms.reached_memory_limit(death("", None), SIXTEEN_THREES)


def test_a_size_that_no_machine_could_grant_must_be_rejected_by_the_op():
    assert symptoms.may_lack_memory(death(BAD_ALLOC), call(size=2**31 - 1))
    assert not symptoms.may_lack_memory(death(BAD_ALLOC), call(size=2**40))


def test_an_overflowed_size_is_told_from_a_lack_of_memory():
    for text in (
        "Check failed: size >= 0 (-1690304512 vs. 0)",
        "Expected a non-negative size, got -1690304512",
        "ran out of memory trying to allocate 18446744066948333568 bytes",
        "cannot create std::vector larger than max_size()",
        "vector::_M_default_append",
    ):
        assert symptoms.shows_negative_size(text), text
    for text in (BAD_ALLOC, "OOM when allocating tensor with shape[25165824,1656]", "got -1"):
        assert not symptoms.shows_negative_size(text), text
