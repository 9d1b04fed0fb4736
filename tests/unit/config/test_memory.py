"""Sizes of memory, as people write them."""

import pytest

from opbuild.config.memory import Ram, parse_size

MIB = 1024**2
GIB = 1024**3
SPELLINGS = 'write MiB (4096), a size ("6GB", "6 GiB", "6g") or a percentage ("75%")'


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), (" 2 ", 2 * MIB), ("1.001kB", 1025), ("2T", 2048 * GIB), ("1.25 gib", 1280 * MIB)],
)
def test_a_size_is_in_powers_of_two(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "g", "-1", "1.", ".5g", "6b", "6p", "6gbs", "5%", "9" * 16])
def test_other_text_is_no_size(text):
    assert parse_size(text) is None


@pytest.mark.parametrize(
    ("value", "size"),
    [
        (64, 64 * MIB),
        (4096, 4 * GIB),
        ("4096", 4 * GIB),
        ("6GB", 6 * GIB),
        ("6 GiB", 6 * GIB),
        ("6g", 6 * GIB),
        ("1.5G", 1536 * MIB),
        ("512Mi", 512 * MIB),
        ("99g", 99 * GIB),
        ("75%", 12 * GIB),
        (" 100 % ", 16 * GIB),
        ("0.5%", 85899345),
    ],
)
def test_ram_is_a_size_or_a_share_of_the_machine(value, size):
    assert Ram.parse(value).bytes_of(16 * GIB) == size


def test_ram_holds_only_the_kind_of_amount_that_was_written():
    assert (Ram.parse("1g").share, Ram.parse("50%").size) == (0, 0)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("0%", "a percentage must be above 0% and at most 100%"),
        ("100.5%", "a percentage must be above 0% and at most 100%"),
        ("150%", "a percentage must be above 0% and at most 100%"),
        ("lots", SPELLINGS),
        ("50% or so", SPELLINGS),
        (True, SPELLINGS),
        ("63m", "that is less than 64 MiB"),
        ("0g", "that is less than 64 MiB"),
        (6, 'that is less than 64 MiB; a number without a unit is MiB, so perhaps "6GB"'),
    ],
)
def test_other_ram_is_refused_with_advice(value, advice):
    with pytest.raises(ValueError) as caught:
        Ram.parse(value)
    assert str(caught.value) == advice
